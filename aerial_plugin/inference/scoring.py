"""Evaluation of a ``Detector``'s results."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from ..evaluation.protocols import PROTOCOLS, Protocol
from ..evaluation.scores import Scorer
from ..evaluation.tables import ImageResult
from ..structures.detections import Detections


def convert_to_instances(detections: Detections) -> dict[str, torch.Tensor]:
    """Return ``detections`` as the ``pred_instances`` or ``gt_instances`` of a sample dict."""
    columns = dict(bboxes=detections.rboxes, labels=detections.labels, scores=detections.scores)
    return {name: torch.from_numpy(column) for name, column in columns.items()}


def score_detections(
    samples: Iterable[Mapping[str, Any]], results: Iterable[Detections], protocol: Protocol = PROTOCOLS['plain']
) -> Scorer:
    """Match detections to ground truth at an IoU of 0.5.

    Args:
        samples: The ground truth of each image, as a test set's ``get_data_info`` returns it.
        results: The detections of each image.
        protocol: The rules, apart from its ``iou_thrs``.
    """
    images, num_classes = [], 1
    for sample, detections in zip(samples, results):
        images.append(ImageResult.from_sample(dict(sample, pred_instances=convert_to_instances(detections))))
        num_classes = len(detections.classes)
    return Scorer(images, num_classes, protocol._replace(iou_thrs=[0.5]))
