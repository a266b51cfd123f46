"""Comparison of an export with its torch model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...datasets import AerialDataset
from ...datasets.synthetic import make_video
from ...evaluation.protocols import PROTOCOLS
from ...fileio.video import read_image_or_frame
from ...inference.scoring import convert_to_instances, score_detections
from ...ops import rboxes_to_quads
from ...predictors.base import Predictor
from ...structures.detections import Detections
from ...structures.frame_context import FrameContext, StreamState
from ...structures.predictions import Predictions
from ...utils.errors import InputError
from ..detector import Detector

# Of each frame's top torch boxes, this fraction needs a match. The graph's approximate NMS may keep other boxes.
_TOP_K, _MIN_MATCH_FRACTION = 20, 0.6
_CORNER_TOLERANCE, _SCORE_TOLERANCE = 0.05, 0.002
_PSEUDO_LABEL_SCORE = 0.4


class AccuracyComparison(NamedTuple):
    """The AP50, in [0, 1], of the torch model and of its export."""

    torch_ap50: float
    export_ap50: float
    num_images: int


def verify_export(original: Predictor, exported: Predictor) -> float:
    """Compare two predictors on a synthetic clip whose size differs from the traced one.

    Returns:
        The fraction of the top boxes of ``original`` that ``exported`` reproduces.

    Raises:
        InputError: If that fraction is too low.
    """
    frames, is_matched = make_video(1, 3, (333, 250), pixels_per_metre=7).frames, []
    results = (_predict_frames(predictor, frames, exported.fusion is not None) for predictor in (original, exported))
    for expected, actual in zip(*results):
        expected = expected.select_top_k(0, _TOP_K)
        corner_errors = abs(rboxes_to_quads(expected.rboxes)[:, None] - rboxes_to_quads(actual.rboxes)).max((2, 3))
        score_errors = abs(expected.scores[:, None] - actual.scores)
        is_close = (corner_errors < _CORNER_TOLERANCE) & (score_errors < _SCORE_TOLERANCE)
        is_matched += (is_close & (expected.labels[:, None] == actual.labels)).any(1).tolist()
    match_fraction = float(np.mean(is_matched or [0]))
    if match_fraction < _MIN_MATCH_FRACTION:
        raise InputError(
            f"the export must reproduce at least {_MIN_MATCH_FRACTION:.0%} of the torch model's boxes, "
            f'got {match_fraction:.0%}; no file was written'
        )
    return match_fraction


def load_labeled_samples(root: Path, classes: Sequence[str]) -> list[dict]:
    """Load the ``val`` split of the dataset at ``root``, or all of it if it has none.

    If ``classes`` is a single name that the dataset lacks, all objects are loaded and count as that class.
    """
    dataset = AerialDataset(root, test_mode=True)
    if len(classes) > 1 or classes[0] in dataset.metainfo['classes']:
        dataset = AerialDataset(root, test_mode=True, metainfo=dict(classes=classes))
    return [dataset.get_data_info(index) for index in range(len(dataset))]


def compare_on_labels(original: Detector, exported: Detector, samples: Sequence[dict]) -> AccuracyComparison:
    """Score both detectors on labeled ``samples``, without temporal fusion."""
    images = (read_image_or_frame(sample['img_path'], sample['frame']) for sample in samples)
    expected, actual = zip(*((original(image), exported(image)) for image in images))
    return AccuracyComparison(_compute_ap50(samples, expected), _compute_ap50(samples, actual), len(samples))


def compare_without_labels(original: Detector, exported: Detector, paths: Sequence[Path]) -> AccuracyComparison:
    """Score both detectors against the confident boxes of ``original``. If it has none, both values are NaN."""
    expected, samples = original(list(paths)), []
    for detections in expected:
        num_confident = int((detections.scores > _PSEUDO_LABEL_SCORE).sum())
        columns = convert_to_instances(detections)
        samples.append(dict(gt_instances={name: column[:num_confident] for name, column in columns.items()}))
    actual = exported(list(paths))
    return AccuracyComparison(_compute_ap50(samples, expected), _compute_ap50(samples, actual), len(paths))


def _compute_ap50(samples: Iterable[dict], results: Sequence[Detections]) -> float:
    protocol = PROTOCOLS['plain']._replace(class_agnostic=len(results[0].classes) == 1)
    scorer = score_detections(samples, results, protocol)
    class_aps = scorer.compute_average_precisions(scorer.outcome)
    return float('nan') if np.isnan(class_aps).all() else float(np.nanmean(class_aps))


def _predict_frames(predictor: Predictor, frames: Sequence[np.ndarray], with_fusion: bool) -> list[Predictions]:
    stream = StreamState()
    contexts = [FrameContext('verification', index, stream) for index in range(len(frames))] if with_fusion else []
    return predictor.predict(frames, score_thr=0.0, contexts=contexts)
