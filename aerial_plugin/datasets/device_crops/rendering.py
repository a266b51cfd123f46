"""The pixel operations of the three augmentations, on ``(B, 3, H, W)`` uint8 batches.

They match the OpenCV calls of the transforms within rounding.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.packing import GREY


def warp_crops(
    pixels: Tensor, splits_xy: Tensor, matrices: Tensor, layouts: Tensor, size_wh: tuple[int, int]
) -> Tensor:
    """Fill the four tiles of each canvas by bilinear sampling.

    Args:
        pixels: ``(N, 3)`` uint8, the rows of all images, concatenated.
        splits_xy: ``(B, 2)``, the point at which the tiles meet.
        matrices: ``(B, 4, 2, 3)``, from the canvas's pixel indices to the image's, for the tiles in row-major order.
        layouts: ``(B, 4, 3)`` int64, each image's first row in ``pixels``, its width and its height.
        size_wh: The canvas's size.

    Returns:
        The ``(B, 3, H, W)`` uint8 canvases. Pixels outside an image are gray.
    """
    x, y = (torch.arange(side, device=pixels.device) for side in size_wh)
    y = y[:, None]
    is_right, is_lower = x >= splits_xy[:, 0, None, None, None], y >= splits_xy[:, 1, None, None, None]

    def select_tile(values: Tensor) -> Tensor:
        upper_left, upper_right, lower_left, lower_right = values[..., None, None, None].unbind(1)
        upper, lower = torch.where(is_right, upper_right, upper_left), torch.where(is_right, lower_right, lower_left)
        return torch.where(is_lower, lower, upper)

    source_x, source_y = (
        select_tile(row[..., 0]) * x + select_tile(row[..., 1]) * y + select_tile(row[..., 2])
        for row in matrices.unbind(2)
    )
    start, width, height = map(select_tile, layouts.unbind(2))
    left, top = source_x.floor(), source_y.floor()
    channels = torch.arange(3, device=pixels.device)[:, None, None]
    canvas = torch.zeros((), device=pixels.device)
    for row, row_weight in ((top.long(), 1 - (source_y - top)), (top.long() + 1, source_y - top)):
        for column, weight in ((left.long(), 1 - (source_x - left)), (left.long() + 1, source_x - left)):
            is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            values = pixels[torch.where(is_inside, start + row * width + column, 0), channels]
            canvas = canvas + torch.where(is_inside, values, GREY) * (row_weight * weight)
    return _round_to_uint8(canvas)


def apply_lookup_tables(images: Tensor, tables: Tensor) -> Tensor:
    """Map each image's values through its row of the ``(B, 256)`` uint8 ``tables``."""
    return tables.gather(1, images.flatten(1).long()).view(images.shape)


def filter_images(images: Tensor, kernels: Tensor, weights: Tensor) -> Tensor:
    """Blur by ``(B, 5)`` separable ``kernels``, and blend by ``(B,)`` ``weights``: 1 blurs, and below 0 sharpens."""
    height, width = images.shape[2:]
    taps = kernels[..., None, None, None].unbind(1)
    padded = F.pad(images.float(), (2, 2, 2, 2), 'reflect')
    rows: Any = sum(tap * padded[..., offset : offset + width] for offset, tap in enumerate(taps))
    blurred = sum(tap * rows[..., offset : offset + height, :] for offset, tap in enumerate(taps))
    return _round_to_uint8(images + (blurred - images) * weights[:, None, None, None])


def mix_channels(images: Tensor, matrices: Tensor) -> Tensor:
    """Multiply each pixel by its image's ``(B, 3, 3)`` matrix."""
    return _round_to_uint8((matrices[..., None, None] * images[:, None]).sum(2))


def add_noise(images: Tensor, strengths: Tensor) -> Tensor:
    """Add uniform noise whose ``(B,)`` ranges are fractions of the full range."""
    noise = torch.rand(images.shape, device=images.device) - 0.5
    return _round_to_uint8(images + noise * (255 * strengths[:, None, None, None]))


def _round_to_uint8(values: Tensor) -> Tensor:
    return (values + 0.5).clamp(0, 255).to(torch.uint8)
