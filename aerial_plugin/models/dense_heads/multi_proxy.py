"""The multi-proxy classifier of UFPMP-Det, for any head.

Shapes: C classes, K the maximum number of proxies per class, D channels.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..losses.boiw import MIN_NORM

_INITIAL_SCORE = 0.01
INITIAL_LOGIT = -math.log(1 / _INITIAL_SCORE - 1)
# Exceeds the rounding error of a cosine in half precision.
_COSINE_TOLERANCE = 0.01
DEFAULT_PROXIES = 3
DEFAULT_BOIW = dict(type='BoIWLoss')


class MultiProxyClassifier(nn.Module):
    """Compute each class's logit as ``γ Σ softmax(γ s) s`` over the cosines ``s`` with its proxies, plus a bias.

    Args:
        num_classes: C.
        channels: D.
        num_proxies: One number for all classes, or one for each. ``aerial fit-proxies`` estimates them.
        gamma: γ.
        loss_boiw: The config of a :class:`.BoIWLoss`, or ``None`` to disable both of its losses.
        warmup_iters: If given, overrides ``loss_boiw.warmup_iters``.
        background: The number of background logits after the class logits, for a head that uses a softmax.

    Raises:
        ValueError: If ``num_proxies`` is neither a positive integer nor a list of C of them.
    """

    proxy_indices: Tensor  # (C * K,): rows of ``proxies``. A class with fewer than K repeats its last
    padding_mask: Tensor  # (C, K, 1): -inf for those repeats, else 0

    def __init__(
        self,
        num_classes: int,
        channels: int,
        num_proxies: int | Sequence[int] = DEFAULT_PROXIES,
        gamma: float = 10.0,
        loss_boiw: dict | None = DEFAULT_BOIW,
        warmup_iters: int | None = None,
        background: int = 0,
    ) -> None:
        super().__init__()
        counts = list(num_proxies) if isinstance(num_proxies, (list, tuple)) else [num_proxies] * num_classes
        if len(counts) != num_classes or not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError(
                f'num_proxies must be a positive integer, or one for each of the {num_classes} classes, '
                f'got {num_proxies!r}'
            )
        self.num_proxies: list[int] = counts  # type: ignore[assignment]
        self.gamma = gamma
        overrides = {} if warmup_iters is None else dict(warmup_iters=warmup_iters)
        self.loss_boiw = loss_boiw and MODELS.build(
            {**DEFAULT_BOIW, **loss_boiw, **overrides, 'num_proxies': counts, 'channels': channels}
        )
        max_proxies = max(self.num_proxies)
        sizes, ranks = torch.tensor(counts + [max_proxies] * background)[:, None], torch.arange(max_proxies)
        proxy_indices = sizes.cumsum(0) - sizes + ranks.minimum(sizes - 1)
        self.register_buffer('proxy_indices', proxy_indices.flatten(), persistent=False)
        self.register_buffer('padding_mask', (ranks < sizes).float().log()[..., None], persistent=False)
        # Untrained features lie near the all-ones direction. With proxies orthogonal to it, the bias sets the scores.
        proxies = torch.randn(int(sizes.sum()), channels)
        self.proxies = nn.Parameter(F.normalize(proxies - proxies.mean(1, keepdim=True), dim=1))
        self.priors = nn.Parameter(torch.tensor([INITIAL_LOGIT] * num_classes + [0.0] * background))  # the bias

    def forward(self, features: Tensor) -> Tensor:
        """Return float32 logits: ``(N, C)`` for ``(N, D)`` features, ``(B, C, H, W)`` for a ``(B, D, H, W)`` map."""
        if features.dim() == 2:
            return self._compute_logits(features.t()).t()
        return self._compute_logits(features.flatten(2)).unflatten(2, features.shape[2:])

    def loss(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Compute the losses of ``loss_boiw``. In distributed training, every rank must call it.

        Args:
            features: ``(N, D)`` features of the batch's positives.
            labels: ``(N,)`` class indices.

        Returns:
            The enabled ones of ``loss_ot`` and ``loss_cl``.
        """
        if not self.loss_boiw:
            return {}
        with torch.autocast(features.device.type, enabled=False):
            return self.loss_boiw(features, self.compute_class_cosines(features.float(), labels), labels)

    def find_candidate_rows(self, features: Tensor, score_thr: float) -> Tensor:
        """Return the indices of the ``(N, D)`` features whose score may exceed ``score_thr``.

        The cosine with the nearest proxy gives an upper bound on the logits, and is faster to compute.
        """
        min_logit = self.priors.new_tensor(score_thr).clamp(0, 1).logit()
        min_cosine = (min_logit - self.priors.max()) / self.gamma - _COSINE_TOLERANCE
        max_products = (F.normalize(self.proxies, dim=1) @ features.t()).amax(0)
        return (max_products >= min_cosine * features.norm(dim=1).clamp(min=MIN_NORM)).nonzero()[:, 0]

    def compute_class_cosines(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the ``(N, K)`` cosines of ``(N, D)`` features with the proxies of their ``(N,)`` classes."""
        cosines = self._compute_scaled_cosines(features.t()) / self.gamma
        return cosines[labels, :, torch.arange(len(labels), device=labels.device)]

    def _compute_scaled_cosines(self, features: Tensor) -> Tensor:
        """Map ``(..., D, N)`` features to γ times ``(..., C, K, N)`` cosines. With N last, later steps vectorize."""
        proxies = F.normalize(self.proxies, dim=1).index_select(0, self.proxy_indices)
        norms = torch.linalg.vector_norm(features, dim=-2, keepdim=True, dtype=torch.float32)
        scaled = (proxies @ features) * (self.gamma / norms.clamp(min=MIN_NORM))
        return scaled.unflatten(-2, self.padding_mask.shape[:2])

    def _compute_logits(self, features: Tensor) -> Tensor:
        scaled = self._compute_scaled_cosines(features)
        return ((scaled + self.padding_mask).softmax(-2) * scaled).sum(-2) + self.priors[:, None]


class CachingProxyClassifier(MultiProxyClassifier):
    """A classifier that caches its inputs in training, since a stock head passes only the logits to its loss."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.cached_inputs: list[Tensor] = []

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            self.cached_inputs.append(features)
        return super().forward(features)

    def compute_cached_loss(self, labels: Sequence[Tensor]) -> dict[str, Tensor]:
        """Compute :meth:`loss` on the cached inputs, and clear the cache.

        Args:
            labels: For each cached input, the class index at each position. The background's index is C.
        """
        inputs, self.cached_inputs = self.cached_inputs, []
        if not inputs:
            return {}
        positive_features, positive_labels = [], []
        for features, input_labels in zip(inputs, labels):
            features = features.movedim(1, -1)
            input_labels = input_labels.view(features.shape[:-1])
            indices = ((input_labels >= 0) & (input_labels < len(self.num_proxies))).nonzero(as_tuple=True)
            positive_features.append(features[indices])
            positive_labels.append(input_labels[indices])
        return self.loss(torch.cat(positive_features), torch.cat(positive_labels))
