"""The plugin's rotated IoU for mmdet's assigners."""

from __future__ import annotations

from typing import Any

from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import TASK_UTILS
from torch import Tensor

from ...ops import aligned_rotated_iou, rotated_iou


@TASK_UTILS.register_module()
class PlainRotatedOverlaps:
    """A replacement for ``mmrotate.RBboxOverlaps2D``, which on a CPU is slower than a ResNet's forward pass."""

    def __call__(self, bboxes1: Any, bboxes2: Any, mode: str = 'iou', is_aligned: bool = False) -> Tensor:
        """Compute the overlaps of two sets of rboxes.

        Args:
            bboxes1: ``(N, 5)`` rboxes. A sixth column, the score, is ignored.
            bboxes2: ``(M, 5)``, likewise.
            mode: ``'iou'``, or ``'iof'`` for the covered fraction of ``bboxes1``.
            is_aligned: Compare only the boxes with equal indices.

        Returns:
            ``(N, M)`` overlaps, or ``(N, 1)`` if ``is_aligned``.
        """
        a, b = (get_box_tensor(boxes)[:, :5] for boxes in (bboxes1, bboxes2))
        return aligned_rotated_iou(a, b, mode)[:, None] if is_aligned else rotated_iou(a, b, mode)
