"""Box voting: a candidate's box is averaged with those of the adjacent cells, whose errors partly cancel.

The voter axis is first in every shape: ``(9, N, ...)`` for N candidates, with the candidate itself at index 4.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

_CANDIDATE_INDEX = 4


def get_voter_indices(prior_indices: Tensor, sizes_hw: Sequence[Sequence[int]], anchors_per_cell: int) -> Tensor:
    """Find the priors of the same anchor in the 3x3 cells around each candidate, on its level.

    Args:
        prior_indices: ``(N,)`` candidates, as indices into one image's priors.
        sizes_hw: The size of each level in cells.
        anchors_per_cell: The number of anchors in each cell.

    Returns:
        ``(9, N)`` prior indices. At a map's border, other cells of the level replace the missing ones;
        :func:`compute_vote_weights` excludes them by distance.
    """
    # The sizes are tensors while a graph is traced.
    heights, widths = torch.stack([torch.as_tensor(side) for size in sizes_hw for side in size]).view(-1, 2).unbind(1)
    row_lengths = (widths * anchors_per_cell).to(prior_indices.device)
    counts = row_lengths * heights.to(prior_indices.device)
    ends = counts.cumsum(0)
    levels = (prior_indices >= ends[:, None]).sum(0)
    offsets = torch.arange(-1, 2, device=prior_indices.device)
    voters = prior_indices + offsets[:, None, None] * row_lengths[levels] + offsets[:, None] * anchors_per_cell
    return torch.minimum(torch.maximum(voters.flatten(0, 1), (ends - counts)[levels]), ends[levels] - 1)


def compute_vote_weights(boxes: Tensor, scores: Tensor, radius: float) -> Tensor:
    """Weight each voter by its squared score.

    Args:
        boxes: ``(9, N, 4)`` as ``(cx, cy, long side, short side)``.
        scores: ``(9, N)``, for the candidate's class.
        radius: A voter whose center is more than this many short sides from the candidate's predicts another object,
            and gets the weight 0.

    Returns:
        ``(9, N, 1)`` weights that sum to 1 for each candidate.
    """
    candidates = boxes[_CANDIDATE_INDEX]
    is_near = (boxes[..., :2] - candidates[:, :2]).square().sum(-1) <= (radius * candidates[:, 3]).square()
    weights = scores.clamp(min=1e-6).square() * is_near
    return (weights / weights.sum(0))[..., None]
