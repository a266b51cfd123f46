"""Seeded synthetic aerial scenes and videos with labeled vehicles, for demos and tests without external data."""

from .clip_dataset import SyntheticClipDataset
from .dataset import SyntheticAerialDataset, write_scenes
from .scene import Scene, make_scene
from .video import make_video

__all__ = ['Scene', 'SyntheticAerialDataset', 'SyntheticClipDataset', 'make_scene', 'make_video', 'write_scenes']
