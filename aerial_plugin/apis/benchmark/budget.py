"""Training of any config within a budget of time or of pixels."""

from __future__ import annotations

import copy
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine import Config
from mmengine.runner import find_latest_checkpoint

from ...datasets.collation import stacking_collate
from ...engine.runner import build_runner, build_training_set
from ...fileio.settings import fill_num_classes

# The mean input size is estimated from this many training samples.
_NUM_SIZE_SAMPLES = 32


class Budget(NamedTuple):
    """A training budget. At most one field is set."""

    minutes: float | None = None
    megapixels: float | None = None


def train_with_budget(cfg: Config, budget: Budget, work_dir: Path) -> dict[str, Any]:
    """Train with the config's data, batch size and optimizer, and a ``WarmupDecayLR`` schedule over the budget.

    Returns:
        The ``training`` entry of ``benchmark.json``: the final ``checkpoint``, and the ``iterations``, ``minutes`` and
        ``megapixels`` used. The minutes include start-up and saving.
    """
    cfg = copy.deepcopy(cfg)
    dataset = build_training_set(cfg)
    fill_num_classes(cfg.model, lambda: dataset.metainfo['classes'])
    indices = np.linspace(0, len(dataset) - 1, _NUM_SIZE_SAMPLES, dtype=int).tolist()
    images = stacking_collate([dataset[index] for index in indices])['inputs']
    sample_pixels = sum(image[0].numel() for image in images) / _NUM_SIZE_SAMPLES
    batch_pixels = sample_pixels * cfg.train_dataloader.get('batch_size', 1)
    if budget.megapixels:
        cfg.train_cfg = dict(type='IterBasedTrainLoop', max_iters=math.ceil(budget.megapixels * 1e6 / batch_pixels))
    else:
        cfg.train_cfg = dict(type='TimedTrainLoop', minutes=budget.minutes)
    cfg.train_dataloader.sampler = dict(type='InfiniteSampler', shuffle=True)
    cfg.param_scheduler = [dict(type='WarmupDecayLR', by_epoch=False)]
    cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    cfg.merge_from_dict({'log_processor.by_epoch': False, 'resume': False})
    cfg.setdefault('default_hooks', {})['checkpoint'] = dict(type='CheckpointHook', by_epoch=False, interval=-1)
    runner, start = build_runner(cfg, work_dir, 'none'), time.monotonic()
    runner.train()
    return dict(
        checkpoint=find_latest_checkpoint(str(work_dir)),
        iterations=runner.iter,
        minutes=(time.monotonic() - start) / 60,
        megapixels=runner.iter * batch_pixels / 1e6,
    )
