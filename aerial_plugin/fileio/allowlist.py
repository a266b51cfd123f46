"""The types that the settings stored in a model file may reference."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from ..utils.dependencies import register_all_modules
from ..utils.errors import InputError
from .postprocess_settings import drop_unknown_test_cfg_keys
from .settings import META_KEY, Settings, drop_initial_weights, get_child_roles, has_type, iter_config_nodes

SCOPES = ('mmdet', 'mmrotate')
# Every bundled model and export names some of these, and looking them up would import all of mmrotate.
CORE_TYPES = {
    *('AngleClsHead', 'ChannelsLastPreprocessor', 'DenseUpsampleNeck', 'NearbyTopKAssigner', 'TemporalDetector'),
    *('TemporalFusionNeck', 'TinyYOLOBackbone', 'UFPDetector', 'UFPPreprocessor', 'mmdet.SingleStageDetector'),
}
# A registry imports any name that it does not know, and some registered classes call eval() or
# download. So the settings inside a file may name only classes from these modules.
_TRUSTED_MODULES = (
    'aerial_plugin.models.',
    'aerial_plugin.datasets.transforms.',
    'mmcv.cnn.bricks.',
    'mmcv.transforms.processing',
    'mmdet.datasets.transforms.transforms',
    *(f'mmdet.models.{name}' for name in ('backbones', 'necks', 'dense_heads', 'roi_heads', 'detectors', 'losses')),
    *(f'mmdet.models.task_modules.{name}' for name in ('assigners', 'samplers', 'coders', 'prior_generators')),
    'mmdet.models.data_preprocessors.',
    'mmengine.utils.dl_utils.parrots_wrapper',  # SyncBN
    'mmrotate.models.',
    'torch.nn.modules.',
)


def read_stored_settings(path: Path, meta: dict) -> Settings:
    """Return the settings in the ``meta`` of the checkpoint at ``path``.

    Raises:
        InputError: If they are missing or invalid, or reference a file or a type that is not allowlisted.
    """
    if META_KEY not in meta:
        raise InputError(f'{path} has no stored settings; pass its config with --config')
    try:
        settings = Settings.from_json(meta[META_KEY])
    except ValueError as error:
        raise InputError(f'{path}: {error}') from None
    drop_initial_weights(settings.model)
    drop_unknown_test_cfg_keys(settings.model)
    _drop_neck_fusion(settings.model)
    nodes = list(iter_config_nodes([settings.model, settings.transforms]))
    scopes = [settings.scope, *(node['_scope_'] for node in nodes if '_scope_' in node)]
    untrusted = [scope for scope in scopes if str(scope) not in SCOPES]
    untrusted += [node['type'] for node in nodes if 'type' in node and not _is_trusted(str(node['type']))]
    children = [node[role] for node in nodes for role in get_child_roles(node)]
    untrusted += [child[key] for child in children for key in ('config', 'checkpoint') if key in child]
    if untrusted:
        raise InputError(
            f'{path} references {untrusted[0]!r}, which stored settings may not; pass a config with --config'
        )
    return settings


def find_registered_classes(type_name: str) -> list[type]:
    """Return the registered classes named ``type_name``. Unlike ``Registry.get``, never import that name."""
    scope, _, name = type_name.rpartition('.')
    classes = []
    register_all_modules()
    for registries in (import_module(f'{package}.registry') for package in SCOPES if scope in ('', package)):
        for registry in (registries.MODELS, registries.TASK_UTILS, registries.TRANSFORMS):
            registry.import_from_location()
            classes += [table[name] for table in (registry.module_dict, registry.root.module_dict) if name in table]
    return classes


def _drop_neck_fusion(model: dict) -> None:
    """Version 0.5.0 stored ``neck=[..., TemporalFusionNeck]``, whose last step was the identity and is now rejected."""
    for necks in (node['neck'] for node in iter_config_nodes(model) if 'neck' in node):
        last_neck = necks[-1] if necks and isinstance(necks, list) else None
        if isinstance(last_neck, dict) and has_type(last_neck, 'TemporalFusionNeck'):
            necks.pop()


def _is_trusted(type_name: str) -> bool:
    if type_name in CORE_TYPES:
        return True
    classes = find_registered_classes(type_name)
    if not classes:  # heads look up their NMS and RoI layers in mmcv
        return type_name in import_module('mmcv.ops').__all__
    return all(cls.__module__.startswith(_TRUSTED_MODULES) for cls in classes)
