"""Sigmoid focal loss. mmdet calls it only for CUDA tensors.

With ``z`` the logit of the target class and the negated logit of any other, and ``p = sigmoid(z)``, the loss is
``-alpha_t * (1 - p) ** gamma * log(p)``.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..iou import promote_to_float32


def sigmoid_focal_loss_forward(
    logits: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    """Compute the loss of each logit.

    Args:
        logits: ``(N, C)``.
        target: ``(N,)`` class indices, with ``C`` for background.
        weight: ``(C,)`` factors for the rows of each target class, or empty. Background rows have factor 1.
        output: The ``(N, C)`` output.
        gamma: The focusing exponent.
        alpha: The factor of the target class. Other classes have ``1 - alpha``.
    """
    signed_logits, factors, _ = _compute_terms(logits, target, weight, gamma, alpha)
    output.copy_(-factors * F.logsigmoid(signed_logits))


def sigmoid_focal_loss_backward(
    logits: Tensor, target: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    """Compute the derivative of each loss with respect to its logit.

    Args:
        logits: ``(N, C)``.
        target: ``(N,)`` class indices, with ``C`` for background.
        weight: ``(C,)`` factors for the rows of each target class, or empty.
        grad_input: The ``(N, C)`` output.
        gamma: The focusing exponent.
        alpha: The factor of the target class.
    """
    signed_logits, factors, is_target = _compute_terms(logits, target, weight, gamma, alpha)
    # The closed form stays finite for gamma < 1, where autograd multiplies infinity by zero.
    slopes = gamma * signed_logits.sigmoid() * F.logsigmoid(signed_logits) - (-signed_logits).sigmoid()
    grad_input.copy_(factors * slopes.where(is_target, -slopes))


def _compute_terms(
    logits: Tensor, target: Tensor, weight: Tensor, gamma: float, alpha: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return ``z``, the factor of ``-log(p)`` and the one-hot mask of ``target``, each ``(N, C)``."""
    logits = promote_to_float32(logits)
    is_target = target[:, None] == torch.arange(logits.shape[1], device=logits.device)
    signed_logits = logits.where(is_target, -logits)
    factors = (-signed_logits).sigmoid() ** gamma
    factors = torch.where(is_target, alpha * factors, (1 - alpha) * factors)
    if weight.numel():
        factors *= F.pad(weight, (0, 1), value=1.0)[target, None]
    return signed_logits, factors, is_target
