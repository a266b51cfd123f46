"""Validation of a config's top-level keys, and the settings that follow from ``data_root`` and the hardware."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import product

import torch
from mmengine import Config
from mmengine.device import get_device

from ..fileio.settings import has_type, iter_config_nodes
from ..utils.errors import InputError
from ..utils.resources import MODEL_SCHEME, list_bundled_models

LOADER_KEYS = ('train_dataloader', 'val_dataloader', 'test_dataloader')
_EVALUATOR_KEYS = ('val_evaluator', 'test_evaluator')
# The top-level keys that AerialRunner, mmengine or the stock tools read. Any other is a variable of its config file.
_VALID_KEYS = (
    *LOADER_KEYS,
    *_EVALUATOR_KEYS,
    *('model', 'data_preprocessor', 'data_root', 'default_data_root', 'work_dir', 'load_from', 'resume'),
    *('train_cfg', 'val_cfg', 'test_cfg', 'optim_wrapper', 'param_scheduler', 'auto_scale_lr', 'randomness'),
    *('default_hooks', 'custom_hooks', 'custom_imports', 'default_scope', 'runner_type', 'launcher', 'env_cfg'),
    *('log_processor', 'log_level', 'visualizer', 'experiment_name', 'tta_model', 'tta_pipeline', 'compile'),
    *('model_wrapper_cfg', 'find_unused_parameters', 'sync_bn', 'activation_checkpointing', 'efficient_conv_bn_eval'),
)
# The sections whose keys are often written at the top level by mistake.
_SECTIONS = ('train_cfg', 'train_dataloader', 'optim_wrapper.optimizer', 'randomness', 'model.test_cfg')
# load_form scores 0.89 against load_from. The common variable test_pipeline scores 0.88 against tta_pipeline.
_MIN_TYPO_SIMILARITY = 0.885
# With at most this many threads, a loader process slows the threads that run the model.
_MAX_THREADS_WITHOUT_WORKERS = 4


def resolve_config(cfg: Config, file_cfg: Config, options: dict | None = None) -> None:
    """Validate the top-level keys, then set the data paths, the number of loader processes and ``resume``, in place.

    Args:
        cfg: The config with ``--cfg-options`` applied.
        file_cfg: The config as its file defines it. A path or ``num_workers`` that differs in ``cfg`` is kept.
        options: Values by dotted key that are kept even if they equal the file's.

    Raises:
        InputError: If a top-level key is misspelled. The message names the nearest valid key.
    """
    _check_keys(cfg, file_cfg)
    _move_data_paths(cfg, file_cfg)
    if get_device() == 'cpu' and torch.get_num_threads() <= _MAX_THREADS_WITHOUT_WORKERS:
        for key in filter(cfg.get, LOADER_KEYS):
            if cfg[key].get('num_workers') in (0, (file_cfg.get(key) or {}).get('num_workers')):
                cfg[key].update(num_workers=0, persistent_workers=False)
    cfg.merge_from_dict(options or {})
    # A bundled model has no training state, so it can only provide the initial weights.
    if cfg.get('resume') and str(cfg.get('load_from')).removeprefix(MODEL_SCHEME) in list_bundled_models():
        cfg.resume = 'auto'


def check_option_keys(keys: Iterable[str], file_cfg: Config) -> None:
    """Validate the dotted ``keys`` of ``--cfg-options`` against the config as its file defines it.

    Raises:
        InputError: If a key addresses a variable of the file, whose value was copied when the file was read.
    """
    for key in keys:
        if (name := key.partition('.')[0]) in file_cfg and name not in _VALID_KEYS:
            raise InputError(
                f'--cfg-options: {key!r} has no effect, since {name!r} is a variable of {file_cfg.filename}. Set the '
                'key that it is assigned to, such as train_dataloader.dataset.val_share or train_cfg.max_epochs'
            )


def _check_keys(cfg: Config, file_cfg: Config) -> None:
    nested_keys = {}
    for section in reversed(_SECTIONS):
        node = cfg
        for name in section.split('.'):
            node = node.get(name) or {}
        nested_keys.update({key: f'{section}.{key}' for key in node})
    valid_keys = {key: key for key in _VALID_KEYS}
    for key in sorted(cfg.keys() - file_cfg.keys() - valid_keys.keys()):
        _raise_unknown_key(key, '--cfg-options', nested_keys | valid_keys, min_similarity=0)
    # A dumped config has no base, and keeps the variables of its sources without the statements that read them.
    candidates = nested_keys | valid_keys if '_base_' in file_cfg.text else valid_keys
    for key, filename in _iter_unread_variables(file_cfg):
        if key not in valid_keys:
            _raise_unknown_key(key, filename, candidates, _MIN_TYPO_SIMILARITY)
    for node in iter_config_nodes(cfg.get('model')):
        # AngleClsHead ignores the other keys, which a config may inherit from a stock head.
        if isinstance(head := node.get('bbox_head'), dict) and has_type(head, 'AngleClsHead'):
            for key in sorted(set(node.get('train_cfg') or ()) - {'assigner'}):
                _raise_unknown_key(key, "AngleClsHead's train_cfg", {'assigner': 'assigner'}, _MIN_TYPO_SIMILARITY)


def _raise_unknown_key(key: str, source: str, candidates: dict[str, str], min_similarity: float) -> None:
    """Raise if a name in ``candidates``, which maps names to full keys, is at least this similar to ``key``."""
    if matches := get_close_matches(key, candidates, 1, min_similarity):
        raise InputError(f'{source}: unknown config key {key!r}; the nearest valid key is {candidates[matches[0]]!r}')


def _iter_unread_variables(cfg: Config) -> Iterator[tuple[str, str]]:
    """Yield each top-level name that no statement reads, with its file. Stock config files are skipped."""
    code = re.sub(r'(?m)(^|\s)#.*', '', cfg.text)
    # Config.text holds the path and then the content of each file.
    parts = re.split(r'(?m)^(\S.*\.py)$', code)
    for filename, text in zip(parts[1::2], parts[2::2]):
        for name in re.findall(r'(?m)^(\w+) *=', text) if '.mim' not in filename else ():
            if name in cfg and not re.search(rf'\b{name}\b(?! *=[^=])', code):
                yield name, filename


def _move_data_paths(cfg: Config, file_cfg: Config) -> None:
    """Configs copy ``data_root`` into their datasets as they load, so each copy has to change."""
    file_root, root = (str(config.get('data_root') or '') for config in (file_cfg, cfg))
    default_root, new_paths = file_cfg.get('default_data_root'), {}
    for node, key in _iter_path_fields(file_cfg):
        path = str(node[key] or '')
        # A derived config may set only data_root. A path that it has moved itself may lie under default_root too.
        if default_root and not (_is_under(path, file_root) and _is_under(file_root, default_root)):
            path = _replace_root(path, default_root, file_root) or path
        if root != file_root:
            path = _replace_root(path, file_root, root) or (root if key == 'data_root' else path)
        new_paths[key, node[key]] = path or node[key]
    for node, key in _iter_path_fields(cfg):
        node[key] = new_paths.get((key, node[key]), node[key])
    if root:
        cfg.data_root = cfg.default_data_root = root


def _iter_path_fields(cfg: Config) -> Iterator[tuple[dict, str]]:
    nodes = iter_config_nodes([cfg.get(key) for key in (*LOADER_KEYS, *_EVALUATOR_KEYS)])
    fields = product(nodes, ('data_root', 'ann_file'))
    return ((node, key) for node, key in fields if key in node and not isinstance(node[key], list))


def _replace_root(path: str, old_root: str, new_root: str) -> str | None:
    if not old_root or not _is_under(path, old_root):
        return None
    prefix = os.path.join(old_root, '')
    return os.path.join(new_root, path.removeprefix(prefix)) if path.startswith(prefix) else new_root


def _is_under(path: str, directory: str) -> bool:
    return os.path.join(path, '').startswith(os.path.join(directory, ''))
