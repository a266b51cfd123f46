"""An optimizer that converges faster than AdamW in short runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

from .precision import has_fast_bf16

# The quintic of Muon (Jordan et al., 2024): it drives singular values to about 1 in five steps.
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


def orthogonalize_matrices(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Return each 2-D matrix with its singular values near 1. They are zero-padded into one batch, which is exact."""
    wide_matrices = [matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices]
    x = wide_matrices[0].new_zeros(len(wide_matrices), *map(max, zip(*(matrix.shape for matrix in wide_matrices))))
    slices = [(index, slice(matrix.shape[0]), slice(matrix.shape[1])) for index, matrix in enumerate(wide_matrices)]
    torch._foreach_copy_([x[region] for region in slices], wide_matrices)
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if has_fast_bf16(x.device):
        x = x.bfloat16()
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    x = x.to(wide_matrices[0].dtype)
    return [x[region].T if len(matrix) > matrix.shape[1] else x[region] for region, matrix in zip(slices, matrices)]


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.AdamW):
    """Muon for spatial convolution kernels, and AdamW for all other parameters.

    Muon steps along the orthogonalized momentum. Its steps are scaled to the size of AdamW's, so one
    learning rate serves both. ``torch.optim.Muon`` takes matrices only, and steps them one at a time.

    Weight decay applies to weights with two or more axes, not to biases and norms.

    Args:
        pointwise_lr_mult: The multiple of ``lr`` for 1x1 kernels and matrices. AdamW updates all weights of a row
            at once, so without a following norm layer, as in a head, Muon's ``lr`` destabilizes the outputs.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.05,
        momentum: float = 0.9,
        pointwise_lr_mult: float = 1.0,
    ) -> None:
        params = list(params)
        groups = []
        input_groups: list[dict[str, Any]] = params if isinstance(params[0], dict) else [dict(params=params)]
        for group in input_groups:
            subgroups: dict[tuple[bool, bool], list[Tensor]] = {}
            for param in group['params']:
                is_spatial = param.dim() == 4 and param[0, 0].numel() > 1
                subgroups.setdefault((is_spatial, param.dim() > 1), []).append(param)
            for (is_spatial, has_decay), group_params in subgroups.items():
                groups.append({**group, 'params': group_params, 'muon': is_spatial})
                if not has_decay:
                    groups[-1]['weight_decay'] = 0.0
                elif not is_spatial:
                    groups[-1]['lr'] = group.get('lr', lr) * pointwise_lr_mult
        super().__init__(groups, lr, (momentum, 0.99), weight_decay=weight_decay, foreach=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        groups = self.param_groups
        self.param_groups = [group for group in groups if not group.get('muon')]
        try:
            loss = super().step(closure)
        finally:
            self.param_groups = groups
        for group in groups:
            params = [param for param in group['params'] if param.grad is not None] if group.get('muon') else []
            # A GPU is limited by the number of kernels, and a CPU by the arithmetic, which padding would increase.
            batches: dict[Any, list[Tensor]] = {}
            for param in params:
                batches.setdefault(param.shape if param.is_cpu else param.device, []).append(param)
            for batch in batches.values():
                self._step_muon(batch, [param.grad for param in batch], group)
        return loss

    def _step_muon(self, params: list[Tensor], gradients: list[Any], group: dict[str, Any]) -> None:
        momentum = group['betas'][0]
        for param in params:
            if not self.state[param]:  # AdamW expects a step count in every state that it loads
                self.state[param].update(step=torch.zeros(()), exp_avg=torch.zeros_like(param))
        averages = [self.state[param]['exp_avg'] for param in params]
        torch._foreach_lerp_(averages, gradients, 1 - momentum)
        updates = torch._foreach_lerp(gradients, averages, momentum)
        directions = orthogonalize_matrices([update.flatten(1) for update in updates])
        torch._foreach_mul_(params, 1 - group['lr'] * group['weight_decay'])
        for param, direction in zip(params, directions):
            param.add_(direction.view(param.shape), alpha=-group['lr'] * 0.2 * max(direction.shape) ** 0.5)
