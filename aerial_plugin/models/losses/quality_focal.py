"""The quality focal loss (Li et al., 2020) for dense soft targets."""

from __future__ import annotations

import torch.nn.functional as F
from mmdet.models.losses import weight_reduce_loss
from mmengine.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class DenseQualityFocalLoss(nn.Module):
    """Compute the values of ``mmdet.QualityFocalLoss`` without its boolean indexing, which synchronizes the device.

    Args:
        beta: The cross-entropy is weighted by the score's distance from its target, to this power.
        loss_weight: Multiplies the result.
    """

    def __init__(self, beta: float = 2.0, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.beta = beta
        self.loss_weight = loss_weight

    def forward(
        self, pred: Tensor, target: Tensor, weight: Tensor | None = None, avg_factor: float | Tensor | None = None
    ) -> Tensor:
        """Compute the loss of ``(N, C)`` logits against ``(N, C)`` targets in [0, 1]. ``weight`` is ``(N,)``."""
        focal_weight = (pred.sigmoid() - target).abs().pow(self.beta)
        loss = (F.binary_cross_entropy_with_logits(pred, target, reduction='none') * focal_weight).sum(1)
        return self.loss_weight * weight_reduce_loss(loss, weight, 'mean', avg_factor)
