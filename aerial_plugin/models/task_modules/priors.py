"""The positions and anchors at which a dense head predicts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

# For each level, the (long, short) sides of its anchors in pixels.
AnchorSizes = tuple[tuple[tuple[float, float], ...], ...]


class PriorGrid(NamedTuple):
    """One image's P priors on L levels with A anchors per cell, ordered by level, row, column and anchor."""

    priors: Tensor  # (P, 5): the cell's center x and y, the anchor's long and short side, the stride
    anchors: Tensor  # (L, A, 2)
    strides: Tensor  # (L,)
    sizes_wh: Tensor  # (L, 2), in cells
    level_starts: Tensor  # (L,): the index of each level's first prior

    def locate_cells(self, points: Tensor) -> Tensor:
        """Return the ``(N, L, 2)`` column and row of the cells that contain, or are nearest to, ``(N, 2)`` points."""
        cells = (points[:, None] / self.strides[:, None]).floor().long()
        return torch.minimum(cells.clamp(min=0), self.sizes_wh - 1)

    def get_prior_indices(self, cells: Tensor) -> Tensor:
        """Return the ``(..., L)`` prior index of the first anchor of ``(..., L, 2)`` cells."""
        return self.level_starts + (cells[..., 1] * self.sizes_wh[:, 0] + cells[..., 0]) * self.anchors.shape[1]


def build_level_priors(size_hw: Sequence[int], stride: int, anchors: Sequence[Sequence[float]]) -> Tensor:
    """Return the ``(H * W * A, 5)`` priors of one level. ``anchors`` are A (long, short) sides in pixels."""
    rows, columns = (torch.arange(num_cells).float() for num_cells in size_hw)
    first_cell = torch.tensor([[stride / 2, stride / 2, *anchor, stride] for anchor in anchors])
    step_x, step_y = torch.tensor([stride, 0.0, 0, 0, 0]), torch.tensor([0.0, stride, 0, 0, 0])
    return (first_cell + columns.view(-1, 1, 1) * step_x + rows.view(-1, 1, 1, 1) * step_y).view(-1, 5)


@lru_cache(maxsize=4)
def build_prior_grid(
    sizes_hw: tuple[tuple[int, int], ...], strides: tuple[int, ...], anchors: AnchorSizes, device: torch.device
) -> PriorGrid:
    """Return the grid for feature maps of ``sizes_hw`` cells. It is cached, so callers must not modify it."""
    # A grid that was cached during inference may be reused in training.
    with torch.inference_mode(False):
        anchor_sizes = torch.tensor(anchors, dtype=torch.float32)
        levels = list(map(build_level_priors, sizes_hw, strides, anchors))
        counts = torch.tensor([len(level) for level in levels])
        fields = torch.cat(levels), anchor_sizes, torch.tensor(strides), torch.tensor(sizes_hw).flip(1)
        return PriorGrid(*(field.to(device) for field in (*fields, counts.cumsum(0) - counts)))
