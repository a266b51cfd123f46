"""Scalar CPU kernels for box overlaps and suppression.

The batched functions in :mod:`.iou` and :mod:`.nms` have a fixed cost of about a millisecond, which would dominate the
small inputs of a metric or of one image's NMS. Box arrays are C-contiguous float32 or float64.
"""

import math
from typing import Any

import numba
import numpy as np

from ..utils.arrays import Array, convert_to_numpy
from .iou import promote_to_float32

# mmcv's codes for the ``method`` of soft-NMS. Code 0 is greedy NMS.
_LINEAR, _GAUSSIAN = 1, 2
# Without zero-division checks the loops vectorize. The kernels share one file because numba's cache tracks no other.
_compile_kernel = numba.njit(cache=True, error_model='numpy')


def convert_to_array(values: Array) -> np.ndarray:
    """Return floating-point ``values`` as a C-contiguous array in at least float32, which may share their memory."""
    return np.ascontiguousarray(convert_to_numpy(promote_to_float32(values)))


@_compile_kernel
def compute_rotated_overlaps(rboxes1: np.ndarray, rboxes2: np.ndarray, is_iof: bool, aligned: bool) -> np.ndarray:
    """Compute the overlaps of rboxes. Columns after the fifth are ignored.

    Args:
        rboxes1: ``(N, 5)``.
        rboxes2: ``(M, 5)``, with ``M == N`` if ``aligned``.
        is_iof: Whether to divide by the area of ``rboxes1`` instead of the union.
        aligned: Whether to pair the boxes row by row.

    Returns:
        ``(N,)`` overlaps if ``aligned``, else ``(N * M,)`` in row-major order.
    """
    table1, table2 = _tabulate_rboxes(rboxes1), _tabulate_rboxes(rboxes2)
    num_columns = 1 if aligned else len(rboxes2)
    overlaps = np.zeros(len(rboxes1) * num_columns, rboxes1.dtype)
    for i in range(len(rboxes1)):
        for column in range(num_columns):
            j = i if aligned else column
            if _can_overlap(table1, i, table2, j):
                overlaps[i * num_columns + column] = _compute_overlap(table1, i, table2, j, is_iof)
    return overlaps


@_compile_kernel
def suppress_rotated_boxes(
    rboxes: np.ndarray, order: np.ndarray, iou_threshold: float, groups: np.ndarray
) -> np.ndarray:
    """Apply greedy NMS to rboxes. Each kept box is compared only with those that are near it along x.

    Args:
        rboxes: ``(N, 5)``.
        order: ``(N,)`` indices by descending score.
        iou_threshold: A kept box suppresses boxes with IoU above this.
        groups: ``(N,)`` ids. Suppression applies within a group.

    Returns:
        The elements of ``order`` that are kept.
    """
    table, keep_indices, num_kept = _tabulate_rboxes(rboxes), np.empty_like(order), 0
    # NumPy's sort takes numba far longer to compile than this counting sort into strips.
    low, high, max_half_width = np.inf, -np.inf, 0.0
    for row in table:
        if math.isfinite(row[0] + row[6]):
            low, high, max_half_width = min(low, row[0]), max(high, row[0]), max(max_half_width, row[6])
    num_strips = len(order)
    strip_width = max(high - low, 1.0) / max(num_strips, 1)
    strip_starts, members = np.zeros(num_strips + 1, np.int64), np.empty_like(order)
    for i in order:
        strip_starts[_locate_strip(table[i, 0] - low, strip_width, num_strips)] += 1
    for strip in range(num_strips):
        strip_starts[strip + 1] += strip_starts[strip]
    for i in order:
        strip = _locate_strip(table[i, 0] - low, strip_width, num_strips)
        strip_starts[strip] -= 1
        members[strip_starts[strip]] = i
    is_resolved = np.zeros(len(order), np.bool_)
    for i in order:
        if is_resolved[i]:
            continue
        is_resolved[i], keep_indices[num_kept] = True, i
        num_kept += 1
        first = _locate_strip(table[i, 0] - low - table[i, 6] - max_half_width, strip_width, num_strips)
        last = _locate_strip(table[i, 0] - low + table[i, 6] + max_half_width, strip_width, num_strips)
        for j in members[strip_starts[first] : strip_starts[last + 1]]:
            if not is_resolved[j] and _can_overlap(table, i, table, j) and groups[i] == groups[j]:
                is_resolved[j] = _compute_overlap(table, i, table, j, False) > iou_threshold
    return keep_indices[:num_kept]


@_compile_kernel
def suppress_boxes(boxes: np.ndarray, order: np.ndarray, iou_threshold: float) -> np.ndarray:
    """Apply greedy NMS to axis-aligned boxes.

    Args:
        boxes: ``(N, 4)`` as ``(x1, y1, x2, y2)``.
        order: ``(N,)`` indices by descending score.
        iou_threshold: A kept box suppresses boxes with IoU above this.

    Returns:
        The elements of ``order`` that are kept.
    """
    kept, keep_indices, num_kept = np.empty((4, len(order)), boxes.dtype), np.empty_like(order), 0
    threshold = boxes.dtype.type(iou_threshold)
    for index in order:
        box = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        is_suppressed = False
        for i in range(num_kept):  # no early exit, so that it vectorizes
            is_suppressed |= _compute_xyxy_iou(box, (kept[0, i], kept[1, i], kept[2, i], kept[3, i])) > threshold
        if not is_suppressed:
            kept[0, num_kept], kept[1, num_kept], kept[2, num_kept], kept[3, num_kept] = box
            keep_indices[num_kept] = index
            num_kept += 1
    return keep_indices[:num_kept]


@_compile_kernel
def decay_scores(
    boxes: np.ndarray, scores: np.ndarray, iou_threshold: float, sigma: float, min_score: float, method: int
) -> tuple[np.ndarray, np.ndarray]:
    """Apply soft-NMS to axis-aligned boxes. :func:`.mmcv_ext.nms.softnms` describes the arguments.

    Returns:
        The indices of the kept boxes and their decayed scores, by descending decayed score.
    """
    # Kept boxes occupy the columns before ``num_kept``, and candidates those from there to ``end``.
    table, indices = np.empty((5, len(scores)), boxes.dtype), np.arange(len(scores))
    x1, y1, x2, y2, decayed_scores = table[0], table[1], table[2], table[3], table[4]
    for i in range(len(scores)):
        x1[i], y1[i], x2[i], y2[i], decayed_scores[i] = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3], scores[i]
    ious, num_kept, end = np.empty(len(scores), boxes.dtype), 0, len(scores)
    best = int(np.argmax(scores)) if end else 0
    while num_kept < end:
        _swap_columns(table, indices, num_kept, best)
        box = x1[num_kept], y1[num_kept], x2[num_kept], y2[num_kept]
        num_kept += 1
        for i in range(np.uint64(num_kept), np.uint64(end)):  # unsigned indices vectorize
            ious[i] = _compute_xyxy_iou(box, (x1[i], y1[i], x2[i], y2[i]))
        best, best_score, i = num_kept, -np.inf, num_kept
        while i < end:
            if method == _GAUSSIAN:
                if ious[i] > 0:
                    decayed_scores[i] *= math.exp(-ious[i] * ious[i] / sigma)
            elif ious[i] >= iou_threshold:
                decayed_scores[i] *= 1 - ious[i] if method == _LINEAR else 0.0
            if decayed_scores[i] < min_score:
                end -= 1
                _swap_columns(table, indices, i, end)
                ious[i] = ious[end]
            else:
                if decayed_scores[i] > best_score:
                    best, best_score = i, decayed_scores[i]
                i += 1
    return indices[:num_kept], decayed_scores[:num_kept]


@_compile_kernel
def _locate_strip(offset: float, strip_width: float, num_strips: int) -> int:
    """Return the index of the strip nearest to ``offset``, or 0 for NaN."""
    return int(min(offset / strip_width, num_strips - 1)) if offset > 0 else 0


@_compile_kernel
def _swap_columns(table: np.ndarray, indices: np.ndarray, i: int, j: int) -> None:
    """Exchange columns ``i`` and ``j`` of ``table`` and of ``indices``."""
    indices[i], indices[j] = indices[j], indices[i]
    for row in range(len(table)):
        table[row, i], table[row, j] = table[row, j], table[row, i]


@_compile_kernel
def _compute_xyxy_iou(a: tuple[float, ...], b: tuple[float, ...]) -> float:
    """Return the IoU of two xyxy boxes, or NaN if neither has an area."""
    zero: Any = np.float32(0)  # a Python zero would promote float32 to float64
    intersection = max(min(a[2], b[2]) - max(a[0], b[0]), zero) * max(min(a[3], b[3]) - max(a[1], b[1]), zero)
    return intersection / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - intersection)


@_compile_kernel
def _tabulate_rboxes(rboxes: np.ndarray) -> np.ndarray:
    """Return float64 rows of center, half sides, cosine, sine and half sides of the enclosing axis-aligned box."""
    table = np.empty((len(rboxes), 8))
    for i in range(len(rboxes)):
        half_w, half_h, angle = rboxes[i, 2] / 2, rboxes[i, 3] / 2, np.float64(rboxes[i, 4])
        cos, sin = math.cos(angle), math.sin(angle)
        table[i, 0], table[i, 1], table[i, 2], table[i, 3] = rboxes[i, 0], rboxes[i, 1], half_w, half_h
        table[i, 4], table[i, 5] = cos, sin
        table[i, 6], table[i, 7] = half_w * abs(cos) + half_h * abs(sin), half_w * abs(sin) + half_h * abs(cos)
        if not (half_w > 0 and half_h > 0 and math.isfinite(half_w * half_h)):
            table[i, 0] = np.nan  # overlaps nothing
    return table


@_compile_kernel
def _can_overlap(a: np.ndarray, i: int, b: np.ndarray, j: int) -> bool:
    """Return whether the enclosing boxes of the table rows ``a[i]`` and ``b[j]`` overlap."""
    return (abs(a[i, 0] - b[j, 0]) < a[i, 6] + b[j, 6]) & (abs(a[i, 1] - b[j, 1]) < a[i, 7] + b[j, 7])


@_compile_kernel
def _compute_overlap(a: np.ndarray, i: int, b: np.ndarray, j: int, is_iof: bool) -> float:
    """Return the overlap of two table rows: the scalar form of :func:`.iou.aligned_rotated_iou`."""
    half_w, half_h, cos, sin = a[i, 2], a[i, 3], a[i, 4], a[i, 5]
    # The center and half axes of b[j], in the frame where a[i] is axis-aligned at the origin.
    dx, dy = b[j, 0] - a[i, 0], b[j, 1] - a[i, 1]
    x, y = dx * cos + dy * sin, dy * cos - dx * sin
    relative_cos, relative_sin = b[j, 4] * cos + b[j, 5] * sin, b[j, 5] * cos - b[j, 4] * sin
    wx, wy, hx, hy = b[j, 2] * relative_cos, b[j, 2] * relative_sin, -b[j, 3] * relative_sin, b[j, 3] * relative_cos
    xs = x - wx - hx, x + wx - hx, x + wx + hx, x - wx + hx
    ys = y - wy - hy, y + wy - hy, y + wy + hy, y - wy + hy
    intersection = 0.0
    for k in range(4):
        intersection += _integrate_edge(xs[k - 1], ys[k - 1], xs[k], ys[k], half_w, half_h)
    area_a, area_b = 4 * half_w * half_h, 4 * b[j, 2] * b[j, 3]
    intersection = max(min(intersection, area_a, area_b), 0.0)
    return intersection / (area_a if is_iof else area_a + area_b - intersection)


@_compile_kernel
def _integrate_edge(x0: float, y0: float, x1: float, y1: float, half_w: float, half_h: float) -> float:
    """Return the integral of ``clamp(x) d clamp(y)`` along an edge, clamping to ``half_w`` and ``half_h``."""
    clamped_y0, clamped_y1 = min(max(y0, -half_h), half_h), min(max(y1, -half_h), half_h)
    if clamped_y0 == clamped_y1:
        return 0.0
    slope = (x1 - x0) / (y1 - y0)
    x0, x1 = x0 + (clamped_y0 - y0) * slope, x1 + (clamped_y1 - y1) * slope
    clamped_x0, clamped_x1 = min(max(x0, -half_w), half_w), min(max(x1, -half_w), half_w)
    inside_fraction = (clamped_x1 - clamped_x0) / (x1 - x0) if x0 != x1 else 0.0
    clamped_sum = clamped_x0 + clamped_x1
    return (clamped_sum + inside_fraction * (x0 + x1 - clamped_sum)) * (clamped_y1 - clamped_y0) / 2
