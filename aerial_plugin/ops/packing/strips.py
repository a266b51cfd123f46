"""Guillotine strip packing without rotation, after PHSPPOG (Zhang et al., 2016).

The tallest rectangle starts a level. Each free space beside it takes the tallest, then widest, rectangle that fits, so
exact fits come first, and is split in two. A segment tree of minimum widths finds that rectangle in logarithmic time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numba
import numpy as np

from ..shapes import check_shape

# Strip widths, as multiples of the side of a square of the total area. The search ends at TARGET_FILL_RATIO.
STRIP_WIDTH_FACTORS = (1.0, 1.15, 0.87, 1.3, 0.76, 1.5, 0.66, 1.07, 0.93, 1.22, 0.81, 1.4, 0.71, 1.75, 0.57, 2.0)
TARGET_FILL_RATIO = 0.96
# Detectors pad their input to a multiple of this, so rounding a strip width up to it costs nothing.
WIDTH_STEP = 32
# The width that marks a placed rectangle in the tree.
_PLACED = 1 << 40


def pack_rectangles(sizes_wh: np.ndarray, canvas_size: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pack rectangles onto as many canvases as needed.

    Args:
        sizes_wh: ``(N, 2)`` integer sizes.
        canvas_size: The maximum width and height of a canvas. A larger rectangle gets a canvas of its own.

    Returns:
        The ``(N, 2)`` top-left corners, the ``(N,)`` canvas indices, and the ``(K, 2)`` used size of each canvas.

    Raises:
        ValueError: If ``sizes_wh`` has another shape.
    """
    check_shape('sizes_wh', sizes_wh, (len(sizes_wh), 2))
    corners, canvases, used_sizes = np.zeros_like(sizes_wh), np.zeros(len(sizes_wh), np.int64), sizes_wh[:0]
    oversized = (sizes_wh > canvas_size).any(1)
    if not oversized.all():
        corners[~oversized], canvases[~oversized], used_sizes = _find_best_packing(sizes_wh[~oversized], canvas_size)
    canvases[oversized] = len(used_sizes) + np.arange(oversized.sum())
    return corners, canvases, np.concatenate([used_sizes, sizes_wh[oversized]])


def _find_best_packing(sizes_wh: np.ndarray, canvas_size: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    area, min_cost = int(sizes_wh[:, 0] @ sizes_wh[:, 1]), math.inf
    for axes in (slice(None), slice(None, None, -1)):  # in rows, then in columns
        order = np.lexsort(-sizes_wh.T[axes])
        (widths, heights), (max_width, max_height) = sizes_wh[order].T[axes].copy(), canvas_size[axes]
        strip_widths = np.maximum(np.multiply(STRIP_WIDTH_FACTORS, math.sqrt(area)).astype(int), widths.max())
        for width in dict.fromkeys(np.minimum(strip_widths + -strip_widths % WIDTH_STEP, max_width).tolist()):
            if area >= TARGET_FILL_RATIO * min_cost:
                break
            positions, used_sizes = _pack_sorted(widths, heights, width, max_height)
            # Each further canvas costs a forward pass, and may be padded to the full size.
            cost = (len(used_sizes) - 1) * max_width * max_height + int(used_sizes[-1, 0] * used_sizes[-1, 1])
            if cost < min_cost:
                min_cost, best = cost, (order, positions, used_sizes, axes)
    order, positions, used_sizes, axes = best
    positions = positions[order.argsort()]
    return positions[:, :2][:, axes], positions[:, 2], used_sizes[:, axes]


@numba.njit(cache=True)
def _pack_sorted(widths: np.ndarray, heights: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each rectangle's x, y and canvas index, and each canvas's used size."""
    num_rectangles, num_leaves = len(widths), 1
    while num_leaves <= num_rectangles:
        num_leaves *= 2
    tree = np.full(2 * num_leaves, _PLACED)
    for index in range(num_rectangles):
        _set_width(tree, index, widths[index])
    positions, used_sizes = np.full((num_rectangles, 3), -1), np.zeros((num_rectangles, 2), np.int64)
    canvas, shortest = 0, num_rectangles - 1
    free_spaces = [(0, 0, 0, 0)]
    while shortest >= 0:
        starts_level = len(free_spaces) == 0
        top = used_sizes[canvas, 1]
        x, y, free_w, free_h = (0, top, width, height - top) if starts_level else free_spaces.pop()
        index = _find_first_fit(tree, heights, free_w, free_h)
        if index < 0:
            canvas += starts_level
            continue
        w, h = widths[index], heights[index]
        positions[index, 0], positions[index, 1], positions[index, 2] = x, y, canvas
        used_sizes[canvas, 0], used_sizes[canvas, 1] = (
            max(used_sizes[canvas, 0], x + w),
            max(used_sizes[canvas, 1], y + h),
        )
        _set_width(tree, index, _PLACED)
        while shortest >= 0 and positions[shortest, 2] >= 0:
            shortest -= 1
        if starts_level:
            free_spaces.append((w, y, free_w - w, h))
        elif free_w - w < tree[1]:  # nothing fits beside it
            free_spaces.append((x, y + h, free_w, free_h - h))
        elif free_h - h < heights[shortest]:  # nothing fits below it
            free_spaces.append((x + w, y, free_w - w, free_h))
        else:
            free_spaces.append((x, y + h, free_w, free_h - h))
            free_spaces.append((x + w, y, free_w - w, h))
    return positions, used_sizes[: canvas + 1]


@numba.njit(cache=True)
def _set_width(tree: np.ndarray, index: int, width: int) -> None:
    node = len(tree) // 2 + index
    tree[node] = width
    while node > 1:
        node //= 2
        tree[node] = min(tree[2 * node], tree[2 * node + 1])


@numba.njit(cache=True)
def _find_first_fit(tree: np.ndarray, heights: np.ndarray, free_w: int, free_h: int) -> int:
    """Return the index of the first unplaced rectangle that fits, or -1."""
    num_leaves, low, high = len(tree) // 2, 0, len(heights)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if heights[middle] > free_h else (low, middle)
    node = num_leaves + low
    while tree[node] > free_w:  # move to the next subtree to the right
        while node & 1:
            node //= 2
        if node == 0:
            return -1
        node += 1
    while node < num_leaves:
        node = 2 * node + (tree[2 * node] > free_w)
    return node - num_leaves
