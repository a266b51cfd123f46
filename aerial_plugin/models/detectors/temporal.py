"""A single-stage detector that fuses the features of consecutive video frames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor

from ...fileio.model_config import FUSION_PREFIX
from ...ops import as_rboxes, scale_rboxes
from ...ops.similarity import make_thumbnail
from ...structures.frame_context import StreamState
from ..necks.base_fusion import FrameFeatures
from ..necks.gated_memory import MIN_TRACKLET_SCORE, VisibilityTargets
from ..predictor import TorchPredictor
from .wrapper import BaseDetectorWrapper, convert_to_image, disable_gradients, override_test_cfg


@MODELS.register_module()
class TemporalDetector(BaseDetectorWrapper):
    """Fuses each frame's features with those of adjacent frames, between the neck and the head.

    A sample continues the previous one if it has the same ``sequence``, the next ``frame`` and the same size. Any
    other resets the state, and a sample without a ``sequence`` gets the wrapped detector's own result. That detector's
    weights have no prefix in a checkpoint; the fusion's start with ``fusion.``, and may be missing.

    Args:
        detector: Any single-stage detector, given like ``UFPDetector``'s ``coarse``. The pipeline does its resizing.
        fusion: A :class:`TemporalFusionNeck`.
        freeze_detector: Train only the fusion, so that results on still images do not change.
        test_cfg: ``score_thr`` replaces the detector's own.
        backbone: See :class:`.BaseDetectorWrapper`.
    """

    MAIN_MODULE = 'detector'

    def __init__(
        self,
        detector: dict,
        fusion: dict | None = None,
        freeze_detector: bool = False,
        test_cfg: dict | None = None,
        init_cfg: dict | list[dict] | None = None,
        backbone: dict | None = None,
    ) -> None:
        super().__init__(init_cfg, backbone)
        if unknown_keys := sorted(set(test_cfg or ()) - {'score_thr'}):
            raise ValueError(
                f"TemporalDetector's test_cfg takes only score_thr, got {unknown_keys}; set them in detector.test_cfg"
            )
        self.detector = TorchPredictor(detector, 'detector').network
        if not hasattr(self.detector, 'bbox_head'):
            raise ValueError(f'detector must be single-stage, got {type(self.detector).__name__}')
        self.fusion = MODELS.build({'type': 'TemporalFusionNeck', **(fusion or {})})
        self.test_cfg = {'score_thr': self.detector.bbox_head.test_cfg.get('score_thr', 0.0), **(test_cfg or {})}
        self._stream = StreamState()
        if freeze_detector:
            self.freeze_module('detector')

    def predict(self, inputs: Sequence[Tensor], data_samples: Sequence[DetDataSample]) -> list[DetDataSample]:
        """Detect objects in consecutive frames or in still images.

        Args:
            inputs: ``(C, H, W)`` images.
            data_samples: If the fusion looks ahead, each needs the next frame's pixels as ``next_frame``, which
                ``AerialDataset(look_ahead=True)`` adds.

        Returns:
            The samples with ``pred_instances``, in source pixels. In the learned mode those include ``recalled``,
            the contribution of earlier frames to each box, from 0 to 1.
        """
        score_thr, results = self.test_cfg['score_thr'], []
        # Padding would make a frame's scores depend on its batch.
        groups = groupby(zip(inputs, data_samples), lambda pair: (pair[0].shape, bool(pair[1].get('sequence'))))
        for (_, is_video), group in groups:
            images, samples = map(list, zip(*group))
            if not is_video:
                detector = override_test_cfg(self.detector, score_thr)
                results += detector.test_step(dict(inputs=images, data_samples=samples))
                continue
            streams = [sample.pop('stream', self._stream) for sample in samples]
            frames = self._compute_frame_features(images, samples, streams[0])
            for index, (image, sample, stream, frame) in enumerate(zip(images, samples, streams, frames)):
                fused = self._fuse_frame(stream, image, sample, frame, _get_next_frame(index, samples, frames))
                instances = self._predict_frame(stream, frame, fused, sample, score_thr)
                if score_thr > MIN_TRACKLET_SCORE:
                    instances = instances[instances.scores > score_thr]
                sample.pred_instances = instances
            results += samples
        return results

    def loss(self, inputs: Sequence[Tensor], data_samples: Sequence[DetDataSample]) -> dict[str, Any]:
        """Return the detector's losses on fused features. The frames of a clip are consecutive in the batch."""
        batch = self.detector.data_preprocessor(dict(inputs=inputs, data_samples=data_samples), True)
        samples, stream, method = batch['data_samples'], StreamState(), self.fusion.method
        frames = self._extract_features(batch['inputs'], inputs, inplace=False)
        fused_frames, states = [], []
        for index, (image, sample, frame) in enumerate(zip(inputs, samples, frames)):
            fused = self._fuse_frame(stream, image, sample, frame, _get_next_frame(index, samples, frames))
            fused_frames.append(fused)
            if method.tracks_objects:
                states.append(stream.fusion_state)
                with disable_gradients():
                    self._predict_frame(stream, frame, fused, sample, MIN_TRACKLET_SCORE, rescale=False)
        losses = self.detector.bbox_head.loss(tuple(map(torch.cat, zip(*fused_frames))), samples)
        if method.tracks_objects:
            losses['loss_visibility'] = method.loss(states, list(map(_build_visibility_targets, samples)))
        return losses

    def _compute_frame_features(
        self, images: list[Tensor], samples: list[DetDataSample], stream: StreamState
    ) -> list[FrameFeatures]:
        """Return the features of the images, and of the following frame if it is needed. None is computed twice."""
        next_image = [sample.pop('next_frame', None) for sample in samples][-1]
        cached = []
        if stream.next_features and stream.expected_frame == _get_frame_key(images[0], samples[0]):
            cached = [stream.next_features]
        batch_samples = list(samples)
        if next_image is not None and self.fusion.method.looks_ahead:
            images, batch_samples = [*images, next_image], [*samples, DetDataSample()]
        batch = self.detector.data_preprocessor(dict(inputs=images, data_samples=batch_samples), False)
        for sample, preprocessed in zip(samples, batch['data_samples']):
            if sample is not preprocessed:
                sample.set_metainfo({key: preprocessed.get(key) for key in ('batch_input_shape', 'pad_shape')})
        if len(cached) == len(images):
            return cached
        start, inplace = len(cached), not torch.is_grad_enabled()
        return cached + self._extract_features(batch['inputs'][start:], images[start:], inplace)

    def _extract_features(self, batch: Tensor, images: Sequence[Tensor], inplace: bool) -> list[FrameFeatures]:
        thumbnails = [make_thumbnail(convert_to_image(image)) for image in images]  # while the pixels are in the cache
        frame_levels: Iterator = zip(*(level.split(1) for level in self.detector.extract_feat(batch)))
        return [FrameFeatures(levels, thumbnail, inplace) for levels, thumbnail in zip(frame_levels, thumbnails)]

    def _fuse_frame(
        self,
        stream: StreamState,
        image: Tensor,
        sample: DetDataSample,
        frame: FrameFeatures,
        next_frame: FrameFeatures | None,
    ) -> tuple[Tensor, ...]:
        state = stream.advance_frame(*_get_frame_key(image, sample))
        stream.next_features = next_frame if self.fusion.method.looks_ahead else None
        features, thumbnail, inplace = frame
        fused, stream.fusion_state = self.fusion(features, state, thumbnail, stream.next_features, inplace)
        return fused

    def _predict_frame(
        self,
        stream: StreamState,
        frame: FrameFeatures,
        fused: Any,
        sample: DetDataSample,
        score_thr: float,
        rescale: bool = True,
    ) -> InstanceData:
        method = self.fusion.method
        score_thr = min(score_thr, MIN_TRACKLET_SCORE) if method.tracks_objects else score_thr
        (instances,) = override_test_cfg(self.detector.bbox_head, score_thr).predict(fused, [sample], rescale=rescale)
        if method.tracks_objects:
            rboxes = _get_input_rboxes(instances, sample) if rescale else as_rboxes(get_box_tensor(instances.bboxes))
            stream.fusion_state, instances.recalled = method.update_state(
                stream.fusion_state, frame.features, rboxes, instances.scores
            )
        return instances

    def _load_from_state_dict(self, weights: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        if not any(name.startswith(prefix + FUSION_PREFIX) for name in weights):
            weights.update(self.fusion.state_dict(prefix=prefix + FUSION_PREFIX))
        super()._load_from_state_dict(weights, prefix, *arguments)


def _get_frame_key(image: Tensor, sample: DetDataSample) -> tuple:
    return sample.get('sequence'), sample.get('frame', 0), (image.shape, sample.get('ori_shape'))


def _get_next_frame(
    index: int, samples: Sequence[DetDataSample], frames: Sequence[FrameFeatures]
) -> FrameFeatures | None:
    """Return the sequence's next frame if it is in ``frames``, which may end with the one after the last sample."""
    if index + 1 < len(samples):
        sample, next_sample = samples[index : index + 2]
        next_key = next_sample.get('sequence'), next_sample.get('frame')
        if not sample.get('sequence') or next_key != (sample.sequence, sample.frame + 1):
            return None
    return frames[index + 1] if index + 1 < len(frames) else None


def _get_input_rboxes(instances: InstanceData, sample: DetDataSample) -> Tensor:
    rboxes, scale = as_rboxes(get_box_tensor(instances.bboxes).float()), tuple(sample.get('scale_factor', (1, 1)))
    return rboxes if scale == (1, 1) else scale_rboxes(rboxes, *scale)


def _build_visibility_targets(sample: DetDataSample) -> VisibilityTargets:
    """An instance without a ``visibility`` is fully visible, and an ignored one gets -1."""
    gt_instances = sample.gt_instances
    groups = gt_instances, sample.get('ignored_instances') or gt_instances[:0]
    rboxes = torch.cat([as_rboxes(get_box_tensor(instances.bboxes)) for instances in groups]).cpu().numpy()
    visibility = np.full(len(rboxes), -1.0)
    visibility[: len(gt_instances)] = gt_instances.visibility.cpu().numpy() if 'visibility' in gt_instances else 1
    return VisibilityTargets(rboxes[:, :2], np.sqrt(rboxes[:, 2] * rboxes[:, 3]).clip(min=1), visibility)
