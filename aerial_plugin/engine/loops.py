"""Training loops that move the data pipeline onto a GPU where they can."""

from __future__ import annotations

import math
import os
import shutil
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from mmdet.models import SingleStageDetector
from mmengine.dataset import InfiniteSampler
from mmengine.dist import broadcast_object_list
from mmengine.registry import LOOPS
from mmengine.runner import IterBasedTrainLoop, Runner
from torch.utils._triton import has_triton

from ..datasets.device_crops import CropBatch, DeviceCropLoader, find_crop_sources
from ..models import AngleClsHead, ChannelsLastPreprocessor
from .checkpoints import unwrap_model
from .graph_step import GraphStep, build_targets, can_capture_step
from .schedulers import WarmupDecayLR

# A shorter run would not amortize the compilation time.
_MIN_COMPILED_PIXELS = 50e9


@LOOPS.register_module()
class AerialTrainLoop(IterBasedTrainLoop):
    """``IterBasedTrainLoop``, which on CUDA crops and augments on the device and replays each step as a graph.

    ``docs/train.md`` lists the models and pipelines that allow it. Others train as in the stock loop.

    Args:
        cache_gb: Device memory for decoded images. By default half of what is free. 0 keeps the stock data loader.
        compile: Whether to use ``torch.compile``. By default for 50 gigapixels or more, if Triton can run.
        **kwargs: The arguments of ``IterBasedTrainLoop``.
    """

    _iter: int
    # On a CPU, OpenCV renders the crops faster.
    _DEVICE_TYPES = ('cuda',)

    def __init__(
        self, runner: Runner, dataloader: Any, cache_gb: float | None = None, compile: bool | None = None, **kwargs: Any
    ) -> None:
        super().__init__(runner, dataloader, **kwargs)
        self.cache_gb = cache_gb
        self.compile = compile
        self._capacity = 0
        self._graph_step: GraphStep | None = None

    def run(self) -> Any:
        """Train, and return the model."""
        model = unwrap_model(self.runner.model)
        device = next(model.parameters()).device
        is_supported = (
            device.type in self._DEVICE_TYPES
            and self.cache_gb != 0
            and type(model) is SingleStageDetector
            and isinstance(model.bbox_head, AngleClsHead)
            and isinstance(model.data_preprocessor, ChannelsLastPreprocessor)
            and type(self.dataloader.sampler) is InfiniteSampler
        )
        if not (sources := is_supported and find_crop_sources(self.dataloader.dataset)):
            return super().run()

        batch_size = self.dataloader.batch_size
        compile_function = self._get_compile_function(batch_size * math.prod(sources[0].mosaic.size))
        cache_bytes = int(self.cache_gb * 1e9) if self.cache_gb else torch.cuda.mem_get_info(device)[0] // 2
        # Each rank, and each resumed run, draws different samples.
        np.random.seed([self.runner.seed, self.runner.rank, self._iter])
        loader = self.dataloader_iterator = DeviceCropLoader(sources, batch_size, device, cache_bytes, compile_function)
        self.runner.logger.info(f'Cropping on {device} from {loader.pixels.numel() / 1e9:.1f} GB of decoded images')
        if can_capture_step(self.runner.model, self.runner.optim_wrapper):
            self._graph_step = GraphStep(model, self.runner.optim_wrapper, compile_function)
        try:
            return super().run()
        finally:
            loader.close()

    def run_iter(self, data_batch: Any) -> None:
        """Run one training step and its hooks."""
        if not isinstance(data_batch, CropBatch):
            super().run_iter(data_batch)
            return
        # The graph's shapes are fixed, so its capacity only grows, and includes a margin.
        if self._capacity <= (object_count := len(data_batch.image_indices)):
            self._capacity = 2 * object_count + 64
        targets = build_targets(data_batch, self._capacity, data_batch.images.device)
        data = dict(inputs=data_batch.images, data_samples=targets)
        if self._graph_step is None:
            super().run_iter(data)
            return
        self.runner.call_hook('before_train_iter', batch_idx=self._iter, data_batch=data)
        losses = self._graph_step(data_batch.images, targets)
        self.runner.call_hook('after_train_iter', batch_idx=self._iter, data_batch=data, outputs=losses)
        self._iter += 1

    def _get_compile_function(self, batch_pixels: int) -> Callable[[Callable], Callable]:
        should_compile = self.compile
        if should_compile is None:
            # Triton builds its launcher with a C compiler.
            has_compiler = shutil.which(os.environ.get('CC', 'gcc')) is not None
            is_long = (self.max_iters - self._iter) * batch_pixels >= _MIN_COMPILED_PIXELS
            should_compile = is_long and has_compiler and has_triton()
        return partial(torch.compile, dynamic=False, disable=not should_compile)


@LOOPS.register_module()
class TimedTrainLoop(AerialTrainLoop):
    """Trains for ``minutes``, excluding validation. ``WarmupDecayLR`` reaches 0 at the time limit.

    After each step, ``max_iters`` is extrapolated from the mean step time. A resumed run gets the remaining time.
    It uses the stock data loader unless ``cache_gb`` is given.
    """

    _ELAPSED_KEY = 'seconds_trained'
    _max_iters: int

    def __init__(
        self,
        runner: Runner,
        dataloader: Any,
        minutes: float,
        val_interval: int = 1 << 30,
        cache_gb: float | None = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(runner, dataloader, cache_gb, max_iters=1 << 30, val_interval=val_interval, **kwargs)
        self.duration_seconds = 60 * minutes
        self._last_step_time: float | None = None

    def run_iter(self, data_batch: Any) -> None:
        """Run one training step, and update ``max_iters``."""
        hub, start = self.runner.message_hub, self._last_step_time or time.monotonic()
        super().run_iter(data_batch)
        now = time.monotonic()
        self._last_step_time = None if self._iter % self.val_interval == 0 else now
        elapsed = [hub.runtime_info.get(self._ELAPSED_KEY, 0.0) + now - start]
        broadcast_object_list(elapsed)  # all ranks must stop together
        hub.update_info(self._ELAPSED_KEY, elapsed[0])
        if self._iter < self._max_iters:  # the hooks must identify the last step before it runs
            self._max_iters = max(round(self._iter * self.duration_seconds / elapsed[0]), self._iter + 1)
        for scheduler in self.runner.param_schedulers or ():
            if isinstance(scheduler, WarmupDecayLR):
                scheduler.end = self._max_iters
