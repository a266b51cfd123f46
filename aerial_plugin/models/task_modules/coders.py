"""Conversions between boxes and the head's regression and classification outputs."""

from __future__ import annotations

import math

import torch
import torch.nn.functional as F
from mmengine.registry import TASK_UTILS
from torch import Tensor

# The limit of |log(side / anchor side)|, which keeps both exp and log finite.
_MAX_LOG_SCALE = 8.0


@TASK_UTILS.register_module()
class AngleBinCoder:
    """Encode the long side's angle, modulo 180°, as a class among circular bins centered on k * 180° / n.

    Args:
        num_bins: n.
        window: 0 gives hard bins: the target and the decoded angle are the nearest bin. Otherwise the
            target is split between the two nearest bins, and the angle is the mean of the most probable
            bin and ``window`` bins on each side. A mean over all bins would fail on near-square boxes,
            whose two peaks, 90° apart, cancel.

    Raises:
        ValueError: Unless ``0 <= 2 * window < num_bins``.
    """

    def __init__(self, num_bins: int = 12, window: int = 2) -> None:
        if not 0 <= 2 * window < num_bins:
            raise ValueError(f'expected 0 <= 2 * window < num_bins, got window={window} and num_bins={num_bins}')
        self.num_bins = num_bins
        self.window = window
        self.bin_width = math.pi / num_bins

    def encode(self, angles: Tensor) -> Tensor:
        """Convert ``(...)`` radians to ``(..., n)`` probabilities."""
        position = angles / self.bin_width
        if not self.window:
            return F.one_hot(position.round().long() % self.num_bins, self.num_bins).to(angles.dtype)
        half_period = self.num_bins / 2
        bins = torch.arange(self.num_bins, device=angles.device)
        distance = ((position[..., None] - bins + half_period) % self.num_bins - half_period).abs()
        return (1 - distance).clamp(min=0)

    def decode(self, logits: Tensor) -> Tensor:
        """Convert ``(..., n)`` logits to ``(...)`` radians, not wrapped to any range."""
        # With the bins first, the softmax runs along whole rows, several times as fast.
        peak_bins = logits.max(-1).indices
        offsets = torch.arange(-self.window, self.window + 1, device=logits.device)
        window_bins = peak_bins + offsets.view(-1, *[1] * peak_bins.dim())
        weights = logits.movedim(peak_bins.dim(), 0).gather(0, window_bins % self.num_bins).softmax(0)
        return (weights * window_bins).sum(0) * self.bin_width


@TASK_UTILS.register_module()
class CellBoxCoder:
    """Encode a box as ``(dx, dy, log long, log short)``, relative to a prior.

    Offsets are in strides from the cell's center, and sides in multiples of the anchor's.

    Args:
        within_cell: Keep the center inside the cell with a sigmoid, as the paper's Eq. 8 does.
    """

    def __init__(self, within_cell: bool = False) -> None:
        self.within_cell = within_cell

    def encode(self, priors: Tensor, boxes: Tensor) -> Tensor:
        """Convert ``(..., 4)`` boxes (center, long side, short side) to the targets of :meth:`activate`."""
        offsets = (boxes[..., :2] - priors[..., :2]) / priors[..., 4:]
        scales = (boxes[..., 2:4] / priors[..., 2:4]).log().clamp(-_MAX_LOG_SCALE, _MAX_LOG_SCALE)
        return torch.cat([offsets, scales], -1)

    def activate(self, outputs: Tensor) -> Tensor:
        """Convert the head's ``(..., 4)`` raw outputs to deltas."""
        if not self.within_cell:
            return outputs
        return torch.cat([outputs[..., :2].sigmoid() - 0.5, outputs[..., 2:]], -1)

    def decode(self, priors: Tensor, deltas: Tensor) -> Tensor:
        """Convert ``(..., 5)`` priors and ``(..., 4)`` deltas to boxes: the inverse of :meth:`encode`."""
        sizes_wh = deltas[..., 2:].clamp(-_MAX_LOG_SCALE, _MAX_LOG_SCALE).exp() * priors[..., 2:4]
        return torch.cat([self.decode_centers(priors, deltas), sizes_wh], -1)

    def decode_centers(self, priors: Tensor, deltas: Tensor) -> Tensor:
        """Return the ``(..., 2)`` centers, the first two columns of :meth:`decode`."""
        return torch.addcmul(priors[..., :2], deltas[..., :2], priors[..., 4:])
