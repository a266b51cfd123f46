"""Chooses the regions around coarse boxes, their zooms and their positions on mosaics."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..ops import as_rboxes, packing, rboxes_to_xyxy
from ..utils.arrays import Array, convert_to_numpy


class RegionPlanner:
    """The geometry of Unified Foreground Packing.

    Args:
        beta: The factor by which the sides of a coarse box grow.
        margin: Each edge moves outward by at least this many source pixels. Tiny boxes are imprecise, and need context.
        object_size: A region is zoomed until the square root of its objects' mean area is this many pixels. ``'steps'``
            is the rule of the authors' code: 4 under 32 px, 2 under 96 px, else 1.
        zoom_range: The minimum and maximum zoom.
        gap: Pixels between regions.
        canvas_size: The maximum width and height of a mosaic. Regions that do not fit go on further mosaics.
        max_pixels: The limit on the total area of one image's regions. Zooms are reduced to meet it, but not below 1 or
            ``zoom_range[0]``, so a dense scene is never downscaled to fit.
        min_visible: A ground truth box is ignored if a region contains less than this fraction of its area within the
            image.

    Raises:
        ValueError: If an argument is out of range.
    """

    def __init__(
        self,
        beta: float = 1.5,
        margin: float = 0,
        object_size: float | str = 96,
        zoom_range: Sequence[float] = (1, 4),
        gap: int = 4,
        canvas_size: Sequence[int] = (2048, 2048),
        max_pixels: float = 1 << 23,
        min_visible: float = 0.9,
    ) -> None:
        if beta < 1 or margin < 0 or gap < 0 or min(canvas_size) <= gap:
            raise ValueError(
                'UFPPreprocessor requires beta >= 1, margin >= 0 and 0 <= gap < canvas_size, '
                f'got {beta=}, {margin=}, {gap=} and {canvas_size=}'
            )
        if not 0 < zoom_range[0] <= zoom_range[1]:
            raise ValueError(f'zoom_range must be two positive numbers, minimum first, got {zoom_range}')
        if object_size != 'steps' and (isinstance(object_size, str) or object_size <= 0):
            raise ValueError(f"object_size must be a positive number or 'steps', got {object_size!r}")
        self.beta = beta
        self.margin = margin
        self.object_size = object_size
        self.zoom_range = zoom_range[0], zoom_range[1]
        self.gap = gap
        self.canvas_size = tuple(canvas_size)
        self.max_pixels = max_pixels
        self.min_visible = min_visible

    def plan_layout(self, boxes: Array, image_size: Sequence[int]) -> packing.Layout:
        """Lay out the regions around the coarse boxes of one image.

        Args:
            boxes: ``(N, 4)`` xyxy boxes, ``(N, 5)`` rboxes or ``(N, 8)`` quads, in source pixels.
            image_size: The width and height of the image.

        Returns:
            A layout whose regions contain every box.
        """
        regions, zooms = self._compute_regions(boxes, image_size)
        sizes_wh, min_zoom = regions[:, 2:] - regions[:, :2], max(self.zoom_range[0], 1)
        zooms = packing.fit_zooms(sizes_wh, zooms, min_zoom, self.canvas_size, self.max_pixels, self.gap)
        return packing.pack_regions(regions, zooms, self.canvas_size, self.gap)

    def _compute_target_zooms(self, object_sizes: np.ndarray) -> np.ndarray:
        if isinstance(self.object_size, str):
            return packing.stepped_zooms(object_sizes).clip(*self.zoom_range)
        return (self.object_size / object_sizes.clip(min=1e-3)).clip(*self.zoom_range)

    def _compute_regions(self, boxes: Array, image_size: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        rboxes = as_rboxes(convert_to_numpy(boxes).astype(float))
        expanded = packing.expand_boxes(rboxes_to_xyxy(rboxes), image_size, self.beta, self.margin)
        regions, region_indices = packing.merge_regions(expanded)
        object_sizes = packing.mean_sizes(abs(rboxes[:, 2] * rboxes[:, 3]), region_indices)
        return regions, self._compute_target_zooms(object_sizes)
