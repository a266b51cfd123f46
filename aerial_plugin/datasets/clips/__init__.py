"""Training clips, from real sequences or synthesized from still images, and a sampler that keeps frame order."""

from .dataset import ClipDataset
from .sampler import SequenceSampler

__all__ = ['ClipDataset', 'SequenceSampler']
