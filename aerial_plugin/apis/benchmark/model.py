"""The measurements of a config's model in torch."""

from __future__ import annotations

import copy
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from mmcv.cnn import ConvModule, fuse_conv_bn
from mmengine import Config
from mmengine.model import revert_sync_batchnorm
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

from ...engine.runner import get_inference_autocast
from ...fileio.checkpoint import read_checkpoint
from ...fileio.model_config import build_standalone_settings, filter_state_dict, has_checkpoints
from ...fileio.settings import Settings, get_checkpoint_classes
from ...models import switch_to_deploy
from ...models.predictor import TorchPredictor, load_weights
from ...utils.resources import find_model

# The stage of each module, by its name. Whatever runs outside these modules, such as NMS, is 'post'.
_MODULE_STAGES = dict(
    data_preprocessor='pre',
    backbone='backbone',
    neck='neck',
    rpn_head='head',
    bbox_roi_extractor='head',
    bbox_head='head',
)
STAGES = ('pre', 'backbone', 'neck', 'head', 'post')


class BenchmarkModel:
    """A config's model with folded norms, in channels-last layout. It detects with its own ``test_cfg``.

    Args:
        cfg: Any detector's config.
        checkpoint: Without one, the weights are those that the config names, or else random.
        device: A torch device name.
        amp: Whether to use mixed precision.
        resize: Whether to resize images as the config's test pipeline does.

    Raises:
        InputError: If ``checkpoint`` does not match the model.
    """

    def __init__(self, cfg: Config, checkpoint: str | None, device: str, amp: bool, resize: bool) -> None:
        weights, meta = read_checkpoint(find_model(checkpoint)) if checkpoint else (None, {})
        if weights is None and has_checkpoints(cfg.get('model', {})):
            settings = Settings.from_config(cfg)
        else:
            settings = build_standalone_settings(cfg, get_checkpoint_classes(meta) or ('object',) * (weights is None))
        self._predictor = TorchPredictor(
            dict(settings.model, _scope_=settings.scope, transforms=settings.transforms * resize), 'model'
        )
        self.network = network = revert_sync_batchnorm(self._predictor.network)
        if weights is not None:
            load_weights(network, filter_state_dict(settings.model, weights), checkpoint, cfg.filename)
        elif not has_checkpoints(settings.model):
            network.init_weights()  # otherwise half of the scores would exceed the threshold
        if not resize and getattr(network.data_preprocessor, 'pad_size_divisor', None) == 1:
            network.data_preprocessor.pad_size_divisor = 32  # replaces the padding in its test pipeline
        self.num_parameters = sum(tensor.numel() for tensor in network.parameters())
        for module in network.modules():
            if isinstance(module, ConvModule):  # each level's norm must fold into its own copy of a shared kernel
                module.conv = copy.deepcopy(module.conv)
        fuse_conv_bn(switch_to_deploy(network)).to(device, memory_format=torch.channels_last)
        self.device, self.amp = torch.device(device), amp

    @torch.no_grad()
    def detect_images(self, images: Sequence[np.ndarray]) -> list:
        """Return the data samples of ``(H, W, 3)`` images with their predictions, once the device has finished."""
        inputs, samples = map(list, zip(*map(self._predictor.pack_image, images)))
        with get_inference_autocast(self.network, self.amp):
            results = self.network.test_step(dict(inputs=inputs, data_samples=samples))
        self._read_synchronized_clock()
        return results

    def compute_input_size(self, image: np.ndarray) -> tuple[int, ...]:
        """Return the width and height of ``image`` after the model's own resizing."""
        return tuple(self._predictor.pack_image(image)[0].shape[:0:-1])

    def time_stages(self, images: Sequence[np.ndarray]) -> dict[str, float]:
        """Return the milliseconds that one call spends in each of ``STAGES``."""
        seconds = dict.fromkeys(STAGES, 0.0)

        def record_time(stage: str, sign: int, *_: Any) -> None:
            seconds[stage] += sign * self._read_synchronized_clock()

        with ExitStack() as hooks:
            for name, module in self.network.named_modules():
                if stage := _MODULE_STAGES.get(name.rpartition('.')[2]):
                    hooks.enter_context(module.register_forward_pre_hook(partial(record_time, stage, -1)))
                    hooks.enter_context(module.register_forward_hook(partial(record_time, stage, 1)))
            start = self._read_synchronized_clock()
            # 'pre' includes the resizing, which ends where the preprocessor starts.
            preprocessor = self.network.data_preprocessor
            hooks.enter_context(preprocessor.register_forward_pre_hook(partial(record_time, 'pre', 1)))
            seconds['pre'] -= start
            self.detect_images(images)
            seconds['post'] = self._read_synchronized_clock() - start - sum(seconds.values())
        return {stage: 1000 * seconds[stage] for stage in STAGES}

    def count_macs(self, image: np.ndarray) -> int:
        """Count the multiply-accumulates of convolutions and matrix products, for one image."""
        with FlopCounterMode(display=False) as counter:
            self.detect_images([image])
        return counter.get_total_flops() // 2

    def measure_peak_bytes(self, images: Sequence[np.ndarray]) -> int:
        """Return the peak tensor memory of one call, including the weights."""
        weight_bytes = sum(tensor.numel() * tensor.element_size() for tensor in self.network.state_dict().values())
        if self.device.type == 'cuda':
            torch.cuda.reset_peak_memory_stats(self.device)
            initial_bytes = torch.cuda.memory_allocated(self.device)
            self.detect_images(images)
            return weight_bytes + torch.cuda.max_memory_allocated(self.device) - initial_bytes
        with warnings.catch_warnings():
            warnings.filterwarnings('ignore', '.*Profiler clears events')  # there is only one cycle
            with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
                self.detect_images(images)
        events = sorted(trace.events(), key=lambda event: event.time_range.end)
        return weight_bytes + int(np.cumsum([event.self_cpu_memory_usage for event in events]).max())

    def _read_synchronized_clock(self) -> float:
        if self.device.type == 'cuda':
            torch.cuda.synchronize(self.device)
        return time.perf_counter()
