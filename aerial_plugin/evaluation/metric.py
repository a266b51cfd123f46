"""The metric for ``val_evaluator`` and ``test_evaluator``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS
from terminaltables import AsciiTable

from ..utils.errors import InputError
from .plots import write_plots
from .protocols import PROTOCOLS
from .scores import RECALL_POINTS, Scorer
from .tables import ImageResult, build_tables


@METRICS.register_module()
class AerialMetric(BaseMetric):
    """AP of rotated, quadrilateral or horizontal boxes, under the rules of a protocol.

    Horizontal ground truth is compared with the box that encloses a prediction. Every metric is a fraction. ``mAP`` is
    the mean over ``iou_thrs``; ``AP50``, ``AP70`` and ``AP75`` are reported if those thresholds are among them. Each is
    also reported by class, as ``vehicle_AP50``, and by size, as ``AP50_tiny``, wherever there is ground truth.

    Args:
        iou_thrs: The minimum IoUs of a true positive. This and the next two default to the protocol's.
        eval_mode: ``'area'`` is all-point AP, ``'11points'`` VOC 2007's and ``'101points'`` COCO's.
        size_ranges: Named ranges of the square root of a box's area, in source pixels.
        score_thr: ``precision``, ``recall``, ``F1``, ``mean_IoU`` and the confusion matrix are computed at this score
            and the lowest IoU threshold.
        protocol: ``'plain'``, ``'dota'``, ``'visdrone-det'``, ``'visdrone-vid'``, ``'uavdt'`` or ``'coco'``.
        submission_dir: Receives the predictions, in the format of the protocol's benchmark.
        plots_dir: Receives the precision-recall curves and the confusion matrix.

    Raises:
        InputError: If an argument is invalid, or ``submission_dir`` is set for a protocol with no submission format.
    """

    default_prefix = 'aerial'

    def __init__(
        self,
        iou_thrs: float | Sequence[float] | None = None,
        eval_mode: str | None = None,
        score_thr: float = 0.3,
        size_ranges: Mapping[str, Sequence[float]] | None = None,
        collect_device: str = 'cpu',
        prefix: str | None = None,
        protocol: str = 'plain',
        submission_dir: str | Path | None = None,
        plots_dir: str | Path | None = None,
    ) -> None:
        super().__init__(collect_device=collect_device, prefix=prefix)
        if protocol.lower() not in PROTOCOLS:
            raise InputError(f'protocol must be one of {", ".join(PROTOCOLS)}, got {protocol!r}')
        defaults = PROTOCOLS[protocol.lower()]
        self.protocol = defaults._replace(
            iou_thrs=sorted(np.atleast_1d(defaults.iou_thrs if iou_thrs is None else iou_thrs).tolist()),
            eval_mode=eval_mode or defaults.eval_mode,
            size_ranges=defaults.size_ranges if size_ranges is None else size_ranges,
        )
        if self.protocol.eval_mode not in RECALL_POINTS:
            raise InputError(f'eval_mode must be one of {", ".join(RECALL_POINTS)}, got {eval_mode!r}')
        if not self.protocol.iou_thrs or not 0 < self.protocol.iou_thrs[0] <= self.protocol.iou_thrs[-1] <= 1:
            raise InputError(f'iou_thrs must be > 0 and <= 1, got {iou_thrs}')
        if submission_dir and not defaults.write_submission:
            raise InputError(f'submission_dir requires a protocol with a submission format, got protocol={protocol!r}')
        self.score_thr = score_thr
        self.submission_dir, self.plots_dir = submission_dir, plots_dir

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Store each image's boxes. A data set other than ``AerialDataset`` must load annotations after resizing."""
        self.results += map(ImageResult.from_sample, data_samples)

    def compute_metrics(self, results: list[ImageResult]) -> dict[str, float]:
        """Write the submission and the plots, and return the metrics, which are empty without ground truth."""
        class_names, protocol = self.dataset_meta['classes'], self.protocol
        # The ranks' sequences arrive interleaved, and the order breaks ties between scores.
        results = sorted(results, key=lambda image: (image.sequence, image.frame))
        if self.submission_dir and protocol.write_submission:
            protocol.write_submission(Path(self.submission_dir), build_tables(results)[0], results, self.dataset_meta)
            print_log(f'Wrote the submission to {self.submission_dir}', 'current')
        if all(isinstance(image.coco_id, int) for image in results):  # pycocotools breaks ties in this order
            results = sorted(results, key=lambda image: image.coco_id)
        scorer = Scorer(results, len(class_names), protocol)
        if not scorer.outcome.gt_counts.any():
            print_log('The data set has no ground truth, so no metrics are computed.', 'current')
            return {}
        if self.plots_dir:
            captions = ['all'] if protocol.class_agnostic else class_names
            write_plots(Path(self.plots_dir), scorer, captions, self.score_thr)

        aps, weights = scorer.compute_average_precisions(scorer.outcome), scorer.compute_class_weights()
        overall = self._summarize_aps(aps, weights)
        class_rows = () if protocol.class_agnostic else zip(class_names, aps)
        by_class = {name: self._summarize_aps(class_aps[None], np.ones(1)) for name, class_aps in class_rows}
        variants = {
            name: self._summarize_aps(scorer.compute_average_precisions(scorer.match_size_range(size_range)), weights)
            for name, size_range in protocol.size_ranges.items()
        }
        if protocol.class_weight_unit:
            variants['unweighted'] = self._summarize_aps(aps, np.ones(scorer.num_classes))
        _log_table([*by_class.items(), *((f'({name})', row) for name, row in variants.items()), ('all', overall)])
        return {
            **overall,
            **{
                f'AR{limit}': _average_classes(scorer.compute_average_recalls(limit), weights)
                for limit in protocol.max_detections
            },
            **scorer.count_matches(self.score_thr).compute_rates(),
            **{f'{name}_{key}': value for name, row in by_class.items() for key, value in row.items()},
            **{f'{key}_{name}': value for name, row in variants.items() for key, value in row.items()},
        }

    def _summarize_aps(self, aps: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        """Average ``(classes, thresholds)`` APs over the classes."""
        if np.isnan(aps).all():
            return {}
        columns = dict(zip((f'AP{round(threshold * 100)}' for threshold in self.protocol.iou_thrs), aps.T))
        # AP70 is UAVDT's metric. It is omitted where AP75 is reported.
        keys = ('AP50', 'AP75') if 'AP75' in columns else ('AP50', 'AP70')
        return {
            'mAP': _average_classes(aps.mean(1), weights),
            **{key: _average_classes(columns[key], weights) for key in keys if key in columns},
        }


def _average_classes(values: np.ndarray, weights: np.ndarray) -> float:
    is_defined = ~np.isnan(values)
    return float(np.average(values[is_defined], weights=weights[is_defined]))


def _log_table(rows: list[tuple[str, dict[str, float]]]) -> None:
    cells = [[name, *(f'{100 * value:.1f}' for value in row.values())] for name, row in rows if row]
    print_log('\n' + AsciiTable([['%', *rows[-1][1]], *cells]).table, 'current')
