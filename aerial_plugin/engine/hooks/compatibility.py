"""A check that the components of a detector match each other and the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import SingleStageDetector, TwoStageDetector
from mmdet.structures.bbox import get_box_tensor
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from torch import Tensor, nn

from ...models import AngleClsHead, UFPDetector
from ...utils.errors import InputError
from ..checkpoints import unwrap_model

# The side of the probe image. Any stride up to this divides it.
_PROBE_SIZE = 128
_KNOWN_PACKAGES = ('aerial_plugin.', 'mmdet.', 'mmrotate.')


@HOOKS.register_module()
class PartsCheckHook(Hook):
    """Names the incorrect setting if channels, strides or box types do not match.

    Stock components would report a weight's shape, or silently train with wrong strides. Only models with a
    component of this plugin are checked.
    """

    _has_checked_boxes = False

    def before_run(self, runner: Runner) -> None:
        for name, detector in unwrap_model(runner.model).named_modules(prefix='model'):
            if not isinstance(detector, (SingleStageDetector, TwoStageDetector)):
                continue
            layers = nn.ModuleList(module for key, module in detector.named_children() if key != 'data_preprocessor')
            if _uses_package(layers, 'aerial_plugin'):
                modes = [(module, module.training) for module in detector.modules()]
                check_levels(detector.eval(), name)
                for module, mode in modes:
                    module.training = mode

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        # A batch that is cropped on the device holds rotated boxes for AngleClsHead, and no data samples.
        if not self._has_checked_boxes and isinstance(data_batch['data_samples'], list):
            self._has_checked_boxes, model = True, unwrap_model(runner.model)
            gt_instances = data_batch['data_samples'][0].get('gt_instances')
            if gt_instances is not None and 'bboxes' in gt_instances and _uses_package(model, 'aerial_plugin'):
                check_box_type(model, get_box_tensor(gt_instances.bboxes).shape[1])


@torch.no_grad()
def check_levels(detector: Any, name: str) -> None:
    """Pass a blank image through ``detector``, which is in evaluation mode and has the config key ``name``.

    Raises:
        InputError: If the ``in_channels`` or ``strides`` of its neck or head do not match the feature maps.
    """
    first_conv = next((module for module in detector.backbone.modules() if isinstance(module, nn.Conv2d)), None)
    if first_conv is None:
        return
    levels = detector.backbone(first_conv.weight.new_zeros(1, first_conv.in_channels, _PROBE_SIZE, _PROBE_SIZE))
    if detector.with_neck:
        levels = _check_input_channels(detector.neck, levels, f'{name}.neck')
    head_key = next((key for key in ('rpn_head', 'bbox_head') if key in detector._modules), '')
    head = getattr(detector, head_key, None)
    strides = getattr(getattr(head, 'prior_generator', head), 'strides', None)
    if head is None or strides is None:
        return
    head_strides = [int(torch.tensor(stride).max()) for stride in strides]
    feature_strides = [_PROBE_SIZE // level.shape[2] for level in levels]
    if [min(stride, _PROBE_SIZE) for stride in head_strides] != feature_strides:
        raise InputError(
            f'{name}.{head_key} has strides={head_strides}, but input feature strides are {feature_strides}'
        )
    _check_input_channels(head, levels, f'{name}.{head_key}')


def check_box_type(model: nn.Module, box_dim: int) -> None:
    """Raise ``InputError`` if ``model`` cannot be trained on ground-truth boxes of ``box_dim`` values."""
    if any(isinstance(module, (AngleClsHead, UFPDetector)) for module in model.modules()):
        return  # these accept any box type
    heads = [module for name, module in model.named_modules() if name.endswith('bbox_head')]
    if not heads or not all(type(head).__module__.startswith(_KNOWN_PACKAGES) for head in heads):
        return  # the box type of a custom head is unknown
    is_rotated = _uses_package(model, 'mmrotate')
    if is_rotated == (box_dim == 4):
        actual, expected = ('horizontal', 'rbox') if is_rotated else ('rotated', 'hbox')
        raise InputError(
            f"the training pipeline yields {actual} boxes, but the model requires box_type '{expected}'. Before "
            f"packing, add dict(type='mmrotate.ConvertBoxType', box_type_mapping=dict(gt_bboxes='{expected}'))."
        )


def _check_input_channels(module: nn.Module, levels: Sequence[Tensor], name: str) -> Any:
    try:
        return module(levels)
    except (RuntimeError, AssertionError, IndexError, ValueError) as error:
        raise InputError(
            f'{name}.in_channels is {getattr(module, "in_channels", "incorrect")}, but input feature channels are '
            f'{[level.shape[1] for level in levels]}'
        ) from error


def _uses_package(model: nn.Module, package: str) -> bool:
    components = (item for module in model.modules() for item in (module, getattr(module, 'bbox_coder', None)))
    return any(type(component).__module__.startswith(f'{package}.') for component in components)
