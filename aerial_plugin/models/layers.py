"""The convolution block that the backbone, neck and head share."""

from __future__ import annotations

import torch
from mmcv.cnn import build_activation_layer, build_norm_layer
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_eval

from .cpu_convolution import apply_convolution

DEFAULT_NORM = dict(type='BN', momentum=0.03, eps=1e-3)
DEFAULT_ACT = dict(type='ReLU', inplace=True)


class ConvBlock(nn.Module):
    """Apply convolution, normalization, an optional skip connection and activation.

    The skip connection precedes the activation, so it can be fused into the kernel for inference. It is used only if
    the input and the output have the same shape.
    The output has ``ceil(size / stride)`` rows and columns.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: int = 1,
        skip: bool = False,
        norm_cfg: dict = DEFAULT_NORM,
        act_cfg: dict = DEFAULT_ACT,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        padding = kernel_size // 2 * dilation
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False)
        self.norm: nn.Module | None = build_norm_layer(norm_cfg, out_channels)[1]
        self.act = build_activation_layer(act_cfg)
        self.skip = skip and stride == 1 and in_channels == out_channels

    def forward(self, x: Tensor) -> Tensor:
        y = apply_convolution(self.conv, x)
        if self.norm is not None:
            y = self.norm(y)
        return self.act(y.add_(x) if self.skip else y)

    @torch.no_grad()
    def switch_to_deploy(self) -> None:
        """Fuse batch normalization and the skip connection into the convolution. Other norms are left unchanged."""
        if not isinstance(self.norm, _BatchNorm):
            return
        self.conv, self.norm = fuse_conv_bn_eval(self.conv.eval(), self.norm.eval()), None
        if self.skip:
            center = self.conv.kernel_size[0] // 2
            self.conv.weight[:, :, center, center].diagonal().add_(1)
            self.skip = False


def switch_to_deploy(model: nn.Module) -> nn.Module:
    """Call ``switch_to_deploy`` on every submodule that has it, in place.

    Returns:
        ``model`` in evaluation mode and channels-last. It can no longer be trained.
    """
    for module in list(model.eval().modules()):
        if fuse_layers := getattr(module, 'switch_to_deploy', None):
            fuse_layers()
    return model.to(memory_format=torch.channels_last)
