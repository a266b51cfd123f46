"""mmdet's GFL head with the multi-proxy classifier as its last classification layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mmdet.models import GFLHead
from mmengine.registry import MODELS
from torch import Tensor

from .multi_proxy import DEFAULT_BOIW, DEFAULT_PROXIES, CachingProxyClassifier


@MODELS.register_module()
class MPHead(GFLHead):
    """``GFLHead`` with proxies. It takes that head's arguments, and those of :class:`.MultiProxyClassifier`."""

    def __init__(
        self,
        *args: Any,
        num_proxies: int | Sequence[int] = DEFAULT_PROXIES,
        gamma: float = 10.0,
        loss_boiw: dict | None = DEFAULT_BOIW,
        warmup_iters: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.gfl_cls = CachingProxyClassifier(
            self.num_classes, self.feat_channels, num_proxies, gamma, loss_boiw, warmup_iters
        )

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor], ...]:
        """Return the class logits and the box distributions of each level."""
        self.gfl_cls.cached_inputs.clear()
        return super().forward(x)

    def get_targets(self, *args: Any, **kwargs: Any) -> tuple:
        """Return ``GFLHead``'s targets, and record their labels for :meth:`loss_by_feat`."""
        targets = super().get_targets(*args, **kwargs)
        self._level_labels = targets[1]
        return targets

    def loss_by_feat(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Return ``GFLHead``'s losses and those of ``loss_boiw``."""
        losses = super().loss_by_feat(*args, **kwargs)
        return {**losses, **self.gfl_cls.compute_cached_loss(self._level_labels)}
