"""The ground truth of a batch, in the form that a dense head's loss needs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ...ops import as_rboxes, regularize_rboxes
from ..task_modules.assigners import BatchGroundTruth
from ..task_modules.priors import PriorGrid

# Replaces a sine or cosine of 0, by which an axis-aligned box would divide.
_MIN_SLOPE = 1e-6


class BatchTargets(NamedTuple):
    """The boxes of a whole batch, which ``AngleClsHead.loss`` takes in place of a data sample for each image."""

    objects: BatchGroundTruth
    ignored: BatchGroundTruth


def gather_ground_truth(batch: Sequence[InstanceData | None], device: torch.device) -> BatchGroundTruth:
    """Concatenate the boxes of all images of a batch.

    Args:
        batch: For each image, its ``bboxes`` of any type, ``labels`` and optional ``enclosing`` flags, or ``None``.
        device: The device of the result.

    Returns:
        The boxes as ``le90`` rboxes, without those that have no area or are not finite.
    """
    annotated = [(index, instances) for index, instances in enumerate(batch) if instances]
    if not annotated:
        empty = torch.zeros(0, dtype=torch.long, device=device)
        return BatchGroundTruth(torch.zeros(0, 5, device=device), empty, empty, empty.bool(), empty.bool())
    batch_boxes = [get_box_tensor(instances.bboxes) for _, instances in annotated]
    counts = list(map(len, batch_boxes))
    # Consecutive images with one box type are converted together.
    runs = groupby(batch_boxes, lambda boxes: boxes.shape[1])
    rboxes = torch.cat([as_rboxes(torch.cat(list(run)).float()) for _, run in runs])
    labels = torch.cat([instances.labels for _, instances in annotated])
    per_image = torch.tensor([(index, boxes.shape[1] == 4) for (index, _), boxes in zip(annotated, batch_boxes)])
    image_indices, is_xyxy = per_image.repeat_interleave(torch.tensor(counts), 0).to(rboxes.device).unbind(1)
    defaults = is_xyxy.bool().split(counts)
    enclosing = torch.cat([instances.get('enclosing', default) for (_, instances), default in zip(annotated, defaults)])
    is_valid = rboxes.isfinite().all(1) & (rboxes[:, 2:4] > 0).all(1)
    rows = is_valid.nonzero()[:, 0]
    columns = regularize_rboxes(rboxes), labels, image_indices, enclosing, is_valid
    return BatchGroundTruth(*(column[rows].to(device) for column in columns))


def compute_background_weights(
    grid: PriorGrid, sizes_hw: Sequence[Sequence[int]], batch_size: int, ignored: BatchGroundTruth
) -> Tensor:
    """Return ``(B * P,)`` weights: 0 for the priors inside a valid box of ``ignored``, else 1.

    Each box marks where it starts and ends on each row of cells, and a cumulative sum fills the spans. So the time
    grows with the number of rows, not of priors.
    """
    center_x, center_y, width, height, angle = ignored.rboxes[:, :, None].unbind(1)
    cos, sin = (value.masked_fill(value.abs() < _MIN_SLOPE, _MIN_SLOPE) for value in (angle.cos(), angle.sin()))
    half_span_along, half_span_across = width / 2 / cos.abs(), height / 2 / sin.abs()
    levels = []
    for (row_count, column_count), stride in zip(sizes_hw, grid.strides):
        rows = torch.arange(row_count, device=angle.device)
        offset_y = (rows + 0.5) * stride - center_y
        # The box is the intersection of two strips, each of which crosses a row in one interval.
        along, across = center_x - offset_y * (sin / cos), center_x + offset_y * (cos / sin)
        left = torch.maximum(along - half_span_along, across - half_span_across)
        right = torch.minimum(along + half_span_along, across + half_span_across)
        start = (left / stride - 0.5).ceil().clamp(0, column_count).long()
        stop = (right / stride + 0.5).floor().clamp(0, column_count).long()
        has_span = ((start < stop) & ignored.is_valid[:, None]).flatten().float()
        row_starts = (ignored.image_indices[:, None] * row_count + rows) * (column_count + 1)
        increments = has_span.new_zeros(batch_size * row_count * (column_count + 1))
        increments.scatter_add_(0, (row_starts + start).flatten(), has_span)
        increments.scatter_add_(0, (row_starts + stop).flatten(), -has_span)
        levels.append(increments.view(batch_size, row_count, -1).cumsum(2)[..., :-1].flatten(1))
    return (torch.cat(levels, 1) == 0).float()[..., None].expand(-1, -1, grid.anchors.shape[1]).flatten()
