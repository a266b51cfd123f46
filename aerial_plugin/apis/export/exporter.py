"""``aerial export``: tracing, verification, quantization and scoring."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...fileio.export import PREFIXES, add_metadata
from ...fileio.images import read_image
from ...fileio.model_config import resolve_child
from ...fileio.onnx_file import import_onnx, is_onnx
from ...fileio.settings import Settings
from ...inference.loading import LoadedModel
from ...inference.torch_loading import load_model
from ...models.dense_heads.postprocessing import PostprocessConfig
from ...models.predictor import TorchPredictor
from ...utils.errors import InputError
from ...utils.paths import write_atomically
from ..detector import DEFAULT_SCORE_THR, Detector
from . import verification
from .graph import DetectorGraph
from .quantization import quantize_model

# At most this many images calibrate the quantization, and as many others measure its effect on the AP.
_MAX_IMAGES = 100
_CALIBRATION_SIDE = 1024
_SCORING_THRESHOLD = 0.05


class ExportReport(NamedTuple):
    """The results of an export's verification."""

    match_fraction: float  # of the torch model's top boxes that the float32 graph reproduces
    comparison: verification.AccuracyComparison | None


def export_model(
    model: str | Path | None,
    config: Path | None,
    output_path: Path,
    fusion: bool = True,
    calibration_paths: Sequence[Path] = (),
    data_root: Path | None = None,
) -> ExportReport:
    """Write a model as one ONNX file, and verify it against torch.

    Args:
        model: As for ``Detector``, like ``config``.
        output_path: The ``.onnx`` file to write.
        fusion: Include the learned fusion, if the model has one.
        calibration_paths: If given, the images with which to quantize to INT8.
        data_root: If given, a labeled dataset on which to compare the AP50.

    Returns:
        The report. Its ``comparison`` is ``None`` without ``calibration_paths`` and ``data_root``.

    Raises:
        InputError: If the model cannot be exported, or the export fails verification. No file is written then.
    """
    if not is_onnx(output_path):
        raise InputError(f'--out must end in .onnx, got {str(output_path)!r}')
    loaded = load_model(model, config)
    samples = verification.load_labeled_samples(data_root, loaded.classes) if data_root else []
    predictors: dict[str, Any] = {'coarse': loaded.pipeline.coarse}
    if loaded.has_fine_network:
        predictors['fine'] = loaded.pipeline.fine
    graphs = {role: DetectorGraph(predictors[role].network, fusion and role == 'coarse') for role in predictors}
    settings = _build_settings(loaded, predictors, graphs)
    traced = {role: graph.to_onnx(DEFAULT_SCORE_THR) for role, graph in graphs.items()}
    with write_atomically(output_path) as path:
        _write_graphs(path, traced, settings)
        pipeline = Detector(path, float32=True).model.pipeline
        match_fraction = min(map(verification.verify_export, predictors.values(), (pipeline.coarse, pipeline.fine)))
        if calibration_paths:
            for role, predictor in predictors.items():
                images = map(partial(_read_calibration_image, predictor), _subsample_paths(calibration_paths[::2]))
                traced[role] = quantize_model(traced[role], images)
            _write_graphs(path, traced, settings)
        if not samples and not calibration_paths:
            return ExportReport(match_fraction, None)
        detectors = (
            Detector(model, config, _SCORING_THRESHOLD, device='cpu', fusion=fusion),
            Detector(path, score_thr=_SCORING_THRESHOLD),
        )
        if samples:
            return ExportReport(match_fraction, verification.compare_on_labels(*detectors, samples))
        held_out_paths = _subsample_paths(calibration_paths[1::2] or calibration_paths)
        return ExportReport(match_fraction, verification.compare_without_labels(*detectors, held_out_paths))


def _build_settings(
    loaded: LoadedModel, predictors: dict[str, TorchPredictor], graphs: dict[str, DetectorGraph]
) -> Settings:
    """Collect the settings that a ``Detector`` needs in addition to the graphs."""
    model = dict(
        packing=loaded.settings.get('packing'),
        test_cfg=asdict(loaded.pipeline.replace_score_thr(DEFAULT_SCORE_THR).config),
    )
    for role, graph in graphs.items():
        model[role] = fields = dict(
            transforms=resolve_child(loaded.settings[role], role).model.get('transforms', []),
            num_classes=predictors[role].num_classes,
            angle_version=graph.detector.bbox_head.angle_version,
            max_per_img=PostprocessConfig.from_test_cfg(graph.detector.bbox_head.test_cfg).max_per_img,
            pad_size_divisor=graph.normalization.pad_size_divisor,
            pad_colour=graph.normalization.pad_color,
        )
        if graph.fusion:
            fields['fusion'] = dict(
                in_channels=graph.fusion.in_channels,
                strides=graph.fusion.strides,
                min_similarity=predictors[role].fusion.min_similarity,
            )
    return Settings(dict(model, is_two_pass=loaded.is_two_pass), [], list(loaded.classes), 'mmrotate')


def _write_graphs(path: Path, traced: dict[str, Any], settings: Settings) -> None:
    onnx, model = import_onnx(), copy.deepcopy(traced['coarse'])
    if 'fine' in traced:
        fine = onnx.compose.add_prefix_graph(traced['fine'].graph, PREFIXES['fine'])
        # With this default, a caller need not feed the second graph.
        fine.initializer.append(onnx.numpy_helper.from_array(np.zeros((1, 32, 32, 3), np.uint8), fine.input[0].name))
        for axis in (axis for value in (*fine.input, *fine.output) for axis in value.type.tensor_type.shape.dim):
            if axis.dim_param:
                axis.dim_param = PREFIXES['fine'] + axis.dim_param
        model.graph.MergeFrom(fine)
    del model.graph.value_info[:]
    add_metadata(model, settings)
    path.write_bytes(model.SerializeToString())


def _subsample_paths(paths: Sequence[Path]) -> Sequence[Path]:
    return paths[:: -(-len(paths) // _MAX_IMAGES)]


def _read_calibration_image(predictor: TorchPredictor, path: Path) -> np.ndarray:
    """Return a center crop of the network's input."""
    image = predictor.transform(read_image(path))['img']
    top, left = (max(side - _CALIBRATION_SIDE, 0) // 2 for side in image.shape[:2])
    return image[top : top + _CALIBRATION_SIDE, left : left + _CALIBRATION_SIDE]
