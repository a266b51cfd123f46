"""Compact checkpoints for distribution."""

from __future__ import annotations

from pathlib import Path

import torch

from ..engine.runner import load_config
from ..fileio.checkpoint import read_checkpoint
from ..fileio.model_config import build_standalone_settings, filter_state_dict
from ..fileio.settings import META_KEY, get_checkpoint_classes
from ..inference.torch_loading import load_model
from ..utils.errors import InputError
from ..utils.paths import write_atomically


def publish_checkpoint(source: Path, target: Path, config: Path | None = None) -> None:
    """Write a checkpoint with only float16 weights, classes and settings. ``load_from`` accepts it too.

    Args:
        source: A training checkpoint.
        target: The file to write.
        config: Store its model settings instead of those in ``source``.

    Raises:
        InputError: If ``target`` is ``source``, there are no settings, or the weights do not match ``config``.
    """
    if target.exists() and target.samefile(source):
        raise InputError(f'the output file must differ from the checkpoint, got {target} for both')
    weights, meta = read_checkpoint(source)
    if config:
        load_model(source, config)
        settings = build_standalone_settings(load_config(config), get_checkpoint_classes(meta))
        weights, meta[META_KEY] = filter_state_dict(settings.model, weights), settings.to_json()
    if META_KEY not in meta:
        raise InputError(f'{source} has no stored settings; pass its config with --config')
    half_weights = {name: _convert_to_half(tensor) for name, tensor in weights.items()}
    dataset_meta = dict(classes=get_checkpoint_classes(meta))
    with write_atomically(target) as temporary_path, temporary_path.open('wb') as file:
        torch.save(dict(state_dict=half_weights, meta={META_KEY: meta[META_KEY], 'dataset_meta': dataset_meta}), file)


def _convert_to_half(tensor: torch.Tensor) -> torch.Tensor:
    # Norm statistics are few, and may not fit in float16.
    return tensor.half() if tensor.is_floating_point() and tensor.dim() > 1 else tensor
