"""An approximation of rotated NMS that ONNX's standard operators can express."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .boxes import as_rboxes, rboxes_to_xyxy
from .nms import rotated_nms


def approximate_rotated_nms(rboxes: Tensor, scores: Tensor, iou_thr: float, groups: Tensor) -> Tensor:
    """Apply axis-aligned NMS to a substitute for each rbox.

    The substitute has the rbox's center and area, and the aspect ratio of its enclosing box. That box itself would not
    do: those of diagonal neighbors overlap too much.

    Args:
        rboxes: ``(N, 5)``.
        scores: ``(N,)``.
        iou_thr: A kept box suppresses boxes with IoU above this.
        groups: ``(N, 2)`` ids, such as class and image. Suppression applies where both are equal.

    Returns:
        int64 indices of the kept boxes, by descending score.
    """
    xyxy = rboxes_to_xyxy(rboxes)
    sizes_wh = xyxy[:, 2:] - xyxy[:, :2]
    half_sizes = sizes_wh * (rboxes[:, 2:3] * rboxes[:, 3:4] / (sizes_wh[:, :1] * sizes_wh[:, 1:])).sqrt() / 2
    extent = torch.cat([rboxes[:, :2].abs() + half_sizes, torch.ones(1, 2)]).max()
    centers = rboxes[:, :2] + groups * (2 * extent)
    substitutes = torch.cat([centers - half_sizes, centers + half_sizes], 1)
    limits = torch.tensor([torch.iinfo(torch.int64).max]), torch.tensor([float(iou_thr)])
    return _OnnxNms.apply(substitutes[None], scores[None, None], *limits)[:, 2]


class _OnnxNms(torch.autograd.Function):
    """ONNX's NonMaxSuppression for one image and one class: a row of 0, 0 and the index for each kept box."""

    @staticmethod
    def forward(context: Any, xyxy: Tensor, scores: Tensor, max_boxes: Tensor, iou_thr: Tensor) -> Tensor:
        keep_indices = rotated_nms(as_rboxes(xyxy[0]), scores[0, 0], float(iou_thr))
        return torch.stack([0 * keep_indices, 0 * keep_indices, keep_indices], 1)

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op('NonMaxSuppression', *inputs)
