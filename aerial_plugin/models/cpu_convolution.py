"""A 3x3 convolution whose weight gradient is computed by matrix products.

On a CPU with only AVX2, oneDNN takes up to four times as long for that gradient of a large map as for the forward pass.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Below this many cells in a map, oneDNN is as fast.
_MIN_MAP_CELLS = 80 * 80
# The inner dimension of each product, at which its operands stay in the cache.
_BLOCK_ROWS = 256
_IS_AVX2_ONLY = torch.backends.cpu.get_cpu_capability() == 'AVX2'


def apply_convolution(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """Return ``conv(x)``, with the faster backward pass where that applies."""
    is_supported = (
        _IS_AVX2_ONLY
        and conv.training
        and x.is_cpu
        and (conv.kernel_size, conv.stride, conv.dilation, conv.bias) == ((3, 3), (1, 1), (1, 1), None)
        and x.shape[2] * x.shape[3] >= _MIN_MAP_CELLS
        and not torch.is_autocast_enabled('cpu')
    )
    return MatmulGradientConv.apply(x, conv.weight) if is_supported else conv(x)


class MatmulGradientConv(torch.autograd.Function):
    """``F.conv2d(x, weight, padding=1)`` for a 3x3 ``weight``."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return F.conv2d(x, weight, padding=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        return F.conv_transpose2d(gradient, weight, padding=1), _compute_weight_gradient(x, gradient)


def _compute_weight_gradient(x: Tensor, gradient: Tensor) -> Tensor:
    """With the pixels as zero-padded rows, a kernel row reads three consecutive rows at a constant offset."""
    batch_size, in_channels, height, width = x.shape
    pitch = width + 1
    pixel_count = batch_size * (height + 1) * pitch
    row_count = pixel_count + -pixel_count % (3 * _BLOCK_ROWS)

    def pad_rows(maps: Tensor, offset: int) -> Tensor:
        rows = maps.new_zeros(row_count + 2 * offset, maps.shape[1])
        pixels = rows[offset : offset + pixel_count].view(batch_size, height + 1, pitch, -1)
        pixels[:, :height, :width] = maps.permute(0, 2, 3, 1)
        return rows

    inputs, outputs = pad_rows(x, pitch + 1), pad_rows(gradient, 0).view(-1, _BLOCK_ROWS, 3, gradient.shape[1])
    kernel_rows = x.new_zeros(3, gradient.shape[1], 3 * in_channels)
    for kernel_row in range(3):
        # The windows of every third pixel do not overlap, so they form a matrix without a copy.
        for phase in range(3):
            windows = inputs[kernel_row * pitch + phase :][:row_count].view(-1, _BLOCK_ROWS, 3 * in_channels)
            kernel_rows[kernel_row] += torch.bmm(outputs[:, :, phase].mT, windows).sum(0)
    return kernel_rows.unflatten(2, (3, in_channels)).permute(1, 3, 0, 2)
