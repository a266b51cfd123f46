"""A tracker's result for one frame."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np


class Crossing(NamedTuple):
    """A track has passed a line. Lines count from 1."""

    line: int
    track: int
    label: str
    direction: str  # 'left' or 'right', or 'up' or 'down', as the line lay in the first frame

    @property
    def kind(self) -> tuple[int, str, str]:
        """Its key in ``Tracks.counts``."""
        return self.line, self.label, self.direction


class Tracks(NamedTuple):
    """What a :class:`.Tracker` knows at one frame. Coordinates are in that frame's pixels."""

    ids: np.ndarray  # (N,) from 1, for each box; 0 until its track is confirmed
    trails: np.ndarray  # (P, 3): x, y and id of the last seconds' centers, oldest first
    lines: np.ndarray  # (L, 2, 2)
    crossings: list[Crossing]  # those of this frame
    counts: Counter[tuple[int, str, str]]  # so far, by line, class and direction
    is_aligned: bool  # else the camera was assumed to be static
