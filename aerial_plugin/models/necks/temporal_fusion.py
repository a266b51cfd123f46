"""Fusion of a frame's features with those of adjacent frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops.similarity import CUT_SIMILARITY, Thumbnail, compute_bhattacharyya
from ...utils.errors import InputError
from .base_fusion import BaseFusion, FrameFeatures
from .gated_memory import GatedMemoryFusion
from .linear_iteration import LinearIteration


@MODELS.register_module()
class TemporalFusionNeck(BaseModule):
    """A stateless fusion step after any neck. The caller, such as ``TemporalDetector``, holds each stream's state.

    A stock detector passes no state to its ``neck``, so building one with this module there raises ``InputError``.

    Args:
        in_channels: Channels of the levels to fuse, finest first. Further levels pass unchanged.
        strides: Their strides. The paper's mode ignores both settings, and fuses all levels.
        mode: ``'learned'`` is :class:`.GatedMemoryFusion`, and ``'paper'`` is :class:`.LinearIteration`.
        min_similarity: Frames whose histograms' Bhattacharyya coefficient is below this are not fused.
        **settings: The arguments of the mode's class.

    Raises:
        ValueError: If ``mode`` is unknown.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        mode: str = 'learned',
        min_similarity: float = CUT_SIMILARITY,
        init_cfg: dict | list[dict] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(init_cfg)
        self.min_similarity = min_similarity
        self.method: BaseFusion
        if mode == 'paper':
            self.method = LinearIteration(**settings)
        elif mode == 'learned':
            self.method = GatedMemoryFusion(in_channels or (32, 48, 96), strides, **settings)
        else:
            raise ValueError(f"TemporalFusionNeck mode must be 'learned' or 'paper', got {mode!r}")

    def is_same_scene(self, a: Thumbnail, b: Thumbnail) -> bool:
        """Return whether two frames pass the paper's similarity test, which fails at a scene cut."""
        return a.pixels.shape == b.pixels.shape and compute_bhattacharyya(a, b) >= self.min_similarity

    def reset_at_scene_cut(self, state: Any, thumbnail: Thumbnail) -> Any:
        """Return ``state``, or ``None`` if there is a scene cut between its frame and that of ``thumbnail``."""
        return state if state is not None and self.is_same_scene(state.thumbnail, thumbnail) else None

    def forward(
        self,
        features: Sequence[Tensor],
        state: Any = None,
        thumbnail: Thumbnail | None = None,
        upcoming: FrameFeatures | None = None,
        is_lent: bool = False,
    ) -> Any:
        """Fuse the features of one frame.

        Args:
            features: A ``(1, C, H, W)`` map for each level.
            state: The previous step's state, or ``None`` for a first frame.
            thumbnail: The frame's thumbnail.
            upcoming: The next frame, if the mode looks ahead.
            is_lent: Allow ``features`` to be modified in place. See :class:`.FrameFeatures`.

        Returns:
            The fused features and the next state. Without a ``thumbnail``, only ``features``, unchanged.
        """
        if thumbnail is None:
            return features
        if upcoming is not None and not self.is_same_scene(thumbnail, upcoming.thumbnail):
            upcoming = None
        frame = FrameFeatures(tuple(features), thumbnail, is_lent)
        return self.method(frame, self.reset_at_scene_cut(state, thumbnail), upcoming)


def _reject_fusion_in_stock_neck(parent: nn.Module, name: str, child: nn.Module | None) -> None:
    """Raise if ``child`` contains the fusion and becomes the ``neck`` of a detector with a stock ``extract_feat``."""
    if name != 'neck' or child is None or not any(isinstance(module, TemporalFusionNeck) for module in child.modules()):
        return
    if getattr(getattr(parent, 'extract_feat', None), '__module__', '').startswith(('mmdet.', 'mmrotate.')):
        raise InputError(
            f'the neck of {type(parent).__name__} contains TemporalFusionNeck, which receives no earlier frame there. '
            "Remove it, and wrap the detector: model = dict(_delete_=True, type='TemporalDetector', "
            "detector=_base_.model, fusion=dict(type='TemporalFusionNeck', ...)), as in "
            'configs/mix/fusion_rtmdet-r_dota.py.'
        )


# A module has no reference to its parent, and ``neck(features)`` is a valid call, so ``forward`` cannot check this.
nn.modules.module.register_module_module_registration_hook(_reject_fusion_in_stock_neck)
