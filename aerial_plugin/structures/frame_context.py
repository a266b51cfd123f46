"""The position of an image in a video, and the state of that video."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..utils.arrays import Array


@dataclass
class StreamState:
    """The state of one stream. Give a data sample one as its ``stream`` to keep several apart."""

    expected_frame: tuple | None = None  # the sequence, frame index and sizes that would continue it
    fusion_state: Any = None
    next_features: Any = None  # the next frame's features, if the fusion looks ahead
    needs_full_scale: bool = False  # mode 'auto' has found objects that a downscaled frame would lose

    def advance_frame(self, sequence: str | None, frame_index: int, sizes: tuple) -> Any:
        """Record a frame, and return ``fusion_state`` if it continues the previous one, else ``None``."""
        is_next = sequence and self.expected_frame == (sequence, frame_index, sizes)
        self.expected_frame = sequence, frame_index + 1, sizes
        return self.fusion_state if is_next else None


class FrameContext(NamedTuple):
    """What a detector that fuses frames needs beside an image."""

    sequence: str
    frame_index: int
    stream: Any = None  # a StreamState; by default the detector's own
    next_frame: np.ndarray | None = None  # if the fusion looks ahead
    visibility: Array | None = None  # in training on a synthetic clip: the visible fraction of each object
