"""The regions that contain coarse boxes: expansion, and merging by Algorithm 1 of UFPMP-Det."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

import numba
import numpy as np

from ..shapes import check_shape

_MAX_GRID_SIDE = 512


def expand_boxes(xyxy: np.ndarray, image_size: Sequence[int], beta: float = 1.5, margin: float = 0) -> np.ndarray:
    """Expand each box about its center to a region of whole pixels within the image.

    Args:
        xyxy: ``(N, 4)`` boxes. One outside the image gets the nearest pixel, so that every region has an area.
        image_size: The width and height of the image.
        beta: The factor by which the sides grow.
        margin: The minimum distance in pixels by which each edge moves outward.

    Returns:
        ``(N, 4)`` int64 regions.

    Raises:
        ValueError: If ``xyxy`` has another shape, or is not finite.
    """
    check_shape('xyxy', xyxy, (len(xyxy), 4))
    if not np.isfinite(xyxy).all():
        raise ValueError(f'xyxy must be finite, got {xyxy[~np.isfinite(xyxy).all(1)][0].tolist()}')
    low, high, size = xyxy[:, :2], xyxy[:, 2:], np.asarray(image_size)
    padding = np.maximum((high - low) * ((beta - 1) / 2), margin)
    low = np.floor(low - padding).clip(0, size - 1)
    return np.concatenate([low, np.ceil(high + padding).clip(low + 1, size)], 1).astype(np.int64)


def merge_regions(regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge regions by Algorithm 1.

    The smallest region absorbs, by ascending area, every region whose bounding box with it is no larger than the sum of
    their areas, until none is left. This repeats with the smallest remaining region.

    Args:
        regions: ``(N, 4)`` non-negative integer xyxy boxes.

    Returns:
        The ``(M, 4)`` merged regions, which may overlap, and the ``(N,)`` index of the one that contains each input.

    Raises:
        ValueError: If ``regions`` has another shape.
    """
    check_shape('regions', regions, (len(regions), 4))
    if not len(regions):
        return np.zeros((0, 4), np.int64), np.zeros(0, np.int64)
    sizes_wh = regions[:, 2:] - regions[:, :2]
    order = np.argsort(sizes_wh[:, 0] * sizes_wh[:, 1], kind='stable')
    cell_size = max(2 * int(sizes_wh.sum()) // sizes_wh.size, int(regions.max()) // _MAX_GRID_SIDE + 1)
    merged, sorted_indices = _merge_sorted(regions[order], cell_size)
    region_indices = np.empty_like(sorted_indices)
    region_indices[order] = sorted_indices
    return merged, region_indices


def mean_sizes(areas: np.ndarray, region_indices: np.ndarray) -> np.ndarray:
    """Return the square root of the mean object area in each merged region.

    Args:
        areas: ``(N,)`` object areas.
        region_indices: ``(N,)`` from :func:`merge_regions`.

    Raises:
        ValueError: If the shapes do not match.
    """
    check_shape('areas', areas, (len(region_indices),))
    return np.sqrt(np.bincount(region_indices, areas) / np.bincount(region_indices))


@numba.njit(cache=True)
def _merge_sorted(boxes: np.ndarray, cell_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge boxes sorted by area. Only touching boxes can merge, so a region tests those in its own grid cells."""
    starts, box_indices, num_columns = _build_grid_index(boxes // cell_size)
    region_indices, queued_by = np.full(len(boxes), -1), np.full(len(boxes), -1)
    merged, num_merged = np.empty_like(boxes), 0
    for seed in range(len(boxes)):
        if region_indices[seed] >= 0:
            continue
        region_indices[seed] = num_merged
        left, top, right, bottom = boxes[seed]
        scanned_span = (-1, -1, -1, -1)
        # A sweep visits its boxes in order. Rejected boxes, and those behind its position, join the next sweep.
        sweep, next_sweep, position, has_grown = [seed], [seed], seed, False
        sweep.clear()  # the initial element only tells numba the type
        next_sweep.clear()
        while True:
            cell_span = (left // cell_size, top // cell_size, right // cell_size, bottom // cell_size)
            if cell_span != scanned_span:
                for row in range(cell_span[1], cell_span[3] + 1):
                    first_cell, last_cell = row * num_columns + cell_span[0], row * num_columns + cell_span[2]
                    for candidate in box_indices[starts[first_cell] : starts[last_cell + 1]]:
                        if region_indices[candidate] < 0 and queued_by[candidate] != seed:
                            queued_by[candidate] = seed
                            heapq.heappush(sweep if candidate > position else next_sweep, candidate)
                scanned_span = cell_span
            if len(sweep) == 0:
                if not has_grown or len(next_sweep) == 0:
                    break
                sweep, next_sweep, has_grown = next_sweep, sweep, False
            position = heapq.heappop(sweep)
            x0, y0, x1, y1 = boxes[position]
            union = min(left, x0), min(top, y0), max(right, x1), max(bottom, y1)
            area_sum = (right - left) * (bottom - top) + (x1 - x0) * (y1 - y0)
            if area_sum >= (union[2] - union[0]) * (union[3] - union[1]):
                left, top, right, bottom = union
                region_indices[position], has_grown = num_merged, True
            else:
                heapq.heappush(next_sweep, position)
        merged[num_merged, 0], merged[num_merged, 1] = left, top
        merged[num_merged, 2], merged[num_merged, 3] = right, bottom
        num_merged += 1
    return merged[:num_merged], region_indices


@numba.njit(cache=True)
def _build_grid_index(spans: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Index the boxes by cell: cell ``c``, in row-major order, touches ``box_indices[starts[c]:starts[c + 1]]``."""
    num_columns = spans.max() + 1
    starts = np.zeros(num_columns * num_columns + 1, np.int64)
    for left, top, right, bottom in spans:
        for row in range(top, bottom + 1):
            for cell in range(row * num_columns + left, row * num_columns + right + 1):
                starts[cell] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    box_indices = np.empty(starts[-1], np.int64)
    for index, (left, top, right, bottom) in enumerate(spans):
        for row in range(top, bottom + 1):
            for cell in range(row * num_columns + left, row * num_columns + right + 1):
                starts[cell] -= 1
                box_indices[starts[cell]] = index
    return starts, box_indices, num_columns
