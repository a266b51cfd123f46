"""The steps of a test pipeline that change an image's pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


class InputTransform:
    """Applies registered transforms to plain images.

    Args:
        steps: The transforms' settings, which resolve under the current default scope.

    Attributes:
        input_size: The width and height that it resizes every image to, if any.
    """

    def __init__(self, steps: Sequence[dict]) -> None:
        self._steps = list(map(_build_step, steps))
        self.input_size: tuple[int, int] | None = None
        for step in self._steps:
            if isinstance(getattr(step, 'scale', None), tuple) and self.input_size is None:
                keeps_ratio = getattr(step, 'keep_ratio', False)
                self.input_size = (max(step.scale), min(step.scale)) if keeps_ratio else step.scale

    def __call__(self, image: np.ndarray) -> dict[str, Any]:
        """Return the pipeline's fields after the transforms, such as ``img`` and ``scale_factor``."""
        fields = dict(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2], scale_factor=(1.0, 1.0))
        for step in self._steps:
            fields = step(fields)
        return fields

    def compute_scale(self, image: np.ndarray) -> float:
        """Return the approximate factor by which it resizes ``image``."""
        sides = sorted(image.shape[:2])
        return float(min(np.divide(sorted(self.input_size or sides), sides)))


def convert_sizes_to_tuples(step: dict) -> dict:
    """Return a copy of a transform's settings with tuples for the sizes, since mmcv's resizing rejects JSON's lists."""
    sizes = {key: tuple(step[key]) for key in ('scale', 'scale_factor', 'size') if isinstance(step.get(key), list)}
    return {**step, **sizes}


def _build_step(step: dict) -> Any:
    from mmengine.registry import TRANSFORMS

    return TRANSFORMS.build(convert_sizes_to_tuples(step))
