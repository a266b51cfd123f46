"""The cost and accuracy metrics of a benchmark, under the keys of ``benchmark.json``."""

from __future__ import annotations

import copy
import statistics
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from ...engine.runner import build_runner, configure_test_weights, get_inference_autocast
from .model import BenchmarkModel
from .onnx_model import OnnxBenchmarkModel
from .timing import compute_ratio_statistics, time_jobs

# The stored keys of the fields of ``RatioStatistics``, in order.
RATIO_KEYS = ('median', 'least', 'most')
_REPEATS = 3


def measure_costs(
    models: Mapping[str, BenchmarkModel | OnnxBenchmarkModel], images: Sequence[np.ndarray], num_rounds: int
) -> dict[str, dict]:
    """Measure the size, arithmetic, memory and time of each model on the batch ``images``.

    Returns:
        The metrics by model name. Times are milliseconds for the whole batch. Ratios are to the first model, per round.
    """
    total_times: dict[str, list[float]] = {name: [] for name in models}
    stage_times: dict[str, list[dict[str, float]]] = {name: [] for name in models}
    for _ in range(num_rounds):
        for name, model in models.items():
            total_times[name] += time_jobs({name: partial(model.detect_images, images)}, 1, _REPEATS)[name]
            stage_times[name].append(_compute_medians([model.time_stages(images) for _ in range(_REPEATS)]))
    network_times = {
        name: [sum(times.values()) - times['pre'] - times.get('post', 0) for times in rounds]
        for name, rounds in stage_times.items()
    }
    reference = next(iter(models))
    return {
        name: dict(
            input=model.compute_input_size(images[0]),
            parameters=model.num_parameters,
            macs=model.count_macs(images[0]),
            peak_bytes=model.measure_peak_bytes(images),
            stage_ms=_compute_medians(stage_times[name]),
            network_ms=statistics.median(network_times[name]),
            network_ratio=_compute_ratio(network_times[name], network_times[reference]),
            total_ms=statistics.median(total_times[name]),
            total_ratio=_compute_ratio(total_times[name], total_times[reference]),
        )
        for name, model in models.items()
    }


def measure_accuracy(cfg: Config, checkpoint: str | None, work_dir: Path, amp: bool) -> dict[str, Any]:
    """Run the config's test loop. Return all its ``metrics``, and ``AP50`` and ``mAP`` under those names."""
    cfg = copy.deepcopy(cfg)
    cfg.log_level = 'ERROR'
    configure_test_weights(cfg, checkpoint)
    runner = build_runner(cfg, work_dir, 'none')
    with get_inference_autocast(runner.model, amp):
        metrics = {name: float(value) for name, value in runner.test().items()}
    unprefixed = {name.rpartition('/')[2]: value for name, value in metrics.items()}
    return dict(
        AP50=unprefixed.get('AP50', unprefixed.get('bbox_mAP_50')),
        mAP=unprefixed.get('mAP', unprefixed.get('bbox_mAP')),
        metrics=metrics,
    )


def _compute_medians(samples: Sequence[dict[str, float]]) -> dict[str, float]:
    return {stage: statistics.median(times[stage] for times in samples) for stage in samples[0]}


def _compute_ratio(times: Sequence[float], reference_times: Sequence[float]) -> dict[str, float]:
    return dict(zip(RATIO_KEYS, compute_ratio_statistics(times, reference_times)))
