"""Resolution of the detectors inside a wrapper, each from its own config and checkpoint."""

from __future__ import annotations

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from mmengine import Config
from torch import Tensor

from ..utils.errors import InputError
from ..utils.resources import config_path, find_model
from .allowlist import SCOPES, find_registered_classes, read_stored_settings
from .checkpoint import read_checkpoint
from .settings import (
    Settings,
    drop_initial_weights,
    fill_num_classes,
    get_checkpoint_classes,
    get_child_roles,
    has_type,
    iter_config_nodes,
)

FINE_PREFIX, FUSION_PREFIX = 'fine.', 'fusion.'
# The weights of a TemporalFusionNeck in a list of necks, in a checkpoint of version 0.5.0.
_NECK_FUSION_KEY = re.compile(r'(fine\.)?neck\.\d+\.method\.')


class ResolvedChild(NamedTuple):
    """A detector's settings, including its ``_scope_`` and ``transforms``, and its weights if it has any."""

    model: dict
    weights: dict[str, Tensor] | None
    classes: Sequence[str]


def resolve_child(spec: dict, role: str) -> ResolvedChild:
    """Read the config and the checkpoint that a wrapped detector references.

    Args:
        spec: The detector's settings; see ``UFPDetector``.
        role: The key of ``spec`` in its wrapper: ``'coarse'``, ``'fine'`` or ``'detector'``.

    Raises:
        InputError: If ``spec`` specifies no detector, or a file is missing or unreadable.
    """
    if not isinstance(spec, dict) or not {'type', 'config', 'checkpoint'} & {key for key in spec if spec[key]}:
        raise InputError(f'{role} must be a dict with a type, a config or a checkpoint, got {spec!r}')
    overrides = Config(dict(spec=spec)).to_dict()['spec']
    config, checkpoint = overrides.pop('config', None), overrides.pop('checkpoint', None)
    weights, meta = read_checkpoint(find_model(checkpoint)) if checkpoint else (None, {})
    base, classes = {}, get_checkpoint_classes(meta)
    if config or 'type' not in overrides:
        settings = (
            Settings.from_config(read_config(config), classes) if config else read_stored_settings(checkpoint, meta)
        )
        base, classes = get_child_config(settings, role), classes or tuple(settings.classes)
    merged = Config(dict(model=base))
    merged.merge_from_dict(dict(model=overrides))
    model = merged.to_dict()['model']
    if '_scope_' not in model:
        model['_scope_'] = _infer_scope(model)
    if weights is not None:
        drop_initial_weights(model)
        fill_num_classes(model, lambda: classes)
        fine = {name[len(FINE_PREFIX) :]: value for name, value in weights.items() if name.startswith(FINE_PREFIX)}
        coarse = {name: value for name, value in weights.items() if not name.startswith(FINE_PREFIX)}
        weights = filter_state_dict(model, fine if role == 'fine' and fine else coarse)
    return ResolvedChild(model, weights, classes)


def get_child_config(settings: Settings, role: str) -> dict:
    """Return a model's config for use as ``role`` in a wrapper. A wrapper is unwrapped; only 'coarse' keeps fusion."""
    model = {'_scope_': settings.scope, **settings.model, 'transforms': settings.transforms}
    if has_type(model, 'UFPDetector'):
        model = resolve_child(model.get(role) or model['coarse'], role).model
    if has_type(model, 'TemporalDetector') and role != 'coarse':
        model = {**resolve_child(model['detector'], 'detector').model, 'transforms': model.get('transforms', [])}
    return model


def filter_state_dict(model: dict, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return ``weights`` without the fusion's, unless the config ``model`` has a learned fusion."""
    if not any(has_type(node, 'TemporalFusionNeck') for node in iter_config_nodes(model)):
        weights = {name: value for name, value in weights.items() if not _NECK_FUSION_KEY.match(name)}
    if any(
        has_type(node, 'TemporalDetector') and (node.get('fusion') or {}).get('mode') != 'paper'
        for node in iter_config_nodes(model)
    ):
        return weights
    return {name: value for name, value in weights.items() if not name.startswith(FUSION_PREFIX)}


def inline_children(model: dict) -> dict:
    """Replace, in place, each detector in a wrapper by its resolved settings, and return ``model``."""
    for node in iter_config_nodes(model):  # the iteration descends into each replacement
        for role in get_child_roles(node):
            node[role] = resolve_child(node[role], role).model
    return model


def build_standalone_settings(cfg: Config, classes: Sequence[str] = ()) -> Settings:
    """Return a config's settings with every reference to another file resolved or removed."""
    settings = Settings.from_config(cfg, classes)
    drop_initial_weights(inline_children(settings.model))
    fill_num_classes(settings.model, lambda: settings.classes)
    return settings


def has_checkpoints(model: dict) -> bool:
    """Return whether each wrapped detector in the config ``model`` names its own checkpoint."""
    children = [model[role] for role in get_child_roles(model)]
    return bool(children) and all(child.get('checkpoint') or has_checkpoints(child) for child in children)


def read_config(name: str | Path) -> Config:
    """Read a config file, or a stock config such as ``mmdet::gfl/gfl_r50_fpn_1x_coco.py``. It is run as code.

    Raises:
        InputError: If there is no such file.
    """
    # mmengine's get_config would try to install the package.
    package, _, relative_path = str(name).partition('::')
    path = (
        Path(str(import_module(package).__file__)).parent / '.mim/configs' / relative_path
        if package in SCOPES
        else Path(name)
    )
    if path.parts[:1] == ('configs',) and not path.is_file():  # the manual's commands work outside a checkout too
        path = Path(config_path(path.relative_to('configs')))
    if not path.is_file():
        raise InputError(f'{name}: no such config file')
    return Config.fromfile(str(path))


def _infer_scope(model: dict) -> str:
    """Each library names its own types without a prefix, and mmrotate's modules prefix those of mmdet."""
    classes = (
        cls for node in iter_config_nodes(model) if 'type' in node for cls in find_registered_classes(str(node['type']))
    )
    return 'mmrotate' if any(cls.__module__.startswith('mmrotate.') for cls in classes) else 'mmdet'
