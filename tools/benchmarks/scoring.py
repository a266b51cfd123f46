"""AP of a ``Detector``'s results, and of sample dicts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from aerial_plugin import Detections
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.evaluation import AerialMetric
from aerial_plugin.evaluation.protocols import PROTOCOLS
from aerial_plugin.inference.scoring import score_detections

_VEHICLE_NAMES = 'car', 'van', 'truck', 'bus', 'minibus', 'small-vehicle', 'large-vehicle'
AS_VEHICLES: dict[str, Any] = dict(
    metainfo=dict(classes=('vehicle',)), class_map=dict.fromkeys(_VEHICLE_NAMES, 'vehicle')
)


def get_data_infos(dataset: AerialDataset) -> list[dict]:
    """Return ``get_data_info`` of every image."""
    return [dataset.get_data_info(index) for index in range(len(dataset))]


def compute_ap50(
    infos: Sequence[dict],
    results: Iterable[Detections],
    protocol: str = 'plain',
    size_range: Sequence[float] | None = None,
) -> np.ndarray:
    """Return the AP50 of each class in percent; with ``size_range``, of the objects with sqrt(area) in that range."""
    scorer = score_detections(infos, results, PROTOCOLS[protocol])
    return (
        100
        * scorer.compute_average_precisions(scorer.match_size_range(size_range) if size_range else scorer.outcome)[:, 0]
    )


def evaluate_samples(samples: list[dict], classes: Sequence[str], **settings: Any) -> dict[str, float]:
    """Return the metrics of an ``AerialMetric`` with ``settings``."""
    metric = AerialMetric(**settings)
    metric.dataset_meta = dict(classes=classes)
    metric.process(None, samples)
    return metric.evaluate(len(samples))
