"""Entropy-regularized optimal transport, for many groups at once."""

from __future__ import annotations

import torch
from torch import Tensor

from .shapes import check_shape

# Steps between convergence checks, each of which synchronizes the device.
_CHECK_INTERVAL = 5
_MIN_MASS = 1e-30


@torch.no_grad()
def solve_sinkhorn(
    costs: Tensor,
    groups: Tensor,
    marginals: Tensor,
    epsilon: float = 0.1,
    max_steps: int = 100,
    tolerance: float = 1e-3,
) -> Tensor:
    """Transport the rows of each group, which have equal masses that sum to 1, to the group's K columns.

    Args:
        costs: ``(N, K)``.
        groups: ``(N,)`` group indices below G.
        marginals: ``(G, K)`` target mass of each column. A group with fewer columns pads it with 0.
        epsilon: The entropy regularization.
        max_steps: The maximum number of iterations.
        tolerance: Stop once every column's mass is within this of its target. The rows' masses are always exact.

    Returns:
        The ``(N, K)`` float32 transport plan.

    Raises:
        ValueError: If the shapes do not match.
    """
    check_shape('costs', costs, (len(groups), marginals.shape[-1]))
    with torch.autocast(costs.device.type, enabled=False):
        # Columns come first, so that the softmax vectorizes over N.
        logits, targets = (costs.float() / -epsilon).t().contiguous(), marginals.float().t()
        one_hot = (groups[:, None] == torch.arange(len(marginals), device=groups.device)).float()
        row_masses = one_hot / one_hot.sum(0).clamp(min=1)  # (N, G)
        group_to_rows, is_present = one_hot.t(), one_hot.any(0)
        log_targets = targets.clamp(min=_MIN_MASS).log()
        logits = logits.masked_fill(targets[:, groups] <= 0, -torch.inf).addmm_(log_targets, group_to_rows)
        for step in range(1, max_steps + 1):
            fractions = logits.softmax(0)
            column_masses = fractions @ row_masses
            if step % _CHECK_INTERVAL == 0 and ((column_masses - targets).abs() * is_present).max() < tolerance:
                break
            logits.addmm_(log_targets - column_masses.clamp_(min=_MIN_MASS).log_(), group_to_rows)
        return fractions.t() * row_masses.sum(1, keepdim=True)
