"""The temporal fusion of the improved YOLOv3 paper."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

from ...ops.similarity import Thumbnail, compute_fusion_weight, compute_normalized_mutual_information
from .base_fusion import BaseFusion, FrameFeatures


class LinearIterationState(NamedTuple):
    """The previous fused frame, and the running sum and count of the similarities of adjacent frames."""

    thumbnail: Thumbnail
    fused: tuple[Tensor, ...]
    similarity_sum: float = 0.0
    num_pairs: int = 0


class LinearIteration(BaseFusion):
    """Eq. 2: add ω times the previous fused frame and, from the third frame on, ω times the next, without alignment.

    Args:
        normalize: Divide by the sum of the weights. Otherwise the features grow 4.8-fold on a static scene.
        mean: The mean of the Gaussian in Eq. 3.
        deviation: Its standard deviation.
    """

    looks_ahead = True

    def __init__(self, normalize: bool = True, mean: float = 0.6, deviation: float = 0.6) -> None:
        super().__init__()
        self.normalize = normalize
        self.gaussian = mean, deviation

    def forward(
        self, frame: FrameFeatures, state: LinearIterationState | None, next_frame: FrameFeatures | None
    ) -> tuple[tuple[Tensor, ...], LinearIterationState]:
        """Return the fused maps of ``frame`` and the next state. ``state`` is ``None`` for a first frame."""
        if state is None:
            return frame.features, LinearIterationState(frame.thumbnail, frame.features)
        similarity_sum = state.similarity_sum + compute_normalized_mutual_information(frame.thumbnail, state.thumbnail)
        num_pairs = state.num_pairs + 1
        weight = compute_fusion_weight(similarity_sum / num_pairs, *self.gaussian)
        neighbors = [state.fused] if next_frame is None or num_pairs == 1 else [state.fused, next_frame.features]
        fused = []
        for level, *neighbor_levels in zip(frame.features, *neighbors):
            for neighbor_level in neighbor_levels:
                level = level.add(neighbor_level, alpha=weight)
            fused.append(level.div_(1 + weight * len(neighbor_levels)) if self.normalize else level)
        return tuple(fused), LinearIterationState(frame.thumbnail, tuple(fused), similarity_sum, num_pairs)
