"""The positions of image regions on canvases, and the exact coordinate transforms between the two."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...utils.arrays import Array, convert_to_numpy, get_array_module
from ..pairs import find_overlapping_pairs
from ..shapes import check_shape
from .strips import pack_rectangles

GREY = 128


class Layout(NamedTuple):
    """N regions on K canvases. A point ``p`` of a region maps to ``slot[:2] + (p - region[:2]) * zoom``."""

    regions: np.ndarray  # (N, 4) in source pixels
    zooms: np.ndarray  # (N,), the same on both axes, so that angles are preserved
    slots: np.ndarray  # (N, 4) in canvas pixels; they never overlap
    canvases: np.ndarray  # (N,): the canvas index of each slot
    sizes: np.ndarray  # (K, 2): the width and height of each canvas

    def to_canvas(self, rboxes: Array, indices: Array) -> Array:
        """Map ``(M, 5)`` rboxes from source pixels to the slots of the regions at ``(M,)`` ``indices``."""
        return _transform_rboxes(rboxes, indices, self.regions, self.zooms, self.slots)

    def to_source(self, rboxes: Array, indices: Array) -> Array:
        """Map ``(M, 5)`` rboxes from canvas pixels to source pixels: the inverse of :meth:`to_canvas`."""
        return _transform_rboxes(rboxes, indices, self.slots, 1 / self.zooms, self.regions)

    def locate(self, points: Array, canvases: Array) -> Array:
        """Return the index of the slot that contains each of ``(M, 2)`` points on its canvas, or -1 in a gap."""
        check_shape('points', points, (len(canvases), 2))
        pixels = np.floor(convert_to_numpy(points))
        point_indices, slot_indices = find_overlapping_pairs(
            np.hstack([pixels, pixels + 1]), self.slots.astype(pixels.dtype), convert_to_numpy(canvases), self.canvases
        )
        indices = np.full(len(pixels), -1)
        indices[point_indices] = slot_indices
        return get_array_module(points).asarray(indices)


def pack_regions(regions: np.ndarray, zooms: np.ndarray, canvas_size: Sequence[int], gap: int = 0) -> Layout:
    """Pack zoomed regions onto as many canvases as needed.

    Args:
        regions: ``(N, 4)`` in source pixels.
        zooms: ``(N,)``.
        canvas_size: The maximum width and height of a canvas. A larger region gets a canvas of its own.
        gap: Canvas pixels between slots.

    Returns:
        The layout, with the regions in their given order.

    Raises:
        ValueError: If the shapes do not match.
    """
    check_shape('regions', regions, (*zooms.shape, 4))
    slot_sizes = _compute_slot_sizes(regions, zooms)
    corners, canvases, sizes = pack_rectangles(slot_sizes + gap, canvas_size)
    corners += gap // 2
    return Layout(regions, zooms, np.concatenate([corners, corners + slot_sizes], 1), canvases, sizes)


def tile_layout(image_size: Sequence[int], tile_size: int, overlap: float = 0.2, zoom: float = 1.0) -> Layout:
    """Cover an image with the fewest equal tiles, each as small as possible.

    Args:
        image_size: The width and height of the image.
        tile_size: The maximum side of a tile in canvas pixels.
        overlap: The fraction of a side that adjacent tiles share.
        zoom: The scale factor from source pixels to canvas pixels.

    Returns:
        A layout with one canvas per tile, in row-major order.
    """
    spans = []
    for length in image_size:
        num_tiles = max(1, math.ceil((length * zoom / tile_size - overlap) / (1 - overlap)))
        side = min(math.ceil(length / (num_tiles - (num_tiles - 1) * overlap)), length)
        starts = np.linspace(0, length - side, num_tiles).round().astype(np.int64)
        spans.append(np.stack([starts, starts + side], 1))
    regions = np.array([(left, top, right, bottom) for top, bottom in spans[1] for left, right in spans[0]])
    zooms = np.full(len(regions), max(zoom, 1 / min(image_size)))
    sizes = _compute_slot_sizes(regions, zooms)
    return Layout(regions, zooms, np.concatenate([0 * sizes, sizes], 1), np.arange(len(regions)), sizes)


def paint_canvases(layout: Layout, sources: Sequence[np.ndarray], template: np.ndarray) -> Iterator[np.ndarray]:
    """Render the canvases of a layout, one at a time.

    Args:
        layout: N regions on K canvases.
        sources: The ``(H, W)`` or ``(H, W, C)`` source image of each region.
        template: An image with the dtype and channels of the canvases, which ``sources`` lacks if N is 0.

    Yields:
        K images, filled with ``GREY`` outside the slots.

    Raises:
        ValueError: If ``sources`` does not have N images.
    """
    if len(sources) != len(layout.regions):
        raise ValueError(f'sources must have {len(layout.regions)} images, one per region, got {len(sources)}')
    regions, slots, zooms = layout.regions.tolist(), layout.slots.tolist(), layout.zooms.tolist()
    order = layout.canvases.argsort()
    canvas_slots = np.split(order, layout.canvases[order].searchsorted(np.arange(1, len(layout.sizes))))
    for (width, height), indices in zip(layout.sizes.tolist(), canvas_slots):
        canvas = np.full((height, width, *template.shape[2:]), GREY, template.dtype)
        for index in indices.tolist():
            (left, top, right, bottom), (x0, y0, x1, y1) = regions[index], slots[index]
            canvas[y0:y1, x0:x1] = zoom_image(sources[index][top:bottom, left:right], zooms[index])
        yield canvas


def zoom_image(image: np.ndarray, zoom: float) -> np.ndarray:
    """Resize ``image`` by exactly ``zoom`` about its top-left corner. The output size is rounded."""
    while zoom < 0.5 and not any(side % 2 for side in image.shape[:2]):
        image, zoom = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 2 * zoom
    if zoom == 1:
        return image
    # For zoom >= 0.5, bilinear interpolation skips no pixel, and is several times as fast as area averaging.
    return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 0.5 else cv2.INTER_LINEAR)


def _compute_slot_sizes(regions: np.ndarray, zooms: np.ndarray) -> np.ndarray:
    return np.rint((regions[:, 2:] - regions[:, :2]) * zooms[:, None]).astype(np.int64)  # as OpenCV rounds


def _transform_rboxes(
    rboxes: Array, indices: Array, source_boxes: np.ndarray, zooms: np.ndarray, target_boxes: np.ndarray
) -> Array:
    check_shape('rboxes', rboxes, (len(indices), 5))
    rows = convert_to_numpy(indices)
    transformed = convert_to_numpy(rboxes).astype(float)
    transformed[:, :2] -= source_boxes[rows, :2]
    transformed[:, :4] *= zooms[rows, None]
    transformed[:, :2] += target_boxes[rows, :2]
    return get_array_module(rboxes).asarray(transformed, dtype=rboxes.dtype)
