"""An IoU loss for rotated boxes that needs no compiled operator."""

from __future__ import annotations

from mmdet.models.losses import weight_reduce_loss
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops import aligned_rotated_iou


@MODELS.register_module()
class PlainRotatedIoULoss(nn.Module):
    """A replacement for ``mmrotate.RotatedIoULoss`` that takes the same arguments and runs on any device.

    Args:
        mode: ``'log'`` is -log(IoU), ``'linear'`` 1 - IoU and ``'square'`` 1 - IoU².
        eps: The lower bound of the IoU in mode ``'log'``.

    Raises:
        ValueError: If ``mode`` is unknown.
    """

    def __init__(self, mode: str = 'log', eps: float = 1e-6, reduction: str = 'mean', loss_weight: float = 1.0) -> None:
        super().__init__()
        if mode not in ('log', 'linear', 'square'):
            raise ValueError(f"mode must be 'log', 'linear' or 'square', got {mode!r}")
        self.mode = mode
        self.eps = eps
        self.reduction = reduction
        self.loss_weight = loss_weight

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | Tensor | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        """Compute the loss between ``(N, 5)`` rboxes. ``weight`` is ``(N,)``, or ``(N, k)`` and averaged over k."""
        iou = aligned_rotated_iou(pred, target)
        if self.mode == 'log':
            loss = -iou.clamp(min=self.eps).log()
        else:
            loss = 1 - (iou if self.mode == 'linear' else iou.square())
        if weight is not None and weight.dim() > loss.dim():
            weight = weight.mean(-1)
        return self.loss_weight * weight_reduce_loss(loss, weight, reduction_override or self.reduction, avg_factor)
