"""RoIAlign with average pooling, for axis-aligned and rotated regions.

Features are ``(B, C, H, W)`` and pooled outputs ``(K, C, bins_y, bins_x)``. Rotated RoIAlign is a sparse matrix from
pixels to bins that all channels share. ``embedding_bag`` applies it, or its transpose, without storing the samples.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..iou import promote_to_float32
from ..pairs import expand_runs
from .errors import build_unimplemented_error

# mmcv's code for pool_mode='avg'.
_AVERAGE = 1


def roi_align_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Pool axis-aligned regions.

    Args:
        features: ``(B, C, H, W)``.
        rois: ``(K, 5)`` as ``(image_index, x1, y1, x2, y2)``.
        output: The ``(K, C, aligned_height, aligned_width)`` output.
        argmax_y: Unused by average pooling.
        argmax_x: Unused by average pooling.
        aligned_height: The number of bins along y.
        aligned_width: The number of bins along x.
        spatial_scale: Feature pixels per unit of ``rois``.
        sampling_ratio: Samples per bin along each axis, or 0 for the bin size rounded up.
        pool_mode: 1 for average pooling.
        aligned: Whether pixel centers are at half-integer coordinates.

    Raises:
        NotImplementedError: If ``pool_mode`` selects max pooling.
    """
    if pool_mode != _AVERAGE:
        raise build_unimplemented_error("roi_align_forward with pool_mode='max'")
    features = promote_to_float32(features)
    output.copy_(
        torch.ops.torchvision.roi_align(
            features, rois.to(features.dtype), spatial_scale, aligned_height, aligned_width, sampling_ratio, aligned
        )
    )


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    """Compute the gradient of :func:`roi_align_forward`, which describes the other arguments.

    Args:
        grad_output: The gradient of the pooled output.
        grad_input: The ``(B, C, H, W)`` output, for the gradient of the features.
    """
    grad_output = promote_to_float32(grad_output)
    bins, rois = (aligned_height, aligned_width), rois.to(grad_output.dtype)
    # torchvision's public function would need a second forward pass to reach this kernel.
    grad_input.copy_(
        torch.ops.torchvision._roi_align_backward(
            grad_output, rois, spatial_scale, *bins, *grad_input.shape, sampling_ratio, aligned
        )
    )


def roi_align_rotated_forward(
    features: Tensor,
    rois: Tensor,
    output: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> None:
    """Pool rotated regions.

    Args:
        features: ``(B, C, H, W)``.
        rois: ``(K, 6)`` as ``(image_index, cx, cy, w, h, radians)``.
        output: The ``(K, C, pooled_height, pooled_width)`` output.
        pooled_height: The number of bins along ``h``.
        pooled_width: The number of bins along ``w``.
        spatial_scale: Feature pixels per unit of ``rois``.
        sampling_ratio: Samples per bin along each axis, or 0 for the bin size rounded up.
        aligned: Whether pixel centers are at half-integer coordinates. If not, sides are at least one pixel.
        clockwise: Whether a positive angle is clockwise on screen.
    """
    if not output.numel():
        return
    bins = pooled_height, pooled_width
    matrix = _build_pooling_matrix(rois, features, bins, spatial_scale, sampling_ratio, aligned, clockwise)
    # Transposing only the sampled pixels keeps the time independent of the feature map's size.
    pixel_indices, row_indices = matrix.pixel_indices.unique(return_inverse=True)
    pixel_rows = promote_to_float32(features[_unravel_pixels(pixel_indices, features)])
    bin_rows = _sum_rows(pixel_rows, row_indices, matrix.weights, matrix.entries_per_bin)
    output.copy_(bin_rows.unflatten(0, (len(rois), *bins)).permute(0, 3, 1, 2))


def roi_align_rotated_backward(
    grad_output: Tensor,
    rois: Tensor,
    grad_input: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> None:
    """Compute the gradient of :func:`roi_align_rotated_forward`, which describes the other arguments.

    Args:
        grad_output: The gradient of the pooled output.
        grad_input: The zeroed ``(B, C, H, W)`` output, for the gradient of the features.
    """
    if not grad_output.numel():
        return
    bins = pooled_height, pooled_width
    matrix = _build_pooling_matrix(rois, grad_input, bins, spatial_scale, sampling_ratio, aligned, clockwise)
    sorted_indices, order = matrix.pixel_indices.sort(stable=True)
    pixel_indices, entries_per_pixel = sorted_indices.unique_consecutive(return_counts=True)
    bin_indices = torch.repeat_interleave(matrix.entries_per_bin, output_size=len(order))
    bin_rows = promote_to_float32(grad_output).permute(0, 2, 3, 1).flatten(0, 2)
    pixel_rows = _sum_rows(bin_rows, bin_indices[order], matrix.weights[order], entries_per_pixel)
    grad_input[_unravel_pixels(pixel_indices, grad_input)] = pixel_rows.to(grad_input.dtype)


class _PoolingMatrix(NamedTuple):
    """A sparse matrix with a row per bin and a column per pixel. Entries are ordered by row."""

    pixel_indices: Tensor  # into the flattened (B, H, W)
    weights: Tensor
    entries_per_bin: Tensor


def _build_pooling_matrix(
    rois: Tensor,
    features: Tensor,
    bins: tuple[int, int],
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> _PoolingMatrix:
    """Return the bilinear weights of the four pixels around each sample of each bin."""
    (bins_y, bins_x), (height, width) = bins, features.shape[2:]
    rois = promote_to_float32(rois)
    center_x, center_y = (rois[:, 1:3] * spatial_scale - 0.5 * aligned).unbind(1)
    roi_w, roi_h = (rois[:, 3:5] * spatial_scale).clamp(min=0 if aligned else 1).unbind(1)
    angle = rois[:, 5] if clockwise else -rois[:, 5]
    grid_size = torch.stack([roi_w / bins_x, roi_h / bins_y]).nan_to_num(0, 0, 0).ceil().long()
    grid_x, grid_y = grid_size.fill_(sampling_ratio) if sampling_ratio > 0 else grid_size
    grid_area = grid_x * grid_y

    # One element per sample from here on, ordered by RoI, bin, row and column.
    roi_indices, sample_indices = expand_runs(torch.zeros_like(grid_area), grid_area * (bins_y * bins_x))
    samples_per_bin = grid_area.repeat_interleave(bins_y * bins_x)
    columns = rois[:, 0], center_x, center_y, roi_w, roi_h, angle.cos(), angle.sin(), grid_x, grid_y
    image, center_x, center_y, roi_w, roi_h, cos, sin, grid_x, grid_y = (
        column.index_select(0, roi_indices) for column in columns
    )
    grid_area = grid_x * grid_y
    bin_indices, grid_indices = sample_indices // grid_area, sample_indices % grid_area
    along = roi_w * ((bin_indices % bins_x + (grid_indices % grid_x + 0.5).to(rois.dtype) / grid_x) / bins_x - 0.5)
    across = roi_h * ((bin_indices // bins_x + (grid_indices // grid_x + 0.5).to(rois.dtype) / grid_y) / bins_y - 0.5)
    x_indices, x_weights = _interpolate_axis(center_x + along * cos - across * sin, width)
    y_indices, y_weights = _interpolate_axis(center_y + along * sin + across * cos, height)

    pixel_indices = ((image.long() * height + y_indices) * width)[:, None] + x_indices
    weights = (y_weights / grid_area)[:, None] * x_weights
    return _PoolingMatrix(
        pixel_indices.permute(2, 0, 1).flatten(), weights.permute(2, 0, 1).flatten(), 4 * samples_per_bin
    )


def _interpolate_axis(positions: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the ``(2, N)`` neighbor indices and weights. Positions outside ``[-1, size]`` have zero weights."""
    is_inside = (positions >= -1) & (positions <= size)
    positions = positions.nan_to_num().clamp(0, size - 1)
    lower, fraction = positions.long(), positions.frac()
    return torch.stack([lower, (lower + 1).clamp(max=size - 1)]), torch.stack([1 - fraction, fraction]) * is_inside


def _unravel_pixels(pixel_indices: Tensor, features: Tensor) -> tuple[Tensor, slice, Tensor, Tensor]:
    """Convert ``(N,)`` flat ``pixel_indices`` to the index that selects ``(N, C)`` from ``features``."""
    height, width = features.shape[2:]
    return pixel_indices // (height * width), slice(None), pixel_indices // width % height, pixel_indices % width


def _sum_rows(rows: Tensor, indices: Tensor, weights: Tensor, run_lengths: Tensor) -> Tensor:
    """Sum ``rows[indices] * weights`` over consecutive runs of ``run_lengths`` entries."""
    offsets = run_lengths.cumsum(0) - run_lengths
    return F.embedding_bag(indices, rows.contiguous(), offsets, mode='sum', per_sample_weights=weights.to(rows.dtype))
