"""Configs for mmdet's inference APIs and the tools built on them."""

from __future__ import annotations

from pathlib import Path

from mmengine import Config

from ..engine.runner import load_config
from ..fileio.allowlist import read_stored_settings
from ..fileio.checkpoint import read_checkpoint
from ..fileio.model_config import build_standalone_settings
from ..fileio.settings import get_checkpoint_classes, get_child_roles, has_type
from ..predictors.input_transform import convert_sizes_to_tuples
from ..utils.resources import find_model


def build_mmdet_config(model: str | Path, config: str | Path | None = None, horizontal: bool = False) -> Config:
    """Build a config for ``init_detector``, ``DetInferencer`` or SAHI that needs no file but the checkpoint.

    Args:
        model: A checkpoint or a bundled model's name.
        config: Replaces the checkpoint's stored settings. It is run as code.
        horizontal: Predict the xyxy box around each rotated box. SAHI reads every box as xyxy.

    Raises:
        InputError: If the checkpoint is unreadable, or has no stored settings and ``config`` is not given.
    """
    path = find_model(model)
    meta = read_checkpoint(path)[1]
    if config:
        settings = build_standalone_settings(load_config(Path(config)), get_checkpoint_classes(meta))
    else:
        settings = read_stored_settings(path, meta)
    detector = dict(settings.model, _scope_=settings.scope)
    if horizontal:
        detector = dict(type='HorizontalBoxDetector', detector=detector)
    if horizontal or get_child_roles(detector):
        detector['backbone'] = {}
    pipeline: list[dict] = [dict(type='LoadImageFromFile')]
    for step in settings.transforms:
        pipeline.append({'_scope_': settings.scope, **convert_sizes_to_tuples(step)})
        if has_type(step, 'RotatedResize'):  # without ground truth, the two are equal
            pipeline[-1]['type'] = 'mmdet.Resize'
    # SAHI requires a step named Resize, and sets its scale to image_size. A second one would overwrite scale_factor.
    if not any(has_type(step, 'Resize') for step in pipeline):
        pipeline.insert(1, dict(type='mmdet.Resize', scale_factor=1.0, keep_ratio=True))
    pipeline.append(dict(type='mmdet.PackDetInputs'))
    loader = dict(dataset=dict(type='AerialDataset', metainfo=dict(classes=settings.classes), pipeline=pipeline))
    is_rotated = settings.scope == 'mmrotate' and not horizontal
    visualizer = dict(type='mmrotate.RotLocalVisualizer' if is_rotated else 'mmdet.DetLocalVisualizer')
    # SAHI reads train_dataloader to find out whether the model predicts masks.
    loaders = dict(train_dataloader=loader, test_dataloader=loader)
    return Config(dict(model=detector, default_scope=settings.scope, visualizer=visualizer, **loaders))
