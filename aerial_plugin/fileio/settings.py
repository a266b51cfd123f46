"""The settings that a checkpoint stores with its weights for inference, as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..utils.errors import InputError

if TYPE_CHECKING:
    from mmengine import Config

# The key of the settings in a checkpoint's ``meta``, and the version of their format.
META_KEY = 'aerial_plugin'
FORMAT_VERSION = 1
_NON_PIXEL_STEPS = ('LoadImageFromFile', 'LoadAnnotations', 'ConvertBoxType', 'PackDetInputs')
_CHILD_KEYS = {'UFPDetector': ('coarse', 'fine'), 'TemporalDetector': ('detector',)}


class Settings(NamedTuple):
    """A model's config and its preprocessing."""

    model: dict
    transforms: list[dict]  # the steps of the test pipeline that change pixels
    classes: list[str]
    scope: str

    @classmethod
    def from_config(cls, cfg: Config, classes: Sequence[str] = ()) -> Settings:
        """Extract the settings of a config. ``classes`` defaults to those that its test set names, if any."""
        if 'model' not in cfg:
            raise InputError(f'{cfg.filename}: the config has no model')
        cfg_dict = cfg.to_dict()
        dataset = (cfg_dict.get('test_dataloader') or cfg_dict.get('val_dataloader') or {}).get('dataset', {})
        while 'dataset' in dataset or 'datasets' in dataset:
            dataset = dataset.get('dataset') or dataset['datasets'][0]
        pipeline = dataset.get('pipeline') or cfg_dict.get('test_pipeline', [])
        transforms = [step for step in pipeline if changes_pixels(step)]
        names = classes or (dataset.get('metainfo') or {}).get('classes', ())
        names = [names] if isinstance(names, str) else list(names)
        model = {key: value for key, value in cfg_dict['model'].items() if (key, value) != ('backbone', {})}
        return cls(model, transforms, names, cfg_dict.get('default_scope') or 'mmrotate')

    def to_json(self) -> str:
        """Serialize the settings. Raises ``TypeError`` if a value is not JSON serializable."""
        fields = {'model': self.model, 'transforms': self.transforms, 'classes': self.classes, 'scope': self.scope}
        return json.dumps({**fields, 'format': FORMAT_VERSION})

    @classmethod
    def from_json(cls, text: Any) -> Settings:
        """Parse the output of :meth:`to_json`. Raises ``ValueError`` for any other input."""
        try:
            fields = json.loads(text)
            version = fields.pop('format')
            if version != FORMAT_VERSION:
                raise ValueError(f'settings format must be {FORMAT_VERSION}, got {version}; upgrade aerial_plugin')
            return cls(fields['model'], fields['transforms'], fields['classes'], fields['scope'])
        except (TypeError, KeyError, AttributeError, json.JSONDecodeError):
            raise ValueError(f'invalid JSON in meta[{META_KEY!r}]') from None


def changes_pixels(step: dict) -> bool:
    """Return whether a pipeline step does more than load, pack or convert annotations."""
    return not str(step['type']).endswith(_NON_PIXEL_STEPS)


def get_checkpoint_classes(meta: dict) -> tuple[str, ...]:
    """Return the classes that mmengine recorded in a checkpoint's ``meta``, if any."""
    return tuple(meta.get('dataset_meta', {}).get('classes') or ())


def fill_num_classes(model: dict, get_classes: Callable[[], Sequence[str]]) -> None:
    """Replace each ``num_classes='auto'``. ``get_classes`` is called only if there is one, and must return a class."""
    heads = [node for node in iter_config_nodes(model) if node.get('num_classes') == 'auto']
    num_classes = len(get_classes()) if heads else None
    if num_classes == 0:
        raise InputError("num_classes is 'auto', but no class names are available; set it to an integer")
    for head in heads:
        head['num_classes'] = num_classes


def drop_initial_weights(model: dict) -> None:
    """Remove the settings that would load other weights, from a private path or the network."""
    for node in iter_config_nodes(model):
        node.pop('init_cfg', None)
        node.pop('pretrained', None)


def has_type(node: dict, name: str) -> bool:
    """Return whether the ``type`` of ``node`` is ``name``, with or without a scope."""
    return str(node.get('type')).rpartition('.')[2] == name


def get_child_roles(node: dict) -> list[str]:
    """Return the keys of ``node`` that hold wrapped detectors."""
    return [
        key
        for name, keys in _CHILD_KEYS.items()
        if has_type(node, name)
        for key in keys
        if isinstance(node.get(key), dict)
    ]


def iter_config_nodes(value: Any) -> Iterator[dict]:
    """Yield every dict nested in ``value``, outermost first."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for child in value:
            yield from iter_config_nodes(child)
