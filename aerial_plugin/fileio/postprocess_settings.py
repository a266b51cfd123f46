"""The valid keys of ``AngleClsHead``'s ``test_cfg``, for configs and for the settings stored in checkpoints."""

from __future__ import annotations

from difflib import get_close_matches
from typing import Any

from ..utils.errors import InputError
from .settings import has_type, iter_config_nodes

_TOP_LEVEL_KEYS = ('score_thr', 'nms_pre', 'merge_cell', 'vote_radius', 'min_bbox_size', 'max_per_img')
_NMS_KEYS = ('iou_threshold', 'class_agnostic')
_VALID_KEYS = (*_TOP_LEVEL_KEYS, *(f'nms.{key}' for key in ('type', *_NMS_KEYS)))
# The stock names of greedy NMS. The head's boxes are rotated, so both mean the same.
_NMS_TYPES = ('nms', 'nms_rotated')


def parse_test_cfg(test_cfg: dict) -> dict[str, Any]:
    """Validate and flatten the ``test_cfg`` of an ``AngleClsHead``.

    Returns:
        Its top-level settings and those in ``nms``, except ``nms.type``.

    Raises:
        InputError: If a key is unknown, ``nms`` is not a dict, or ``nms.type`` is not a greedy NMS.
    """
    settings = dict(test_cfg.items())
    nms = settings.pop('nms', {})
    if not isinstance(nms, dict):
        raise InputError(f'AngleClsHead requires test_cfg.nms to be a dict, got {nms!r}')
    nms = dict(nms.items())
    if (nms_type := nms.pop('type', 'nms')) not in _NMS_TYPES:
        raise InputError(f'AngleClsHead requires test_cfg.nms.type to be one of {_NMS_TYPES}, got {nms_type!r}')
    unknown_keys = [key for key in settings if key not in _TOP_LEVEL_KEYS]
    unknown_keys += [f'nms.{key}' for key in nms if key not in _NMS_KEYS]
    if unknown_keys:
        (nearest_key,) = get_close_matches(unknown_keys[0], _VALID_KEYS, n=1, cutoff=0)
        raise InputError(
            f'AngleClsHead has no setting test_cfg.{unknown_keys[0]}; the nearest valid key is test_cfg.{nearest_key}'
        )
    return settings | nms


def drop_unknown_test_cfg_keys(model: dict) -> None:
    """Remove, in place, the ``test_cfg`` settings that :func:`parse_test_cfg` rejects and version 0.5.0 ignored.

    That version read each valid key both at the top level and in ``nms``. A misplaced key is therefore moved, so that
    the model's detections do not change.

    Args:
        model: A model's stored settings. Only an ``AngleClsHead`` and the detector that contains it are modified.
    """
    for node in iter_config_nodes(model):
        head, test_cfg = node.get('bbox_head', node), node.get('test_cfg')
        if isinstance(head, dict) and has_type(head, 'AngleClsHead') and isinstance(test_cfg, dict):
            nms = test_cfg.pop('nms', None)
            settings = test_cfg | (nms if isinstance(nms, dict) else {})
            node['test_cfg'] = {key: value for key, value in settings.items() if key in _TOP_LEVEL_KEYS}
            if nms is not None or settings.keys() & _NMS_KEYS:
                node['test_cfg']['nms'] = {key: value for key, value in settings.items() if key in _NMS_KEYS}
