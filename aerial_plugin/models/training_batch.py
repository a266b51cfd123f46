"""Converts between data samples and plain images with their ground truth."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.structures import InstanceData
from mmrotate.structures.bbox import QuadriBoxes, RotatedBoxes

from ..ops import rboxes_to_xyxy, scale_rboxes
from ..predictors.base import Contexts
from ..structures.ground_truth import GroundTruth
from .dense_heads.targets import gather_ground_truth
from .predictor import TorchPredictor

_BOX_TYPES = {4: HorizontalBoxes, 5: RotatedBoxes, 8: QuadriBoxes}


def get_ground_truth(sample: DetDataSample) -> GroundTruth:
    """Return the annotations of a training sample, as CPU tensors."""
    gt = gather_ground_truth([sample.gt_instances, sample.get('ignored_instances')], torch.device('cpu'))
    return GroundTruth(gt.rboxes, gt.labels, gt.image_indices == 1, gt.enclosing)


def build_training_batch(
    predictor: TorchPredictor,
    images: Sequence[np.ndarray],
    ground_truths: Sequence[GroundTruth],
    contexts: Contexts = (),
) -> dict[str, Any]:
    """Build a batch in the predictor's input size and box type.

    Args:
        predictor: Holds the network to train.
        images: ``(H, W, C)`` uint8 arrays.
        ground_truths: For each image, as tensors.
        contexts: For the first images, if they are video frames.

    Returns:
        The preprocessed ``inputs`` and ``data_samples``, for ``predictor.network(**batch, mode='loss')``.
    """
    inputs, samples = map(list, zip(*map(predictor.pack_image, images, chain(contexts, repeat(None)))))
    for sample, ground_truth, context in zip(samples, ground_truths, chain(contexts, repeat(None))):
        if predictor.box_dim == 4:  # a non-uniform scale must not rotate them
            boxes = rboxes_to_xyxy(ground_truth.rboxes) * torch.tensor(sample.scale_factor).repeat(2).float()
        else:
            boxes = predictor.convert_rboxes(scale_rboxes(ground_truth.rboxes, *sample.scale_factor))
        labels = ground_truth.labels.clamp(max=0) if predictor.num_classes == 1 else ground_truth.labels
        instances = InstanceData(bboxes=_BOX_TYPES[predictor.box_dim](boxes), labels=labels)
        if predictor.box_dim > 4:
            instances.enclosing = ground_truth.enclosing
        sample.gt_instances, sample.ignored_instances = (
            instances[~ground_truth.ignored],
            instances[ground_truth.ignored],
        )
        if context is not None and context.visibility is not None:
            sample.gt_instances.visibility = context.visibility
    return predictor.network.data_preprocessor(dict(inputs=inputs, data_samples=samples), True)
