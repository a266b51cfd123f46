"""The interface of the temporal fusion methods."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor, nn

from ...ops.similarity import Thumbnail


class FrameFeatures(NamedTuple):
    """One frame's unfused feature maps, each ``(1, C, H, W)``, and its thumbnail."""

    features: tuple[Tensor, ...]
    thumbnail: Thumbnail
    # Fusion may modify the features in place, and ``update_state`` restores them. A copy takes a fifth of its time.
    inplace: bool = False


class BaseFusion(nn.Module):
    """``forward(frame, state, next_frame)`` returns the fused features and the next state, with its ``thumbnail``."""

    # Whether it uses ``next_frame``.
    looks_ahead = False
    # Whether it has a ``loss``, and an ``update_state`` that must be called with each frame's detections.
    tracks_objects = False
