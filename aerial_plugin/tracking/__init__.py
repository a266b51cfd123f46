"""Multi-object tracking and line-crossing counts."""

from ..structures.tracks import Crossing, Tracks
from .tracker import Tracker

__all__ = ['Crossing', 'Tracker', 'Tracks']
