"""The two-pass detector of UFPMP-Det."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import rboxes_to_quads, scale_rboxes
from ...ops.packing import zoom_image
from ...predictors.base import Predictor
from ...predictors.two_pass import TwoPassPipeline, UFPTestConfig, get_planner_settings
from ...structures.frame_context import FrameContext, StreamState
from ...structures.ground_truth import GroundTruth
from ...structures.predictions import Predictions
from ...visualization.drawing import fill_ignored_regions
from ..predictor import TorchPredictor
from ..training_batch import build_training_batch, get_ground_truth
from .wrapper import BaseDetectorWrapper, convert_to_image

# The size of false boxes in a batch without ground truth.
_DEFAULT_SIZE_WH = (24.0, 12.0)


@dataclass(frozen=True, kw_only=True)
class UFPTrainConfig:
    """The fields of ``train_cfg``. Checkpoints store them under these names."""

    # Regions surround the jittered 'labels', or also the 'coarse' detector's boxes.
    regions: str = 'labels'
    jitter: float = 0.1  # see ``jitter_rboxes``
    zoom_jitter: float = 1.3
    false_regions: int = 4  # per image, at random positions
    mosaics: float = 1.0  # the maximum per image of the batch
    canvas_size: Sequence[int] | None = None  # by default the fine detector's input size, or else the coarse one's
    # True by default, unless the coarse detector has a checkpoint and there is a separate fine detector.
    train_coarse: bool | None = None
    # Fill truncated objects with gray: most stock heads treat ignored boxes as background. ``AngleClsHead`` does not.
    blank_ignored: bool = True


@MODELS.register_module()
class UFPDetector(BaseDetectorWrapper):
    """Detects candidates in a coarse pass, packs the regions around them into mosaics, and detects again in those.

    Its pipeline neither resizes nor normalizes. Boxes are of the fine detector's type. The coarse detector's weights
    have no prefix in a checkpoint, so a plain detector's checkpoint loads; the fine one's start with ``fine.``.

    Args:
        coarse: A detector's settings, like a config's ``model``, with three more optional keys. ``config`` is a file to
            take the settings from, such as ``'mmdet::gfl/gfl_r50_fpn_1x_coco.py'``; the other keys override them.
            ``checkpoint`` is a file or a bundled model's name; one with stored settings needs no other key.
            ``transforms`` are applied to each image first; by default, those of its config's test pipeline.
        fine: Likewise. By default the coarse detector is used twice. If it resizes to a fixed size, mosaics have that
            size, so that their scale factors are preserved.
        packing: A :class:`UFPPreprocessor`.
        train_cfg: The fields of :class:`UFPTrainConfig`.
        test_cfg: The fields of :class:`UFPTestConfig`.
        backbone: See :class:`.BaseDetectorWrapper`.
    """

    MAIN_MODULE = 'coarse'

    def __init__(
        self,
        coarse: dict,
        fine: dict | None = None,
        packing: dict | None = None,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
        backbone: dict | None = None,
    ) -> None:
        super().__init__(init_cfg, backbone)
        test_config = _parse_config(UFPTestConfig, 'test_cfg', test_cfg)
        self.train_config = config = _parse_config(UFPTrainConfig, 'train_cfg', train_cfg)
        if config.regions not in ('labels', 'coarse'):
            raise ValueError(f"train_cfg.regions must be 'labels' or 'coarse', got {config.regions!r}")
        self.coarse_predictor = TorchPredictor(coarse, 'coarse')
        self.fine_predictor = self.coarse_predictor if fine is None else TorchPredictor(fine, 'fine')
        self.coarse = self.coarse_predictor.network
        self.fine = None if fine is None else self.fine_predictor.network
        self.packing = MODELS.build({'type': 'UFPPreprocessor', **get_planner_settings(packing, self.fine_predictor)})
        self.pipeline = TwoPassPipeline(self.coarse_predictor, self.fine_predictor, self.packing, test_config)
        self.trains_coarse = config.train_coarse
        if self.trains_coarse is None:
            self.trains_coarse = fine is None or not self.coarse_predictor.has_checkpoint
        if fine is not None and not self.trains_coarse:
            self.freeze_module('coarse')
        self.register_load_state_dict_post_hook(_update_num_classes)

    def predict(self, inputs: Sequence[Tensor], data_samples: Sequence[DetDataSample]) -> Sequence[DetDataSample]:
        """Return the samples of the ``(C, H, W)`` images with ``pred_instances``, in source pixels."""
        images = list(map(convert_to_image, inputs))
        coarse_results = self.pipeline.run_coarse_pass(images, contexts=list(map(pop_frame_context, data_samples)))
        for sample, (predictions, _) in zip(data_samples, self.pipeline.run_fine_pass(images, coarse_results)):
            instances = build_pred_instances(predictions, self.fine_predictor, sample)
            sample.pred_instances = instances.to(self.data_preprocessor.device)
        return data_samples

    def loss(self, inputs: Sequence[Tensor], data_samples: Sequence[DetDataSample]) -> dict[str, Any]:
        """Return the fine detector's losses on mosaics, and the coarse one's on the images as ``coarse_loss_…``."""
        config, contexts = self.train_config, list(map(pop_frame_context, data_samples))
        images, ground_truths = list(map(convert_to_image, inputs)), list(map(get_ground_truth, data_samples))
        # The coarse detector is trained at the scale at which it is tested.
        scales = list(map(self.pipeline.compute_coarse_scale, images))
        coarse_images = list(map(zoom_image, images, scales))
        coarse_targets = [
            ground_truth._replace(rboxes=ground_truth.rboxes * torch.tensor([scale] * 4 + [1]))
            for ground_truth, scale in zip(ground_truths, scales)
        ]
        max_size = np.minimum(np.max([image.shape[1::-1] for image in coarse_images], 0), self.packing.canvas_size)
        canvas_size = tuple(config.canvas_size or self.fine_predictor.transform.input_size or max_size)
        proposals, num_mosaics = self._sample_proposals(images, ground_truths), math.ceil(config.mosaics * len(images))
        mosaics, _, mosaic_targets = self.packing.sample_mosaics(
            images, proposals, ground_truths, num_mosaics, canvas_size, config.zoom_jitter
        )
        if config.blank_ignored:
            for mosaic, targets in zip(mosaics, mosaic_targets):
                fill_ignored_regions(mosaic, rboxes_to_quads(targets.rboxes).numpy(), targets.ignored.numpy())
        if self.fine is None and self.trains_coarse:  # one batch, so that the norm statistics cover both
            return _compute_losses(
                self.coarse_predictor, [*coarse_images, *mosaics], [*coarse_targets, *mosaic_targets], contexts
            )
        losses = _compute_losses(self.fine_predictor, mosaics, mosaic_targets)
        if self.trains_coarse:
            coarse_losses = _compute_losses(self.coarse_predictor, coarse_images, coarse_targets, contexts)
            losses.update({f'coarse_{name}': value for name, value in coarse_losses.items()})
        return losses

    def _sample_proposals(self, images: Sequence[np.ndarray], ground_truths: Sequence[GroundTruth]) -> list[Tensor]:
        gt_rboxes = [ground_truth.rboxes[~ground_truth.ignored] for ground_truth in ground_truths]
        batch_rboxes, config = torch.cat(gt_rboxes), self.train_config
        proposals = [
            torch.cat([rboxes, sample_false_rboxes(config.false_regions, batch_rboxes, image.shape[1::-1])])
            for rboxes, image in zip(gt_rboxes, images)
        ]
        proposals = [jitter_rboxes(rboxes, config.jitter) for rboxes in proposals]
        if config.regions == 'labels':
            return proposals
        was_training = self.coarse.training
        self.coarse.eval()
        coarse_rboxes = [torch.from_numpy(predictions.rboxes) for predictions in self.pipeline.run_coarse_pass(images)]
        self.coarse.train(was_training)
        return list(map(torch.cat, zip(proposals, coarse_rboxes)))


def pop_frame_context(sample: DetDataSample, default_stream: StreamState | None = None) -> FrameContext | None:
    """Remove ``stream`` and ``next_frame`` from a sample, and return its context, or ``None`` for a still image."""
    next_pixels = sample.pop('next_frame', None)
    if not sample.get('sequence'):
        return None
    next_frame = None if next_pixels is None else convert_to_image(next_pixels)
    visibility = sample.get('gt_instances', {}).get('visibility')
    return FrameContext(sample.sequence, sample.frame, sample.pop('stream', default_stream), next_frame, visibility)


def build_pred_instances(predictions: Predictions, predictor: Predictor, sample: DetDataSample) -> InstanceData:
    """Convert predictions to the box type of ``predictor``, and undo the ``scale_factor`` of ``sample``."""
    rboxes, scores, labels = map(torch.from_numpy, predictions[:3])
    scale_x, scale_y = sample.get('scale_factor', (1, 1))
    rboxes = rboxes if scale_x == scale_y == 1 else scale_rboxes(rboxes, 1 / scale_x, 1 / scale_y)
    return InstanceData(bboxes=predictor.convert_rboxes(rboxes), scores=scores, labels=labels)


def jitter_rboxes(rboxes: Tensor, jitter: float) -> Tensor:
    """Add Gaussian noise to ``(N, 5)`` rboxes.

    The standard deviation is ``jitter`` times the box size for the center, and ``2 * jitter`` for each log side.
    """
    noise = torch.randn(len(rboxes), 4) * jitter
    centers = rboxes[:, :2] + noise[:, :2] * rboxes[:, 2:4].prod(1, keepdim=True).sqrt()
    return torch.cat([centers, rboxes[:, 2:4] * (2 * noise[:, 2:]).exp(), rboxes[:, 4:]], 1)


def sample_false_rboxes(num_boxes: int, gt_rboxes: Tensor, image_size_wh: Sequence[int]) -> Tensor:
    """Return ``(num_boxes, 5)`` rboxes with uniform positions and angles, and sizes drawn from ``gt_rboxes``."""
    sizes_wh = gt_rboxes[:, 2:4] if len(gt_rboxes) else torch.tensor([_DEFAULT_SIZE_WH])
    centers = torch.rand(num_boxes, 2) * torch.tensor(image_size_wh)
    sizes_wh = sizes_wh[torch.randint(len(sizes_wh), (num_boxes,))]
    return torch.cat([centers, sizes_wh, torch.rand(num_boxes, 1) * math.pi], 1)


def _update_num_classes(detector: UFPDetector, _incompatible_keys: Any) -> None:
    detector.coarse_predictor.update_num_classes()
    detector.fine_predictor.update_num_classes()


def _compute_losses(predictor: TorchPredictor, *batch: Any) -> dict[str, Any]:
    return predictor.network(**build_training_batch(predictor, *batch), mode='loss')


def _parse_config(config_class: Any, name: str, settings: dict | None) -> Any:
    valid_keys = [field.name for field in fields(config_class)]
    if unknown_keys := sorted(set(settings or ()) - set(valid_keys)):
        raise ValueError(
            f"UFPDetector's {name} takes only {', '.join(valid_keys)}, got {unknown_keys[0]!r}. "
            f"Set a wrapped detector's options in coarse.{name} or fine.{name}."
        )
    return config_class(**(settings or {}))
