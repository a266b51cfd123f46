"""From a config file and command-line options to an ``AerialRunner``."""

from __future__ import annotations

import copy
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import barrier, is_distributed
from mmengine.utils import import_modules_from_strings

from ..fileio.checkpoint import read_checkpoint
from ..fileio.model_config import has_checkpoints, read_config
from ..fileio.settings import fill_num_classes, get_checkpoint_classes, iter_config_nodes
from ..utils.errors import InputError
from ..utils.resources import find_model
from .aerial_runner import AerialRunner
from .aerial_runner import build_training_set as build_training_set
from .config import check_option_keys, resolve_config
from .optimizers.precision import autocast_bf16


def load_config(path: Path, options: dict[str, Any] | None = None) -> Config:
    """Read a config, merge ``--cfg-options`` and apply :func:`.resolve_config`.

    Args:
        path: A config file, or a stock config such as ``mmdet::gfl/gfl_r50_fpn_1x_coco.py``.
        options: Values by dotted key. ``data_root`` moves every dataset.

    Raises:
        InputError: If the file is missing, a top-level key is misspelled, or an option sets a variable of the file.
    """
    file_cfg, options = read_config(path), dict(options or {})
    check_option_keys(options, file_cfg)
    if 'data_root' in options:
        options['data_root'] = str(options['data_root'])
    cfg = copy.deepcopy(file_cfg)
    cfg.merge_from_dict(copy.deepcopy(options))
    resolve_config(cfg, file_cfg, options)
    import_modules_from_strings(**cfg.get('custom_imports') or dict(imports=None))  # the options may add modules
    return cfg


def build_runner(cfg: Config, work_dir: Path | None, launcher: str, show_dir: Path | None = None) -> AerialRunner:
    """Build the runner for a result of :func:`load_config`. ``work_dir`` defaults to ``work_dirs/CONFIG``.

    With ``show_dir``, a test draws each image's ground truth and predictions into that directory.
    """
    if show_dir:
        hook = dict(type='ShowResultsHook', output_directory=str(show_dir))
        cfg.custom_hooks = [*(cfg.get('custom_hooks') or ()), hook]
    cfg.launcher, cfg.work_dir = launcher, str(work_dir) if work_dir else cfg.get('work_dir')
    return AerialRunner.from_resolved_cfg(cfg)


def configure_test_weights(cfg: Config, checkpoint: str | None) -> None:
    """Select the weights of a test: a file or a bundled model, or else those that the config's detectors name.

    Raises:
        InputError: If there are no weights to test.
    """
    cfg.resume, cfg.load_from = False, checkpoint and str(find_model(checkpoint))
    if checkpoint:
        fill_num_classes(cfg.model, lambda: get_checkpoint_classes(read_checkpoint(Path(cfg.load_from))[1]))
    elif not has_checkpoints(cfg.model):
        raise InputError(f'a checkpoint argument is required, since the model in {cfg.filename} names none')


def enable_amp(cfg: Config) -> None:
    """Train in mixed precision: scaled float16 on a GPU, bfloat16 on a CPU."""
    wrapper = cfg.optim_wrapper
    if wrapper.get('type', 'OptimWrapper') not in ('OptimWrapper', 'AmpOptimWrapper', 'Bf16OptimWrapper'):
        raise InputError(f'--amp cannot replace optim_wrapper.type={wrapper.type!r}')
    if get_device() == 'cpu':
        wrapper.type = 'Bf16OptimWrapper'
        for gpu_key in ('loss_scale', 'dtype'):
            wrapper.pop(gpu_key, None)
    else:
        wrapper.type = 'AmpOptimWrapper'


def get_inference_autocast(model: torch.nn.Module, amp: bool) -> AbstractContextManager:
    """Return a context that, with ``amp``, runs ``model`` in the precision of :func:`enable_amp`."""
    if amp and get_device() != 'cpu':
        return torch.autocast(get_device())
    return autocast_bf16(model) if amp else nullcontext()


def enable_lr_scaling(cfg: Config) -> None:
    """Scale the learning rate with the total batch size."""
    if 'base_batch_size' not in (cfg.get('auto_scale_lr') or {}):
        raise InputError(f'--auto-scale-lr requires auto_scale_lr=dict(base_batch_size=...) in {cfg.filename}')
    cfg.auto_scale_lr.enable = True


def set_metric_option(cfg: Config, flag: str, **option: Any) -> None:
    """Pass ``option`` to the test's ``AerialMetric``. ``flag`` names it in the ``InputError`` if there is none."""
    metrics = [node for node in iter_config_nodes(cfg.get('test_evaluator')) if node.get('type') == 'AerialMetric']
    if not metrics:
        raise InputError(f"{flag} requires test_evaluator=dict(type='AerialMetric') in {cfg.filename}")
    metrics[0].update(option)


def leave_process_group() -> None:
    """End a distributed run on all ranks. A rank that exits directly after a collective can abort in gloo's threads."""
    if is_distributed():
        barrier()
        torch.distributed.destroy_process_group()
