"""A small plain-convolution backbone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..layers import DEFAULT_ACT, DEFAULT_NORM, ConvBlock


@dataclass(frozen=True)
class Architecture:
    """The widths and depths of a backbone.

    Attributes:
        stem: Channels of the layers before stride 4. Pooling needs two, at strides 1 and 2. Strided
            convolutions need one, at stride 2.
        widths: Channels at strides 4, 8, 16 and 32.
        depths: Number of convolutions at each of those strides, including the one that starts the stage.
        max_pool: Downsample by max pooling, as YOLOv3-tiny does, and use no skip connections.
        dilations: The dilation of each additional convolution that ends the stride-32 stage. They widen the receptive
            field for large objects, where a layer is cheapest.
    """

    stem: Sequence[int]
    widths: Sequence[int]
    depths: Sequence[int]
    max_pool: bool = False
    dilations: Sequence[int] = ()

    def __post_init__(self) -> None:
        if len(self.widths) != 4 or len(self.depths) != 4 or min(self.depths) < 1:
            raise ValueError(f'arch must have 4 widths and 4 depths >= 1, got {self}')
        if len(self.stem) != 1 + self.max_pool:
            raise ValueError(f'arch.stem must have 2 widths if max_pool is set, else 1, got {self}')


ARCHITECTURES = {
    'default': Architecture(stem=(16,), widths=(32, 48, 96, 128), depths=(1, 2, 3, 2)),
    'medium': Architecture(stem=(16,), widths=(32, 48, 96, 128), depths=(1, 2, 3, 2), dilations=(2, 3)),
    'large': Architecture(stem=(16,), widths=(48, 96, 160, 256), depths=(1, 2, 3, 2), dilations=(2, 3)),
    # 11 convolutions and 5 pooling layers: the paper's 16 layers.
    'paper': Architecture(stem=(16, 32), widths=(32, 64, 128, 256), depths=(2, 2, 2, 3), max_pool=True),
}


@MODELS.register_module()
class TinyYOLOBackbone(BaseModule):
    """Extract features at strides 4, 8, 16 and 32 from images of any size.

    Args:
        arch: A name in ``ARCHITECTURES``, or a dict of :class:`Architecture`'s fields.
        in_channels: Channels of the image.
        out_indices: Which of the four stages to return. See ``out_channels`` and ``out_strides``.
        frozen_stages: -1 trains everything, 0 freezes the stem, ``n`` also the first ``n`` stages.
        norm_eval: Keep the running statistics of batch normalization fixed.

    Raises:
        ValueError: If ``arch``, ``out_indices`` or ``frozen_stages`` is invalid.
    """

    def __init__(
        self,
        arch: str | dict = 'default',
        in_channels: int = 3,
        out_indices: Sequence[int] = (0, 1, 2, 3),
        frozen_stages: int = -1,
        norm_cfg: dict = DEFAULT_NORM,
        act_cfg: dict = DEFAULT_ACT,
        norm_eval: bool = False,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if isinstance(arch, str) and arch not in ARCHITECTURES:
            raise ValueError(f'arch must be a dict or one of {sorted(ARCHITECTURES)}, got {arch!r}')
        if not out_indices or not set(out_indices) <= {0, 1, 2, 3}:
            raise ValueError(f'out_indices must be a non-empty subset of (0, 1, 2, 3), got {out_indices}')
        if frozen_stages not in range(-1, 5):
            raise ValueError(f'frozen_stages must be in [-1, 4], got {frozen_stages}')
        architecture = ARCHITECTURES[arch] if isinstance(arch, str) else Architecture(**arch)
        self.out_indices = tuple(out_indices)
        self.out_channels = [architecture.widths[index] for index in out_indices]
        self.out_strides = [4 << index for index in out_indices]
        self.frozen_stages = frozen_stages
        self.norm_eval = norm_eval

        def build_block(in_width: int, out_width: int, stride: int = 1, dilation: int = 1) -> nn.Module:
            return ConvBlock(in_width, out_width, 3, stride, not architecture.max_pool, norm_cfg, act_cfg, dilation)

        def build_downsampling(in_width: int, out_width: int) -> list[nn.Module]:
            if architecture.max_pool:
                return [nn.MaxPool2d(2, ceil_mode=True), build_block(in_width, out_width)]
            return [build_block(in_width, out_width, stride=2)]

        if architecture.max_pool:
            stem = [build_block(in_channels, architecture.stem[0]), *build_downsampling(*architecture.stem)]
        else:
            stem = build_downsampling(in_channels, architecture.stem[0])
        self.stem = nn.Sequential(*stem)
        self.stages = nn.ModuleList()
        channels = architecture.stem[-1]
        stage_dilations = [[1] * (depth - 1) for depth in architecture.depths]
        stage_dilations[-1] += architecture.dilations
        # Stages after the last output would receive no gradient, which is an error in distributed training.
        for width, dilations in zip(architecture.widths[: max(out_indices) + 1], stage_dilations):
            layers = build_downsampling(channels, width)
            layers += [build_block(width, width, dilation=dilation) for dilation in dilations]
            self.stages.append(nn.Sequential(*layers))
            channels = width
        for module in self._get_frozen_modules():
            module.requires_grad_(False)
        self.train()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return a ``(B, C, ceil(H / stride), ceil(W / stride))`` map for each of ``out_indices``."""
        features = [self.stem(images)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return tuple(features[index + 1] for index in self.out_indices)

    def train(self, mode: bool = True) -> TinyYOLOBackbone:
        """Set the training mode, except for the frozen modules."""
        super().train(mode)
        for module in self._get_frozen_modules():
            module.eval()
        if self.norm_eval:
            for module in self.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()
        return self

    def _get_frozen_modules(self) -> list[nn.Module]:
        return [self.stem, *self.stages][: self.frozen_stages + 1]
