"""The interface between the inference modes and a network in any runtime."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..ops import rboxes_to_quads, rboxes_to_xyxy, regularize_rboxes
from ..structures.frame_context import FrameContext
from ..structures.predictions import Predictions
from ..utils.arrays import Array
from .input_transform import InputTransform

type Contexts = Sequence[FrameContext | None]
# A pass of our network needs about 60 bytes for each pixel.
_MAX_PASS_PIXELS = 1 << 24


class Predictor(ABC):
    """A detector with its own resizing, normalization, padding and box type.

    Attributes:
        num_classes: The number of classes, or 0 if its heads do not state it.
        angle_version: The convention of its rotated boxes.
        transform: What it does to an image before the network.
    """

    num_classes: int
    angle_version: str
    transform: InputTransform

    @abstractmethod
    def predict(
        self, images: Iterable[np.ndarray], *, score_thr: float, min_detection_limit: int = 0, contexts: Contexts = ()
    ) -> list[Predictions]:
        """Detect objects.

        Args:
            images: ``(H, W, C)`` uint8 arrays.
            score_thr: Only boxes with a score above this are returned.
            min_detection_limit: A lower limit on the number of boxes in the detector's own settings is raised to this.
            contexts: For each image that is a video frame, its position and stream.

        Returns:
            The predictions of each image, in its own pixels.
        """

    @property
    @abstractmethod
    def box_dim(self) -> int:
        """4, 5 or 8: the number of values in a box of its type."""

    @property
    @abstractmethod
    def batch_pixels(self) -> int:
        """The number of pixels that the network best takes at once."""

    @property
    @abstractmethod
    def fusion(self) -> Any:
        """Its ``TemporalFusionNeck``, or ``None``."""

    def is_too_large(self, image: np.ndarray, scale: float) -> bool:
        """Return whether one pass over ``image`` at ``scale`` would take too much memory."""
        return self.transform.input_size is None and image.shape[0] * image.shape[1] * scale**2 > _MAX_PASS_PIXELS

    def convert_rboxes(self, rboxes: Array) -> Array:
        """Convert ``(N, 5)`` rboxes to ``(N, box_dim)`` boxes of its type and angle convention."""
        if self.box_dim == 5:
            return regularize_rboxes(rboxes, self.angle_version)
        return rboxes_to_xyxy(rboxes) if self.box_dim == 4 else rboxes_to_quads(rboxes).reshape(-1, 8)
