"""Bilinear weights between the cells of feature maps and the 3x3 patch that is centered on each tracklet.

Shapes: K tracklets, L levels. A cell's index is ``y * width + x``. Positions outside a map use its border cells.
"""

from __future__ import annotations

import math

import numba
import numpy as np


@numba.njit(cache=True)
def compute_patch_cells(tracklets: np.ndarray, levels: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the square window of cells around each tracklet on each level.

    Args:
        tracklets: ``(K,)`` records.
        levels: ``(L, 3)``: each level's stride, and its width and height in cells.
        side: The window's side in cells: 4 to read a patch, 2 to write it.

    Returns:
        The ``(L, K * side²)`` cell indices, and the ``(L, K, side², 9)`` weights between cells and patch positions.
    """
    indices = np.empty((len(levels), len(tracklets), side * side), np.int64)
    weights = np.empty((len(levels), len(tracklets), side * side, 9), np.float32)
    for level in range(len(levels)):
        stride, width, height = levels[level, 0], levels[level, 1], levels[level, 2]
        for index, tracklet in enumerate(tracklets):
            x, y = tracklet.x / stride - 0.5, tracklet.y / stride - 0.5
            for cell in range(side * side):
                column, dx = _locate_cell(x, cell % side, side, width)
                row, dy = _locate_cell(y, cell // side, side, height)
                indices[level, index, cell] = row * width + column
                for tap in range(9):
                    weight_x, weight_y = 1 - abs(dx + 1 - tap % 3), 1 - abs(dy + 1 - tap // 3)
                    weights[level, index, cell, tap] = max(weight_x, 0) * max(weight_y, 0)
    return indices.reshape(len(levels), len(tracklets) * side * side), weights


@numba.njit(cache=True)
def _locate_cell(center: float, index: int, side: int, extent: int) -> tuple[int, float]:
    """Return the coordinate of the window's cell ``index`` along one axis, and its offset from ``center``."""
    cell = math.floor(center) + index + 1 - side // 2
    clamped = min(max(cell, 0), extent - 1)
    return clamped, cell - center if side > 2 else min(max(clamped - center, -1.0), 1.0)
