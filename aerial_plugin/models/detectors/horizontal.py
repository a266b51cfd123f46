"""An adapter for tools that accept only horizontal boxes."""

from __future__ import annotations

from collections.abc import Sequence

from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import MODELS
from torch import Tensor

from ...ops import as_rboxes, rboxes_to_xyxy
from .wrapper import BaseDetectorWrapper


@MODELS.register_module()
class HorizontalBoxDetector(BaseDetectorWrapper):
    """Predicts the xyxy box around each box of ``detector``, whose checkpoints it loads. For inference only."""

    MAIN_MODULE = 'wrapped'

    def __init__(self, detector: dict, backbone: dict | None = None) -> None:
        super().__init__(None, backbone)
        self.wrapped = MODELS.build(detector)

    def predict(self, inputs: Sequence[Tensor], data_samples: Sequence[DetDataSample]) -> list[DetDataSample]:
        """Return the samples with ``pred_instances``, whose ``bboxes`` have shape ``(N, 4)``."""
        samples = self.wrapped.test_step(dict(inputs=inputs, data_samples=data_samples))
        for sample in samples:
            sample.pred_instances.bboxes = rboxes_to_xyxy(as_rboxes(get_box_tensor(sample.pred_instances.bboxes)))
        return samples
