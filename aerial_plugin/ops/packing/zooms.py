"""Scale equalization: the factor by which each region is enlarged."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..shapes import check_shape

_BISECTION_STEPS = 20


def stepped_zooms(object_sizes: np.ndarray) -> np.ndarray:
    """Return the zooms of the UFPMP-Det authors' code: 4 for ``object_sizes`` under 32 px, 2 under 96 px, else 1."""
    return np.where(object_sizes < 32, 4.0, np.where(object_sizes < 96, 2.0, 1.0))


def fit_zooms(
    sizes_wh: np.ndarray, zooms: np.ndarray, min_zoom: float, canvas_size: Sequence[int], max_pixels: float, gap: int
) -> np.ndarray:
    """Reduce each zoom until its region fits on a canvas, then all by one factor until they fit in ``max_pixels``.

    Args:
        sizes_wh: ``(N, 2)`` region sizes in source pixels.
        zooms: ``(N,)`` requested zooms.
        min_zoom: No zoom is reduced below this, even if a limit is then exceeded.
        canvas_size: The maximum width and height of a canvas.
        max_pixels: The limit on the total area of the zoomed regions, including their gaps.
        gap: Canvas pixels between regions.

    Returns:
        ``(N,)`` zooms.

    Raises:
        ValueError: If the shapes do not match.
    """
    check_shape('sizes_wh', sizes_wh, (*zooms.shape, 2))
    lower_bounds = np.maximum(np.minimum(zooms, min_zoom), 1 / sizes_wh.min(1))
    zooms = np.minimum(zooms, ((np.asarray(canvas_size) - gap) / sizes_wh).min(1))

    def scale_zooms(factor: float) -> np.ndarray:
        return np.maximum(zooms * factor, lower_bounds)

    def is_within_budget(factor: float) -> bool:
        return bool((np.rint(sizes_wh * scale_zooms(factor)[:, None]) + gap).prod(1).sum() <= max_pixels)

    low, high = 0.0, 1.0
    if is_within_budget(high):
        return scale_zooms(high)
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        low, high = (middle, high) if is_within_budget(middle) else (low, middle)
    return scale_zooms(low)
