"""A learning-rate schedule that follows the length of the run."""

from __future__ import annotations

from typing import Any

from mmengine.optim import _ParamScheduler
from mmengine.registry import PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class WarmupDecayLR(_ParamScheduler):
    """A linear warm-up of ``warmup_iters`` steps, then a linear decay to 0 at the run's last iteration.

    A chain of mmengine's schedulers fails on a run shorter than its warm-up, and leaves the learning rate
    at its minimum when a run is resumed with more iterations.
    """

    def __init__(self, optimizer: Any, warmup_iters: int = 100, by_epoch: bool = False, **kwargs: Any) -> None:
        self.warmup_iters = warmup_iters
        super().__init__(optimizer, 'lr', by_epoch=by_epoch, **kwargs)

    def load_state_dict(self, state_dict: dict) -> None:
        super().load_state_dict({**state_dict, 'end': self.end})

    def _get_value(self) -> list[float]:
        step, length = self._global_step - self.begin, self.end - self.begin
        warmup_factor = (step + 1) / max(self.warmup_iters, 1)
        decay_factor = (length - step) / max(length - self.warmup_iters, 1)
        return [base_lr * min(warmup_factor, decay_factor) for base_lr in self.base_values]
