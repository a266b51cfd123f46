"""Finding a run's checkpoints, and loading one into a model without running its code."""

from __future__ import annotations

import logging
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
from mmengine import Config
from mmengine.logging import print_log
from mmengine.model import BaseTTAModel, is_model_wrapper
from mmengine.runner import CheckpointLoader
from mmengine.runner.checkpoint import load_from_http, load_from_local
from torch import Tensor, nn

from ..fileio.checkpoint import read_full_checkpoint
from ..fileio.model_config import FINE_PREFIX
from ..utils.errors import InputError
from ..utils.paths import get_natural_sort_key
from ..utils.resources import MODEL_SCHEME, find_model

_URL_PREFIXES = ('http://', 'https://')
# Fine-tuning may add layers, but a checkpoint without this fraction of the backbone is of another architecture.
_MIN_BACKBONE_FRACTION = 0.5
_MAX_LISTED_KEYS = 5


@CheckpointLoader.register_scheme(MODEL_SCHEME)
def load_from_restricted(filename: str, map_location: Any = None) -> dict:
    """Read ``aerial://NAME``, a file or a URL with :func:`.read_full_checkpoint`, as a ``CheckpointLoader`` scheme."""
    if not filename.startswith(_URL_PREFIXES):
        return read_full_checkpoint(find_model(filename), map_location or 'cpu')
    path = Path(torch.hub.get_dir(), 'checkpoints', Path(urlparse(filename).path).name)  # torch.hub's cache entry
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(filename, str(path))
    return read_full_checkpoint(path, map_location or 'cpu')


@contextmanager
def use_restricted_loaders() -> Iterator[None]:
    """Replace mmengine's loaders of files and URLs, which run any code in a pickle, within the block."""
    CheckpointLoader.register_scheme(('', *_URL_PREFIXES), load_from_restricted, force=True)
    try:
        yield
    finally:
        CheckpointLoader.register_scheme('', load_from_local, force=True)
        CheckpointLoader.register_scheme(_URL_PREFIXES, load_from_http, force=True)


def unwrap_model(model: Any) -> Any:
    """Return the detector inside any wrappers for distributed training and test-time augmentation."""
    return unwrap_model(model.module) if is_model_wrapper(model) or isinstance(model, BaseTTAModel) else model


def load_matching_weights(model: nn.Module, weights: dict[str, Tensor], source: str, is_fine_tuning: bool) -> None:
    """Load the tensors whose names and shapes match the model's.

    Args:
        model: A detector, which may be wrapped.
        weights: A state dict. Tensors of another shape are removed from it.
        source: The checkpoint's name, for messages.
        is_fine_tuning: Whether only half of the backbone's tensors have to match. Otherwise all of the model's do.

    Raises:
        InputError: If ``weights`` does not match. The message lists the keys.
    """
    model = unwrap_model(model)
    state = model.state_dict()
    has_fine_weights = any(key.startswith(FINE_PREFIX) for key in weights)
    for key in state.keys() & weights.keys():
        if getattr(weights[key], 'shape', None) != getattr(state[key], 'shape', None):
            del weights[key]
    try:
        missing_keys, unexpected_keys = model.load_state_dict(weights, strict=False)
    except RuntimeError as error:  # a shape mismatch under a key that a module has renamed
        raise InputError(f'state dict of {source} does not match the model: {str(error)[:400]}') from None

    # A plain checkpoint initializes the coarse detector alone.
    fine_predictor = getattr(model, 'fine_predictor', None)
    skips_fine = fine_predictor and not has_fine_weights and (is_fine_tuning or fine_predictor.has_checkpoint)

    def filter_keys(keys: Collection[str]) -> list[str]:
        keys = [key for key in keys if not key.endswith('num_batches_tracked')]
        return [key for key in keys if not (skips_fine and key.startswith(FINE_PREFIX))]

    missing_keys = filter_keys(missing_keys)
    if is_fine_tuning:
        marker = 'backbone.' if any('backbone.' in key for key in state) else ''
        missing_count, total_count = (sum(marker in key for key in keys) for keys in (missing_keys, filter_keys(state)))
        is_match, unexpected_keys = total_count - missing_count >= _MIN_BACKBONE_FRACTION * total_count, []
    else:
        # The fusion and the fine detector are optional. Other surplus layers belong to a deeper network.
        children = {name for name, module in model.named_children() if name != 'data_preprocessor'}
        paths = [key.split('.') for key in unexpected_keys]
        unexpected_keys = ['.'.join(path) for path in paths if path[0] in children and not {'fusion', 'fine'} & {*path}]
        is_match = not missing_keys and not unexpected_keys
    if not is_match:
        details = _format_keys('missing keys (absent or of another shape)', missing_keys)
        details += _format_keys('unexpected keys', unexpected_keys)
        raise InputError(f'state dict of {source} does not match the model: {"; ".join(details)}')
    for details_line in _format_keys('tensors keep their initial values', missing_keys):
        print_log(f'Fine-tuning from {source}: {details_line}', 'current', logging.WARNING)


def get_checkpoint_directory(cfg: Config) -> Path:
    """Return the directory that the config's ``CheckpointHook`` writes to."""
    out_dir = get_default_hook(cfg, 'checkpoint').get('out_dir')
    return Path(cfg.work_dir) if out_dir in (None, cfg.work_dir) else Path(out_dir, Path(cfg.work_dir).name)


def list_checkpoints(cfg: Config) -> list[Path]:
    """Return the periodic checkpoints of the run in ``cfg.work_dir``, latest first."""
    template, directory = get_default_hook(cfg, 'checkpoint').get('filename_tmpl'), get_checkpoint_directory(cfg)
    patterns = [re.sub(r'\{.*\}', '[0-9]*', template)] if template else ['iter_[0-9]*.pth', 'epoch_[0-9]*.pth']
    paths = [path for pattern in patterns for path in directory.glob(pattern)]
    # Copied files may all have the same modification time.
    return sorted(paths, key=lambda path: (int(path.stat().st_mtime), get_natural_sort_key(path)), reverse=True)


def find_latest_valid_checkpoint(cfg: Config) -> Path | None:
    """Return the run's latest complete checkpoint. mmengine writes in place, so a killed run may truncate the last."""
    return next(filter(_is_complete, list_checkpoints(cfg)), None)


def get_default_hook(cfg: Config, name: str) -> dict:
    """Return the settings in ``cfg.default_hooks[name]``, or an empty dict."""
    return (cfg.get('default_hooks') or {}).get(name) or {}


def _format_keys(description: str, keys: list[str]) -> list[str]:
    listed = ', '.join(keys[:_MAX_LISTED_KEYS]) + ', ...' * (len(keys) > _MAX_LISTED_KEYS)
    return [f'{len(keys)} {description}: {listed}'] if keys else []


def _is_complete(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False
