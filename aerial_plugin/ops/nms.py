"""Greedy non-maximum suppression of rotated boxes."""

from __future__ import annotations

from itertools import count

import numpy as np

from ..utils.arrays import Array, convert_to_numpy, get_array_module, take_rows
from . import kernels
from .iou import compute_finite_xyxy, compute_indexed_iou, promote_to_float32
from .pairs import find_overlapping_pairs, find_overlapping_pairs_within

# Above this many neighbors for each box, it is cheaper to let the best boxes suppress first.
_PAIRS_PER_BOX = 8
# The scalar kernel's time grows faster than the number of boxes. Above this, the batched pair search takes over.
_MAX_SCALAR_BOXES = 1 << 15
# Loading the kernel takes half a second, which a process that sees a few images would never regain.
_CALLS_BEFORE_KERNEL = 16
_call_counter = count()


def rotated_nms(rboxes: Array, scores: Array, iou_thr: float, groups: Array | None = None) -> Array:
    """Apply greedy non-maximum suppression to rotated boxes.

    Args:
        rboxes: ``(N, 5)`` as ``(cx, cy, w, h, radians)``.
        scores: ``(N,)``. On a tie the lower index is kept.
        iou_thr: A kept box suppresses boxes with IoU above this.
        groups: ``(N,)`` integer ids, such as classes. Suppression applies within a group.

    Returns:
        int64 indices of the kept boxes, by descending score, on the device of ``scores``.

    Raises:
        ValueError: If the shapes do not match.
    """
    shapes = [tuple(column.shape) for column in (rboxes, scores, scores if groups is None else groups)]
    box_count = len(scores)
    if shapes != [(box_count, 5), (box_count,), (box_count,)]:
        raise ValueError(f'rboxes, scores and groups must have shapes (N, 5), (N,) and (N,), got {shapes}')
    xp = get_array_module(scores)
    if box_count > _MAX_SCALAR_BOXES:
        return _suppress_in_batches(promote_to_float32(rboxes), xp.argsort(-scores, stable=True), iou_thr, groups)
    host_rboxes, host_order = kernels.convert_to_array(rboxes), (-kernels.convert_to_array(scores)).argsort(stable=True)
    group_ids = np.zeros(box_count, np.int64) if groups is None else convert_to_numpy(groups).astype(np.int64)
    if next(_call_counter) < _CALLS_BEFORE_KERNEL:
        with np.errstate(all='ignore'):  # float64, as in the kernel
            keep_indices = _suppress_in_batches(host_rboxes.astype(float), host_order, iou_thr, group_ids)
    else:
        keep_indices = kernels.suppress_rotated_boxes(host_rboxes, host_order, float(iou_thr), group_ids)
    return keep_indices if xp is np else xp.from_numpy(keep_indices).to(scores.device)


def _suppress_in_batches(rboxes: Array, candidates: Array, iou_thr: float, groups: Array | None) -> Array:
    """Return the kept ones of the indices ``candidates``, which are by descending score."""
    batches = [candidates[:0]]
    while len(candidates):
        boxes, box_groups = take_rows(rboxes, candidates), None if groups is None else take_rows(groups, candidates)
        xyxy = compute_finite_xyxy(boxes)
        num_resolved, higher, lower = find_overlapping_pairs_within(xyxy, box_groups, _PAIRS_PER_BOX)
        is_duplicate = compute_indexed_iou(boxes, boxes, higher, lower) > iou_thr
        kept = resolve_suppression(num_resolved, higher[is_duplicate], lower[is_duplicate])
        batches.append(take_rows(candidates, kept))
        if num_resolved == len(candidates):
            break

        pair_groups = () if box_groups is None else (box_groups[kept], box_groups[num_resolved:])
        higher, lower = find_overlapping_pairs(xyxy[kept], xyxy[num_resolved:], *pair_groups)
        candidates = candidates[num_resolved:]
        candidates[lower[compute_indexed_iou(boxes[kept], boxes[num_resolved:], higher, lower) > iou_thr]] = -1
        candidates = candidates[candidates >= 0]
    return get_array_module(rboxes).concatenate(batches)


def resolve_suppression(num_boxes: int, higher: Array, lower: Array) -> Array:
    """Return the ascending indices that remain when each remaining box ``higher[k]`` suppresses ``lower[k]``.

    The pairs form no cycle, so iterating the rule converges to the sequential result, in as many rounds as the longest
    chain of pairs has links.
    """
    xp = get_array_module(higher)
    is_kept = xp.ones(num_boxes, dtype=xp.bool, device=higher.device)
    while True:
        was_kept, is_kept = is_kept, xp.ones_like(is_kept)
        is_kept[lower[take_rows(was_kept, higher)]] = False
        if (is_kept == was_kept).all():
            return xp.where(is_kept)[0]
