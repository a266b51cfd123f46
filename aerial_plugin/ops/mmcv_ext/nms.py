"""Greedy and soft non-maximum suppression."""

import torch
import torchvision
from torch import Tensor

from .. import kernels
from ..iou import promote_to_float32
from ..nms import rotated_nms


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Apply greedy non-maximum suppression to axis-aligned boxes.

    Args:
        boxes: ``(N, 4)`` as ``(x1, y1, x2, y2)``.
        scores: ``(N,)``.
        iou_threshold: A kept box suppresses boxes with IoU above this.
        offset: 0 or 1, added to each width and height.

    Returns:
        int64 indices of the kept boxes, by descending score.
    """
    boxes = _add_offset(boxes, offset)
    if boxes.is_cpu:
        order = scores.argsort(descending=True, stable=True).numpy()
        return torch.from_numpy(kernels.suppress_boxes(kernels.convert_to_array(boxes), order, float(iou_threshold)))
    return torchvision.ops.nms(boxes, scores.to(boxes.dtype), iou_threshold)


def nms_rotated(
    dets: Tensor,
    scores: Tensor,
    order: Tensor,
    dets_sorted: Tensor,
    labels: Tensor,
    iou_threshold: float,
    multi_label: bool,
) -> Tensor:
    """Apply greedy non-maximum suppression to rotated boxes.

    Args:
        dets: ``(N, 5)`` rboxes, with a sixth column if ``multi_label``.
        scores: ``(N,)``. On a tie the lower index is kept.
        order: Unused.
        dets_sorted: Unused.
        labels: Unused, as in mmcv's CPU and CUDA kernels: suppression applies across labels.
        iou_threshold: A kept box suppresses boxes with IoU above this.
        multi_label: Unused.

    Returns:
        int64 indices of the kept boxes, by descending score.

    Raises:
        ValueError: If the shapes do not match.
    """
    return rotated_nms(dets[:, :5], scores, iou_threshold)


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    """Apply soft-NMS to axis-aligned boxes. mmcv moves all tensors to the CPU first.

    Args:
        boxes: ``(N, 4)`` as ``(x1, y1, x2, y2)``.
        scores: ``(N,)``.
        dets: The ``(N, 5)`` output. Its first rows receive the kept boxes and their decayed scores.
        iou_threshold: The IoU from which methods 0 and 1 decay a score.
        sigma: The parameter of method 2.
        min_score: A box is dropped when its score is below this.
        method: The decay factor: 0 for zero, 1 for ``1 - IoU``, 2 for ``exp(-IoU ** 2 / sigma)``.
        offset: 0 or 1, added to each width and height.

    Returns:
        int64 indices of the kept boxes, by descending decayed score.
    """
    arrays = kernels.convert_to_array(_add_offset(boxes, offset)), kernels.convert_to_array(scores)
    keep_indices, kept_scores = map(
        torch.from_numpy, kernels.decay_scores(*arrays, iou_threshold, sigma, min_score, method)
    )
    dets[: len(keep_indices)] = torch.column_stack([boxes.index_select(0, keep_indices), kept_scores])
    return keep_indices


def _add_offset(boxes: Tensor, offset: int) -> Tensor:
    """Return xyxy ``boxes``, in at least float32, with ``offset`` added to each width and height."""
    boxes = promote_to_float32(boxes)
    return torch.cat([boxes[:, :2], boxes[:, 2:] + offset], 1) if offset else boxes
