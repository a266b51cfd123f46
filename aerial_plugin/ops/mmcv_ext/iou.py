"""Rotated IoU, and the vertex sort inside mmcv's differentiable IoU."""

import torch
from torch import Tensor

from .. import kernels
from ..iou import aligned_rotated_iou, promote_to_float32, sparse_rotated_iou

# The scalar kernel tests every pair. Above this number of pairs, the pair search of ``sparse_rotated_iou`` takes over.
_MAX_SCALAR_PAIRS = 1 << 20


def box_iou_rotated(boxes1: Tensor, boxes2: Tensor, ious: Tensor, mode_flag: int, aligned: bool) -> None:
    """Compute the overlaps of rotated boxes, without gradients.

    Args:
        boxes1: ``(N, 5)`` rboxes. Further columns, such as the score that mmrotate's metric passes, are ignored.
        boxes2: ``(M, 5)`` rboxes, likewise.
        ious: The zeroed output: ``(N,)`` if ``aligned``, else ``(N * M,)`` in row-major order.
        mode_flag: 0 divides the intersection by the union, 1 by the area of ``boxes1``.
        aligned: Whether to pair the boxes row by row.

    Raises:
        ValueError: If the boxes have fewer than five columns, or if ``aligned`` and ``N != M``.
    """
    if not ious.numel():
        return
    shapes = tuple(boxes1.shape), tuple(boxes2.shape)
    if any(len(shape) != 2 or shape[1] < 5 for shape in shapes) or (aligned and shapes[0][0] != shapes[1][0]):
        raise ValueError(
            f'boxes must have shapes (N, 5) and ({"N" if aligned else "M"}, 5), got {shapes[0]} and {shapes[1]}'
        )
    if ious.is_cpu and ious.numel() <= _MAX_SCALAR_PAIRS:
        arrays = kernels.convert_to_array(boxes1), kernels.convert_to_array(boxes2)
        ious.copy_(torch.from_numpy(kernels.compute_rotated_overlaps(*arrays, bool(mode_flag), aligned)))
        return
    boxes1, boxes2, mode = boxes1.detach()[:, :5], boxes2.detach()[:, :5], ('iou', 'iof')[mode_flag]
    if aligned:
        ious.copy_(aligned_rotated_iou(boxes1, boxes2, mode))
    else:
        rows, columns, overlaps = sparse_rotated_iou(boxes1, boxes2, mode=mode)
        ious.index_copy_(0, rows * len(boxes2) + columns, overlaps.to(ious.dtype))


def diff_iou_rotated_sort_vertices_forward(vertices: Tensor, mask: Tensor, num_valid: Tensor) -> Tensor:
    """Order the vertices of convex intersection polygons by angle.

    Args:
        vertices: ``(B, N, 24, 2)`` candidate vertices, relative to the mean of the valid ones.
        mask: ``(B, N, 24)``, true for the valid candidates.
        num_valid: ``(B, N)`` sums of ``mask``.

    Returns:
        ``(B, N, 25)`` indices of closed polygons. The padding repeats the first index, which adds no area. The CUDA
        kernel returns 9 indices; mmcv's area formula accepts any number, so duplicate vertices need no removal.
    """
    x, y = promote_to_float32(vertices).unbind(-1)
    order = torch.atan2(y, x).masked_fill_(~mask, torch.inf).argsort(-1)
    first = order[..., :1]
    is_valid = torch.arange(order.shape[-1], device=order.device) < num_valid[..., None]
    return torch.cat([order.where(is_valid, first), first], -1)
