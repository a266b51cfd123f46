"""A top-down neck in which each level receives the coarser ones."""

from __future__ import annotations

from collections.abc import Sequence

import torch.nn.functional as F
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..layers import DEFAULT_ACT, DEFAULT_NORM, ConvBlock
from ..utils import check_channels, expand_per_level


@MODELS.register_module()
class DenseUpsampleNeck(BaseModule):
    """Merge each level with the coarser ones, upsampled x2, x4 and x8, and apply 3x3 convolutions.

    A merge is a concatenation and a 1x1 convolution. It is computed as a sum of 1x1 convolutions applied
    before the upsampling, which gives the same values with a fraction of the operations.

    Args:
        in_channels: Channels of each input level, finest first.
        out_channels: Channels of every level, or of each.
        num_blocks: 3x3 convolutions after the merge, for every level or for each.
        reach: The number of coarser levels merged into each level. ``None`` is all, as in the paper; 1 is an FPN.
        num_outs: Return only this many levels, finest first. The others still contribute context.

    Raises:
        ValueError: If a setting does not match the number of input levels.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (32, 48, 96, 128),
        out_channels: int | Sequence[int] = 64,
        num_blocks: int | Sequence[int] = 1,
        reach: int | None = None,
        num_outs: int | None = None,
        norm_cfg: dict = DEFAULT_NORM,
        act_cfg: dict = DEFAULT_ACT,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        num_levels = len(in_channels)
        widths = expand_per_level('out_channels', out_channels, num_levels)
        depths = expand_per_level('num_blocks', num_blocks, num_levels)
        for name, value in (('reach', reach), ('num_outs', num_outs)):
            if value is not None and not 1 <= value <= num_levels:
                raise ValueError(f'{name} must be in [1, {num_levels}] for {num_levels} input levels, got {value}')
        self.in_channels = list(in_channels)
        self.out_channels = widths[:num_outs]

        def build_lateral(in_width: int, out_width: int) -> nn.Module:
            return nn.Identity() if in_width == out_width else nn.Conv2d(in_width, out_width, 1, bias=False)

        self.laterals = nn.ModuleList(map(build_lateral, in_channels, widths))
        self.joins = nn.ModuleList(
            nn.ModuleList(nn.Conv2d(coarser, width, 1, bias=False) for coarser in widths[level + 1 :][:reach])
            for level, width in enumerate(widths)
        )
        self.mixers = nn.ModuleList(
            nn.Sequential(*(ConvBlock(width, width, 3, 1, True, norm_cfg, act_cfg) for _ in range(depth)))
            for width, depth in zip(widths, depths)
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Return the merged ``(B, C, H, W)`` maps, finest first, at the sizes of ``features``."""
        check_channels(self, features, self.in_channels)
        outputs: list[Tensor] = []
        levels = zip(features, self.laterals, self.joins, self.mixers)
        for feature, lateral, joins, mixer in reversed(list(levels)):
            merged = lateral(feature)
            for join, coarser in zip(joins.children(), outputs):
                merged = F.interpolate(join(coarser), size=merged.shape[2:], mode='nearest').add_(merged)
            outputs.insert(0, mixer(merged))
        return tuple(outputs[: len(self.out_channels)])
