"""Loading of a checkpoint or a bundled model."""

from __future__ import annotations

from pathlib import Path

import torch
from mmengine import Config
from mmengine.device import get_device

from ..fileio.allowlist import read_stored_settings
from ..fileio.checkpoint import read_checkpoint
from ..fileio.model_config import build_standalone_settings, filter_state_dict, get_child_config, has_checkpoints
from ..fileio.settings import get_checkpoint_classes, has_type
from ..models import switch_to_deploy
from ..models.predictor import TorchPredictor, build_detector, load_weights
from ..predictors.region_planner import RegionPlanner
from ..predictors.two_pass import TwoPassPipeline, UFPTestConfig, get_planner_settings
from ..utils.dependencies import register_all_modules
from ..utils.errors import InputError
from ..utils.resources import find_model
from .loading import LoadedModel

DEFAULT_MODEL = 'vehicles'
# For a detector that was not trained on mosaics: objects at their original size, with a wide margin.
_PLAIN_PACKING = {'margin': 16, 'zoom_range': (1, 1)}
_PLAIN_TEST_CONFIG = UFPTestConfig(coarse_scale=0.5)


def load_model(model: str | Path | None, config: Path | None = None, device: str | None = 'cpu') -> LoadedModel:
    """Build a model for inference, with its norms folded.

    Args:
        model: A bundled model's name or a checkpoint. By default the checkpoints that ``config`` names, or else
            ``DEFAULT_MODEL``.
        config: Replaces the checkpoint's own settings. It is run as code.
        device: ``None`` is a GPU if there is one.

    Raises:
        InputError: If the model cannot be built, the weights do not match it, or ``device`` is not available.
    """
    classes: tuple[str, ...]
    torch_device, cfg = _resolve_device(device), _load_config(config) if config else None
    if model is None and cfg is not None and has_checkpoints(cfg.get('model', {})):
        path, weights, scope, classes = config, None, 'mmrotate', ()
        settings = cfg.to_dict()['model']
    else:
        path = find_model(model or DEFAULT_MODEL)
        weights, meta = read_checkpoint(path)
        stored = (
            build_standalone_settings(cfg, get_checkpoint_classes(meta)) if cfg else read_stored_settings(path, meta)
        )
        settings, scope, classes = stored.model, stored.scope, tuple(stored.classes)
        if not has_type(settings, 'UFPDetector'):
            settings = get_child_config(stored, 'coarse')
    try:
        if is_two_pass := has_type(settings, 'UFPDetector'):
            network = build_detector(settings, scope)
            pipeline = network.pipeline
        else:
            predictor = TorchPredictor(settings, 'model')
            planner = RegionPlanner(**get_planner_settings(_PLAIN_PACKING, predictor))
            network, pipeline = predictor.network, TwoPassPipeline(predictor, predictor, planner, _PLAIN_TEST_CONFIG)
            settings = {'coarse': settings, 'packing': _PLAIN_PACKING}
    except InputError:
        raise
    except (TypeError, KeyError, ValueError) as error:
        raise InputError(f'{config or path}: the model cannot be built: {error}') from error
    if weights is not None:
        load_weights(network, filter_state_dict(settings, weights), path, config or 'its stored settings')
    classes = classes or tuple(pipeline.fine.classes)
    num_classes = pipeline.fine.num_classes or len(classes)
    if classes and len(classes) != num_classes:
        raise InputError(f'{path}: the model has num_classes={num_classes}, but the classes are {list(classes)}')
    switch_to_deploy(network).to(torch_device)
    pipeline.coarse.is_deployed = pipeline.fine.is_deployed = True
    return LoadedModel(pipeline, classes or tuple(map(str, range(num_classes))), is_two_pass, settings)


def _load_config(path: Path) -> Config:
    register_all_modules()  # only a config can name datasets and hooks, which take a second to import
    from ..engine.runner import load_config

    return load_config(path)


def _resolve_device(name: str | None) -> torch.device:
    try:
        return torch.empty(0, device=name or get_device()).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f'device {name!r} is not available: {error}') from None
