"""The runner that ``runner_type='AerialRunner'`` selects, in our tools and in the stock ones."""

from __future__ import annotations

import copy
import re
from collections import OrderedDict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import is_distributed
from mmengine.registry import DATASETS, RUNNERS, DefaultScope
from mmengine.runner import CheckpointLoader, Runner
from torch import nn

from ..fileio.model_config import inline_children
from ..fileio.settings import fill_num_classes, get_checkpoint_classes, has_type, iter_config_nodes
from ..utils.allocator import reuse_freed_memory
from ..utils.errors import InputError
from ..utils.resources import MODEL_SCHEME, list_bundled_models
from .checkpoints import find_latest_valid_checkpoint, get_default_hook, load_matching_weights, use_restricted_loaders
from .config import LOADER_KEYS, resolve_config
from .hooks.archive import ArchiveRunHook

_HOOKS = (
    'ClassCheckHook',
    'FiniteCheckHook',
    'PartsCheckHook',
    'SplitCheckHook',
    'BroadcastBuffersHook',
    'SaveSettingsHook',
)


@RUNNERS.register_module()
class AerialRunner(Runner):
    """A ``Runner`` that resolves the plugin's config conventions and protects checkpoints.

    It applies ``data_root``, ``num_classes='auto'`` and bundled model names, rejects misspelled keys, adds the
    plugin's hooks, and tests a temporal model in frame order. It runs no code from a checkpoint, rejects one that
    does not match the model, and overwrites no checkpoint of an earlier run.
    """

    _resume: bool | str
    _load_from: str | None

    def __init__(self, model: nn.Module | dict, *args: Any, **kwargs: Any) -> None:
        # The source of num_classes='auto' is known only when train, val or test is called.
        is_deferred = any(node.get('num_classes') == 'auto' for node in iter_config_nodes(model))
        self._is_training = False
        super().__init__(nn.Identity() if is_deferred else model, *args, **kwargs)
        if is_deferred:
            del self.model

    @classmethod
    def from_cfg(cls, cfg: Config | dict) -> AerialRunner:
        """Build a runner from a config as ``Config.fromfile`` returns it, with any overrides merged.

        The config's file is read again, to tell the overrides from the file's own values.

        Raises:
            InputError: If a top-level key is misspelled.
        """
        cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        file_cfg = Config.fromfile(cfg.filename) if Path(cfg.filename or '').is_file() else copy.deepcopy(cfg)
        resolve_config(cfg, file_cfg)
        if cfg.get('resume') is True:
            # For a bare --resume, mmdet's train.py clears load_from, and mmrotate's keeps the initial weights in it.
            load_from, initial_weights = cfg.get('load_from'), file_cfg.get('load_from')
            if not load_from or (load_from == initial_weights and not file_cfg.get('resume')):
                cfg.resume, cfg.load_from = 'auto', initial_weights
        return cls.from_resolved_cfg(cfg)

    @classmethod
    def from_resolved_cfg(cls, cfg: Config) -> AerialRunner:
        """Build a runner from a config that :func:`.resolve_config` has processed, which is modified in place.

        ``cfg.resume='auto'`` resumes from the latest complete checkpoint, or else starts from ``cfg.load_from``.
        """
        if not cfg.get('work_dir'):
            cfg.work_dir = str(Path('work_dirs', Path(cfg.filename or '').stem))
        _configure_checkpoints(cfg)
        _configure_frame_order(cfg)
        _configure_cpu(cfg)
        if cfg.get('visualizer'):  # visualizers are global by name, and each keeps its first log directory
            cfg.visualizer['name'] = cfg.work_dir
        hooks = list(cfg.get('custom_hooks') or ())
        visualization = get_default_hook(cfg, 'visualization')
        # Given an absolute --show-dir, the stock hook writes there under the names of the test images.
        if Path(visualization.get('test_out_dir') or '').is_absolute():
            hooks.append(dict(type='ShowResultsHook', output_directory=visualization.pop('test_out_dir')))
            visualization['draw'] = visualization.get('show', False)
        hook_types = {hook['type'] for hook in hooks}
        cfg.custom_hooks = hooks + [dict(type=name) for name in _HOOKS if name not in hook_types]
        return super().from_cfg(cfg)

    @cached_property
    def model(self) -> nn.Module:
        """The model of a config with ``num_classes='auto'``, by default for the classes of the training set."""
        fill_num_classes(self.cfg.model, lambda: build_training_set(self.cfg).metainfo['classes'])
        model = self.build_model(copy.deepcopy(self.cfg.model))
        self._model_name = type(model).__name__
        return self.wrap_model(self.cfg.get('model_wrapper_cfg'), model)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        """Wrap the model for distributed training, unless it is the placeholder of a deferred one."""
        return model if isinstance(model, nn.Identity) else super().wrap_model(model_wrapper_cfg, model)

    def train(self) -> nn.Module:
        """Train, after moving the checkpoints of an earlier run to a subdirectory."""
        self._is_training = True
        if self._resume == 'auto' or (self._resume and not self._load_from):
            # The config keeps its load_from, since its copy in the work directory outlives this checkpoint.
            latest = find_latest_valid_checkpoint(self.cfg)
            self.cfg.resume, self._resume = False, bool(latest)
            self._load_from = str(latest) if latest else self._load_from
        self.register_hook(ArchiveRunHook(self._load_from if self._resume else None))
        return super().train()

    def val(self) -> dict:
        """Validate the checkpoint in ``load_from``."""
        self._prepare_evaluation()
        return super().val()

    def test(self) -> dict:
        """Test the checkpoint in ``load_from``."""
        self._prepare_evaluation()
        return super().test()

    def load_checkpoint(
        self, filename: str, map_location: Any = 'cpu', strict: bool = False, revise_keys: list = [(r'^module\.', '')]
    ) -> dict:
        """Load a checkpoint into the model without running its code, and return it.

        Raises:
            InputError: If the file references code, or does not match the model. Only fine-tuning may leave some
                parameters at their initial values.
        """
        checkpoint = _read_checkpoint(filename, map_location)
        checkpoint.get('meta', {}).pop('config', None)  # Runner.resume would execute this text
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        weights = checkpoint.get('state_dict', checkpoint)
        metadata = getattr(weights, '_metadata', None)
        for pattern, replacement in revise_keys:
            weights = OrderedDict((re.sub(pattern, replacement, key), value) for key, value in weights.items())
        weights._metadata = metadata
        if self._resume and 'message_hub' not in checkpoint:
            raise InputError(f'cannot resume from {filename}, which has no training state; use load_from')
        is_fine_tuning = self._is_training and not self._resume and not strict
        load_matching_weights(self.model, weights, filename, is_fine_tuning)
        self._has_loaded = True
        self.logger.info(f'Load checkpoint from {filename}')
        return checkpoint

    def dump_config(self) -> None:
        """Do nothing: :class:`.ArchiveRunHook` writes the config, so that a test does not replace that of its run."""

    def _init_model_weights(self) -> None:
        with use_restricted_loaders():  # for init_cfg=dict(type='Pretrained')
            super()._init_model_weights()

    def _prepare_evaluation(self) -> None:
        self._is_training = self._resume = False
        if filename := self._load_from:
            fill_num_classes(
                self.cfg.get('model'), lambda: get_checkpoint_classes(_read_checkpoint(filename).get('meta', {}))
            )


def build_training_set(cfg: Config) -> Any:
    """Build the config's training set without a runner."""
    with DefaultScope.overwrite_default_scope(cfg.get('default_scope', 'mmrotate')):
        return DATASETS.build(cfg.train_dataloader.dataset)


def use_sequence_sampler(cfg: Config, look_ahead: bool) -> None:
    """Validate and test in frame order. With ``look_ahead``, each sample also holds the next frame."""
    for loader in filter(None, map(cfg.get, LOADER_KEYS[1:])):
        loader.sampler = dict(type='SequenceSampler')
        for node in iter_config_nodes(loader):
            if look_ahead and has_type(node, 'AerialDataset'):
                node['look_ahead'] = True


def _read_checkpoint(filename: str, map_location: Any = 'cpu') -> dict:
    with use_restricted_loaders():
        return CheckpointLoader.load_checkpoint(filename, map_location)


def _configure_checkpoints(cfg: Config) -> None:
    # mmengine removes the oldest checkpoint before it writes the next, so it must keep at least two.
    hook = get_default_hook(cfg, 'checkpoint')
    if hook.get('max_keep_ckpts') == 1:
        hook['max_keep_ckpts'] = 2
    if cfg.get('load_from') in list_bundled_models():
        cfg.load_from = MODEL_SCHEME + cfg.load_from


def _configure_frame_order(cfg: Config) -> None:
    """A stock sampler distributes frames round-robin to the ranks, which would silently disable fusion."""
    for node in iter_config_nodes(inline_children(cfg.to_dict()['model'])):
        if has_type(node, 'TemporalDetector'):
            use_sequence_sampler(cfg, look_ahead=(node.get('fusion') or {}).get('mode') == 'paper')


def _configure_cpu(cfg: Config) -> None:
    if get_device() != 'cpu':
        return
    reuse_freed_memory()
    if (launcher := cfg.get('launcher', 'none')) == 'none':
        return
    if launcher != 'pytorch':
        raise InputError(f'--launcher {launcher} requires GPUs; tools/dist_train.sh and dist_test.sh also run on CPUs')
    # mmengine's initialization selects a GPU, but keeps an existing process group.
    if not is_distributed():
        torch.distributed.init_process_group('gloo')
    wrapper = dict(type='MMDistributedDataParallel', device_ids=None)
    cfg.setdefault('model_wrapper_cfg', dict(wrapper, find_unused_parameters=cfg.get('find_unused_parameters', False)))
