"""Hooks that ``AerialRunner`` adds to any config."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from ...fileio.model_config import build_standalone_settings
from ...fileio.settings import META_KEY, get_checkpoint_classes
from ...models.utils import get_head_class_counts
from ...utils.errors import InputError
from ...utils.paths import normalize_name
from ..checkpoints import unwrap_model


@HOOKS.register_module()
class SaveSettingsHook(Hook):
    """Stores the model's settings in each checkpoint, so that ``aerial detect`` needs no config."""

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        classes = get_checkpoint_classes(checkpoint['meta'])
        try:
            checkpoint['meta'][META_KEY] = build_standalone_settings(runner.cfg, classes).to_json()
        except (TypeError, InputError):
            runner.logger.warning('The model config is not JSON serializable: `aerial detect` will require --config.')


@HOOKS.register_module()
class FiniteCheckHook(Hook):
    """Stops a run whose loss or weights are no longer finite, before it saves them."""

    priority = 'ABOVE_NORMAL'

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not math.isfinite(loss := torch.as_tensor((outputs or {}).get('loss', 0)).item()):
            self._stop_training(runner, f'the loss is {loss}')

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        for name, parameter in runner.model.named_parameters():
            if not parameter.isfinite().all():
                self._stop_training(runner, f'{name} is not finite')

    def _stop_training(self, runner: Runner, cause: str) -> None:
        raise InputError(
            f'training diverged at iteration {runner.iter + 1}: {cause}. Lower optim_wrapper.optimizer.lr; '
            f'no checkpoint of this state was written to {runner.work_dir}'
        )


@HOOKS.register_module()
class BroadcastBuffersHook(Hook):
    """Broadcasts the norm statistics of rank 0 before validation, so that the metrics are those of the checkpoint."""

    def before_val(self, runner: Runner) -> None:
        for buffer in runner.model.buffers():
            broadcast(buffer)


@HOOKS.register_module()
class SplitCheckHook(Hook):
    """Stops a run that would validate on its training images because the dataset has no splits."""

    def before_train(self, runner: Runner) -> None:
        if runner.val_loop is None:
            return
        train_roots, val_roots = (
            {Path(dataset.data_root).resolve() for dataset in _iter_unsplit_datasets(loader.dataset)}
            for loader in (runner.train_dataloader, runner.val_dataloader)
        )
        for root in train_roots & val_roots:
            raise InputError(
                f'{root} has no val split, so validation would read the training images. Set val_share=0.1 in the '
                'train, val and test datasets, or set val_cfg, val_dataloader and val_evaluator to None'
            )


def _iter_unsplit_datasets(dataset: Any) -> Iterator[Any]:
    if getattr(dataset, 'is_unsplit', False):
        yield dataset
    for inner in getattr(dataset, 'datasets', [dataset.dataset] if hasattr(dataset, 'dataset') else []):
        yield from _iter_unsplit_datasets(inner)


@HOOKS.register_module()
class ClassCheckHook(Hook):
    """Stops a run at its start if the model, the datasets or the tested checkpoint differ in classes."""

    _model_classes: tuple[str, ...] = ()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        self._model_classes = get_checkpoint_classes(checkpoint.get('meta', {}))

    def before_train(self, runner: Runner) -> None:
        self._model_classes = _check_classes(runner, runner.train_dataloader)
        if runner.val_loop is not None:
            _check_classes(runner, runner.val_dataloader, self._model_classes)

    def before_test(self, runner: Runner) -> None:
        _check_classes(runner, runner.test_dataloader, self._model_classes)


def _check_classes(runner: Runner, loader: DataLoader, model_classes: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Return the classes of ``loader``, after comparing them with the heads and with ``model_classes``."""
    classes, model = tuple(getattr(loader.dataset, 'metainfo', {}).get('classes') or ()), unwrap_model(runner.model)
    class_counts = {f'model.{name}': count for name, count in get_head_class_counts(model).items()}
    if not class_counts and hasattr(model, 'classes'):  # an ONNX export has no head modules
        model_classes, class_counts = model.classes, {'the model': len(model.classes)}
    for name, num_classes in class_counts.items():
        if classes and num_classes != len(classes):
            raise InputError(
                f'{name} has num_classes={num_classes}, but the dataset has {len(classes)} classes: {classes}. '
                f'Set num_classes={len(classes)}, or select classes with metainfo=dict(classes=...), '
                'or merge them with class_map.'
            )
    # Different names may be synonyms, but one name at two indices would score one class as another.
    indices = {normalize_name(name): index for index, name in enumerate(model_classes)}
    if any(indices.get(normalize_name(name), index) != index for index, name in enumerate(classes)):
        raise InputError(
            f'the model is trained on the classes {model_classes}, but the dataset has {classes}. '
            f"Set the dataset's metainfo=dict(classes={model_classes})."
        )
    return classes
