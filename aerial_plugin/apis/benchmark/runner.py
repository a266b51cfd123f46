"""The steps of a benchmark: optional training, evaluation and cost measurement."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device

from ...engine.runner import enable_amp, load_config
from ...fileio.model_config import has_checkpoints
from ...fileio.onnx_file import is_onnx
from ...inference.runtimes import Runtime, choose_runtime
from ...utils.allocator import reuse_freed_memory
from ...utils.errors import InputError
from ...utils.resources import find_model
from .budget import Budget, train_with_budget
from .metrics import measure_accuracy, measure_costs
from .model import BenchmarkModel
from .onnx_model import OnnxBenchmarkModel


@dataclass(frozen=True, kw_only=True)
class BenchmarkOptions:
    """The settings that apply to all models."""

    image: np.ndarray
    batch_size: int = 1
    num_rounds: int = 7
    amp: bool = False
    resize: bool = True
    budget: Budget = Budget()
    cfg_options: dict[str, Any] | None = None
    runtime: Runtime | None = None  # for ONNX files

    def describe_conditions(self) -> dict[str, Any]:
        """Return the top-level fields of ``benchmark.json``: the hardware and these settings."""
        device = torch.cuda.get_device_name() if get_device() == 'cuda' else get_device()
        machine = dict(device=device, threads=torch.get_num_threads(), torch=torch.__version__)
        if runtime := self.runtime:
            machine['runtime'] = dict(name=runtime.name, device=runtime.device, float32=runtime.float32)
        return dict(
            machine, image=self.image.shape[1::-1], batch_size=self.batch_size, rounds=self.num_rounds, amp=self.amp
        )


def run_benchmark(
    paths: Sequence[Path], checkpoints: Sequence[str | None], options: BenchmarkOptions, output_directory: Path
) -> dict[str, dict]:
    """Measure several models under the same conditions.

    Args:
        paths: Configs and ONNX files.
        checkpoints: Empty, or a checkpoint or ``None`` for each of ``paths``.
        options: The shared settings.
        output_directory: Receives a work directory for each model that is trained or tested, under that model's name.

    Returns:
        The metrics by model name.

    Raises:
        InputError: If ``checkpoints`` conflicts with ``paths`` or with a training budget.
    """
    if checkpoints and any(options.budget):
        raise InputError('--checkpoints cannot be combined with a training budget')
    if checkpoints and len(checkpoints) != len(paths):
        raise InputError(
            f'--checkpoints requires one value per config ({len(paths)}), with - for none, got {len(checkpoints)}'
        )
    stems = [path.stem.rpartition('::')[2] for path in paths]
    names = [stem if stems.count(stem) == 1 else f'{stem}-{index + 1}' for index, stem in enumerate(stems)]
    cfgs = {name: load_config(path, options.cfg_options) for name, path in zip(names, paths) if not is_onnx(path)}
    weights = dict(zip(names, checkpoints or [None] * len(names)))
    for name, path in zip(names, paths):
        if name not in cfgs and weights[name]:
            raise InputError(f'--checkpoints must be - for the ONNX file {path}, got {weights[name]!r}')
    if get_device() == 'cpu':
        reuse_freed_memory()

    def build_models() -> dict[str, BenchmarkModel | OnnxBenchmarkModel]:
        return {
            name: BenchmarkModel(cfgs[name], weights[name], get_device(), options.amp, options.resize)
            if name in cfgs
            else OnnxBenchmarkModel(find_model(path), options.runtime or choose_runtime(None))
            for name, path in zip(names, paths)
        }

    models = build_models()  # an invalid config must fail before any training starts
    extra_metrics: dict[str, dict] = {name: {} for name in names}
    if any(options.budget):
        for name, cfg in cfgs.items():
            if options.amp:
                enable_amp(cfg)
            training = train_with_budget(cfg, options.budget, output_directory / name)
            extra_metrics[name]['training'], weights[name] = training, training['checkpoint']
        models = build_models()
    for name, cfg in cfgs.items():
        if weights[name] or has_checkpoints(cfg.model):
            extra_metrics[name].update(measure_accuracy(cfg, weights[name], output_directory / name, options.amp))
    costs = measure_costs(models, [options.image] * options.batch_size, options.num_rounds)
    return {
        name: dict(config=str(path), checkpoint=weights[name], **costs[name], **extra_metrics[name])
        for name, path in zip(names, paths)
    }
