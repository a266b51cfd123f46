"""Ultralytics' YOLO26-obb as an mmengine model, so that it is trained and evaluated like the other baselines.

Ultralytics is not a dependency of the plugin; docs/benchmarks.md describes its setup.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from mmengine.utils import apply_to
from torch import Tensor, nn

from aerial_plugin.models.dense_heads.postprocessing import PostprocessConfig
from aerial_plugin.models.dense_heads.targets import gather_ground_truth
from aerial_plugin.ops import regularize_rboxes

os.environ['YOLO_OFFLINE'] = 'true'
from ultralytics.cfg import get_cfg  # noqa: E402
from ultralytics.nn.tasks import OBBModel, yaml_model_load  # noqa: E402


@MODELS.register_module()
class Yolo26Obb(BaseModel):
    """Ultralytics' layers, assigner and losses, with only the branch that it predicts with by default.

    That branch requires NMS, for which it uses the plugin's.
    """

    def __init__(self, num_classes: int, size: str = 'n', test_cfg: dict | None = None) -> None:
        super().__init__(dict(type='ChannelsLastPreprocessor', mean=(0, 0, 0), std=(255, 255, 255)))
        architecture = dict(yaml_model_load(f'yolo26{size}-obb.yaml'), end2end=False)
        self.backbone = OBBModel(architecture, nc=num_classes, verbose=False)  # includes the neck and the head
        self.backbone.args = get_cfg()
        self.backbone.model[-1].forward = self._compute_raw_maps
        self.test_cfg = test_cfg or {}
        self._criterion = None

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = 'tensor') -> Any:
        outputs = self.backbone(inputs)
        if mode == 'tensor':
            return outputs
        with torch.autocast(inputs.device.type, enabled=False):
            head_outputs = {key: outputs[key] for key in outputs if key != 'feats'}
            outputs.update(apply_to(head_outputs, torch.is_tensor, Tensor.float))
            return (self._compute_losses if mode == 'loss' else self._predict_instances)(inputs, outputs, data_samples)

    def switch_to_deploy(self) -> None:
        self.backbone.fuse(verbose=False)

    def _compute_raw_maps(self, features: list[Tensor]) -> dict[str, Any]:
        head: nn.Module = self.backbone.model[-1]
        return head.forward_head(features, **head.one2many)  # type: ignore[operator, arg-type]

    def _compute_losses(self, inputs: Tensor, outputs: dict, samples: Sequence[DetDataSample]) -> dict[str, Tensor]:
        self._criterion = criterion = self._criterion or self.backbone.init_criterion()
        targets = gather_ground_truth([sample.gt_instances for sample in samples], inputs.device)
        height, width = inputs.shape[2:]
        rboxes = regularize_rboxes(targets.rboxes, 'le135')
        rboxes = rboxes / rboxes.new_tensor([width, height, width, height, 1])
        losses, names = criterion.loss(
            outputs, dict(batch_idx=targets.image_indices, cls=targets.labels, bboxes=rboxes)
        )
        return dict(zip(names, losses / len(inputs)))

    def _predict_instances(
        self, inputs: Tensor, outputs: dict, samples: Sequence[DetDataSample]
    ) -> Sequence[DetDataSample]:
        postprocess = PostprocessConfig.from_test_cfg(self.test_cfg)
        for sample, predictions in zip(samples, self.backbone.model[-1]._inference(outputs).transpose(1, 2)):
            rows, labels, scores = postprocess.select_candidates(predictions[:, 4:-1])
            rboxes = predictions[rows][:, [0, 1, 2, 3, -1]]
            rboxes, scores, labels = postprocess.suppress_candidates(rboxes, scores, labels, sample.metainfo)
            sample.pred_instances = InstanceData(bboxes=rboxes, scores=scores, labels=labels)
        return samples
