"""A model that is ready to run, and its loading from an ONNX export."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..fileio.export import read_export
from ..predictors.region_planner import RegionPlanner
from ..predictors.two_pass import TwoPassPipeline, UFPTestConfig, get_planner_settings
from ..utils.errors import InputError
from ..utils.resources import find_model
from .onnx_predictor import OnnxPredictor
from .runtimes import Runtime


class LoadedModel(NamedTuple):
    """A model's predictors and class names. A plain detector serves as both passes."""

    pipeline: TwoPassPipeline
    classes: tuple[str, ...]
    is_two_pass: bool  # whether it was configured as a ``UFPDetector``
    settings: dict  # ``coarse``, ``packing`` and ``test_cfg``, and perhaps ``fine``

    @property
    def has_fine_network(self) -> bool:
        """Whether the fine pass has weights of its own."""
        return self.settings.get('fine') is not None


def load_export(path: Path, runtime: Runtime) -> LoadedModel:
    """Load a file of ``aerial export``. It imports torch only for fusion, or for a model that resizes its input.

    Raises:
        InputError: If the file is no valid export, or ``runtime`` cannot run it.
    """
    export = read_export(find_model(path))
    settings, classes = export.settings.model, tuple(export.settings.classes)
    try:
        coarse = OnnxPredictor(export, 'coarse', runtime)
        fine = (OnnxPredictor(export, 'fine', runtime) if 'fine' in settings else coarse).copy_for_mosaics()
        if fine.num_classes != len(classes):
            raise ValueError(f'num_classes={fine.num_classes}, but classes={list(classes)}')
        packing = {
            key: value for key, value in get_planner_settings(settings['packing'], fine).items() if key != 'type'
        }
        pipeline = TwoPassPipeline(coarse, fine, RegionPlanner(**packing), UFPTestConfig(**settings['test_cfg']))
        return LoadedModel(pipeline, classes, settings['is_two_pass'], settings)
    except InputError:
        raise
    except (TypeError, KeyError, ValueError) as error:
        raise InputError(f'{path}: invalid settings in its metadata ({error})') from error
