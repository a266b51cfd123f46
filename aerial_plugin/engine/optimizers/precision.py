"""Mixed precision where the hardware supports it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from mmengine.utils import apply_to
from torch import nn

# The modules of a detector that do nearly all of its arithmetic, and none of its box geometry.
_LAYER_MODULES = ('backbone', 'neck', 'rpn_head', 'bbox_head')


@cache
def has_fast_bf16(device: torch.device) -> bool:
    """Return whether ``device`` has bfloat16 instructions. Without them bfloat16 is slower than float32."""
    if device.type == 'cuda':
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == 'cpu' and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def autocast_bf16(model: nn.Module) -> Iterator[None]:
    """Run ``model`` in bfloat16 if its device supports it.

    With a stock head only the layers are autocast, since mmcv's operators and the assigners need float32.
    """
    device, modules = next(model.parameters()).device, dict(model.named_modules())
    with ExitStack() as autocast, ExitStack() as hooks:

        def enter_autocast(*_: Any) -> None:
            if has_fast_bf16(device):
                autocast.enter_context(torch.autocast(device.type, torch.bfloat16))

        def exit_autocast(module: nn.Module, inputs: Any, outputs: Any) -> Any:
            autocast.close()
            return apply_to(outputs, torch.is_tensor, torch.Tensor.float)

        if any(isinstance(module, BaseDenseHead) for module in modules.values()):
            for layer in (module for name, module in modules.items() if name.rpartition('.')[2] in _LAYER_MODULES):
                hooks.enter_context(layer.register_forward_pre_hook(enter_autocast))
                hooks.enter_context(layer.register_forward_hook(exit_autocast))
        else:
            enter_autocast()
        yield


@OPTIM_WRAPPERS.register_module()
class Bf16OptimWrapper(OptimWrapper):
    """Runs the forward pass in bfloat16 if the CPU or GPU supports it, and otherwise in float32.

    mmengine's ``AmpOptimWrapper`` rejects a CPU. bfloat16 has float32's range, so it needs no loss scaling.
    """

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), autocast_bf16(model):
            yield
