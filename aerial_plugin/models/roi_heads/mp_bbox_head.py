"""mmdet's RoI box head with the multi-proxy classifier as its last classification layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mmdet.models import Shared2FCBBoxHead
from mmengine.registry import MODELS
from torch import Tensor

from ..dense_heads.multi_proxy import DEFAULT_BOIW, DEFAULT_PROXIES, CachingProxyClassifier


@MODELS.register_module()
class MPBBoxHead(Shared2FCBBoxHead):
    """``Shared2FCBBoxHead`` with proxies, for Faster R-CNN and Oriented R-CNN.

    It takes that head's arguments, and those of :class:`.MultiProxyClassifier`. The background has ``max(num_proxies)``
    proxies and no vocabulary.
    """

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
        num_classes = self.num_classes
        num_logits = self.loss_cls.get_cls_channels(num_classes) if self.custom_cls_channels else num_classes + 1
        self.fc_cls = CachingProxyClassifier(
            num_classes, self.cls_last_dim, num_proxies, gamma, loss_boiw, warmup_iters, num_logits - num_classes
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class logits and the box deltas of ``(N, C, H, W)`` RoI features."""
        self.fc_cls.cached_inputs.clear()
        return super().forward(x)

    def loss(
        self, cls_score: Tensor, bbox_pred: Tensor, rois: Tensor, labels: Tensor, *args: Any, **kwargs: Any
    ) -> dict:
        """Return ``Shared2FCBBoxHead``'s losses and those of ``loss_boiw``."""
        losses = super().loss(cls_score, bbox_pred, rois, labels, *args, **kwargs)
        return {**losses, **self.fc_cls.compute_cached_loss([labels])}
