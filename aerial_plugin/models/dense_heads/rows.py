"""Access to a dense head's maps as rows, one for each of the P priors of B images. A is the anchors per cell."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def flatten_maps(maps: Sequence[Tensor], channels: int) -> Tensor:
    """Convert ``(B, A * channels, H, W)`` maps to ``(B * P, channels)`` rows."""
    levels = [level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, channels) for level in maps]
    return torch.cat(levels, 1).flatten(0, 1)


def gather_rows(maps: Sequence[Tensor], channels: int, image_indices: Tensor, prior_indices: Tensor) -> Tensor:
    """Index the rows of :func:`flatten_maps` without concatenating the maps. The indices broadcast."""
    gathered = None
    for level in maps:
        num_priors = level[0].numel() // channels
        table = level.permute(0, 2, 3, 1).reshape(-1, channels)
        rows = F.embedding(prior_indices.clamp(0, num_priors - 1).add_(image_indices, alpha=num_priors), table)
        gathered = rows if gathered is None else torch.where(prior_indices[..., None] >= 0, rows, gathered)
        prior_indices = prior_indices - num_priors
    assert gathered is not None
    return gathered
