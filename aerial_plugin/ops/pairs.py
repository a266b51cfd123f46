"""Finds the axis-aligned boxes that overlap, without testing every pair. It takes NumPy arrays or tensors.

The plane is divided into horizontal strips, about two boxes high. Sorted by strip and then by left edge,
the boxes that start within a given box form one run, which a binary search finds.
"""

from __future__ import annotations

from typing import NamedTuple

from ..utils.arrays import Array, convert_dtype, get_array_module, make_contiguous, repeat_indices, take_rows

# Up to this many pairs, comparing them all takes less time than sorting.
_DENSE_PAIRS = 1 << 15
# The boxes' extent is quantized to this many steps.
_STEPS = 1 << 22
_MAX_STRIPS = 1 << 12


class _Spans(NamedTuple):
    """A row for each box in each strip that it touches, sorted by ``left``."""

    box_indices: Array
    left: Array  # on one axis along which all strips lie end to end
    right: Array
    is_top: Array  # whether this is the box's first strip


def find_overlapping_pairs(
    a: Array, b: Array, groups_a: Array | None = None, groups_b: Array | None = None
) -> tuple[Array, Array]:
    """Find all boxes ``a[i]`` and ``b[j]`` that overlap.

    Args:
        a: ``(N, 4)`` finite xyxy boxes.
        b: ``(M, 4)``.
        groups_a: ``(N,)`` integer ids, such as images or classes. With ``groups_b``, only boxes of one group pair up.
        groups_b: ``(M,)``.

    Returns:
        The int64 indices ``i`` and ``j``, in no set order.
    """
    xp = get_array_module(a)
    if len(a) * len(b) <= _DENSE_PAIRS:
        is_pair = _is_overlapping(make_contiguous(a.T)[:, :, None], make_contiguous(b.T)[:, None])
        if groups_a is not None and groups_b is not None:
            is_pair &= groups_a[:, None] == groups_b
        i, j = xp.where(is_pair)
        return i, j
    groups = None if groups_a is None or groups_b is None else xp.concatenate([groups_a, groups_b])
    boxes = xp.concatenate([a, b])
    spans = _build_spans(boxes, groups)
    # For each span, the run of later spans from the other set.
    is_in_a = spans.box_indices < len(a)
    ends = xp.searchsorted(spans.left, spans.right, side='right')
    pairs = []
    for is_first in (is_in_a, ~is_in_a):
        (first_rows,), (second_rows,) = xp.where(is_first), xp.where(~is_first)
        starts = xp.searchsorted(second_rows, first_rows)
        first, second = expand_runs(starts, xp.searchsorted(second_rows, ends[first_rows]) - starts)
        pairs.append(_filter_candidates(boxes, spans, first_rows[first], second_rows[second]))
    (i1, j1), (j2, i2) = pairs
    return xp.concatenate([i1, i2]), xp.concatenate([j1, j2]) - len(a)


def find_overlapping_pairs_within(boxes: Array, groups: Array | None, pairs_per_box: int) -> tuple[int, Array, Array]:
    """Find the overlapping pairs ``i < j`` among the first ``n`` boxes.

    Args:
        boxes: ``(N, 4)`` finite xyxy boxes.
        groups: ``(N,)`` integer ids. Only boxes of one group pair up.
        pairs_per_box: ``n`` is N, unless each box would be in more than twice this many pairs. Then it is as many as
            keep to about this number.

    Returns:
        ``n`` and the indices ``i`` and ``j``.
    """
    xp, num_boxes = get_array_module(boxes), len(boxes)
    if num_boxes**2 > _DENSE_PAIRS:
        spans = _build_spans(boxes, groups)
        starts = xp.arange(1, len(spans.left) + 1, device=boxes.device)
        lengths = xp.searchsorted(spans.left, spans.right, side='right') - starts
        num_candidates = int(lengths.sum())
        if num_candidates <= 2 * pairs_per_box * num_boxes:
            i, j = _filter_candidates(boxes, spans, *expand_runs(starts, lengths))
            return num_boxes, xp.minimum(i, j), xp.maximum(i, j)
        limit = max(1, pairs_per_box * num_boxes**2 // num_candidates)
        return find_overlapping_pairs_within(boxes[:limit], None if groups is None else groups[:limit], pairs_per_box)
    i, j = find_overlapping_pairs(boxes, boxes, groups, groups)
    is_ordered = i < j
    return num_boxes, i[is_ordered], j[is_ordered]


def expand_runs(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Return ``k`` and ``starts[k] + n`` for every run ``k`` and every ``n < lengths[k]``."""
    run_indices = repeat_indices(lengths)
    shifts = take_rows(starts + lengths - lengths.cumsum(0), run_indices)
    return run_indices, get_array_module(starts).arange(len(run_indices), device=starts.device) + shifts


def _is_overlapping(a: Array, b: Array) -> Array:
    """Test ``(4, ...)`` boxes: with the coordinates first, the arithmetic runs along whole rows."""
    xp = get_array_module(a)
    return xp.amin(xp.minimum(a[2:] - b[:2], b[2:] - a[:2]), 0) > 0


def _build_spans(boxes: Array, groups: Array | None) -> _Spans:
    # Integers keep the joined axis exact. Rounding can only add candidates, which are filtered later.
    xp, low, high = get_array_module(boxes), boxes.min().item(), boxes.max().item()
    left, top, right, bottom = convert_dtype((boxes - low) * (_STEPS / max(high - low, 1)), xp.int64).T
    strip_height = max(2 * int((bottom - top).sum()) // len(boxes), _STEPS // _MAX_STRIPS)
    first_strips = top // strip_height
    box_indices, strips = expand_runs(first_strips, (bottom // strip_height - first_strips + 1).clip(min=0))
    lanes = strips if groups is None else strips + take_rows(groups, box_indices) * (2 * _MAX_STRIPS)
    offsets = lanes * (2 * _STEPS)
    starts = take_rows(left, box_indices) + offsets
    order = starts.argsort()
    starts, box_indices, strips, offsets = (
        take_rows(column, order) for column in (starts, box_indices, strips, offsets)
    )
    ends = take_rows(xp.maximum(right, left), box_indices) + offsets
    return _Spans(box_indices, starts, ends, strips == take_rows(first_strips, box_indices))


def _filter_candidates(boxes: Array, spans: _Spans, first: Array, second: Array) -> tuple[Array, Array]:
    i, j = take_rows(spans.box_indices, first), take_rows(spans.box_indices, second)
    # Two boxes may share several strips: count them in the one where the lower box starts.
    is_pair = take_rows(spans.is_top, first) | take_rows(spans.is_top, second)
    for low, high in make_contiguous(boxes.T).reshape(2, 2, -1).swapaxes(0, 1):
        is_pair &= (take_rows(high, i) > take_rows(low, j)) & (take_rows(high, j) > take_rows(low, i))
    (keep_indices,) = get_array_module(boxes).where(is_pair)
    return take_rows(i, keep_indices), take_rows(j, keep_indices)
