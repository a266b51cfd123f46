"""Average precision, average recall and match counts under a protocol.

Shapes: D predictions, G ground truth boxes, C classes, T IoU thresholds.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .matching import (
    CandidatePairs,
    compute_gt_areas,
    compute_xyxy_areas,
    find_candidate_pairs,
    fit_rectangles,
    match_detections,
)
from .protocols import Protocol
from .tables import GroundTruthTable, ImageResult, PredictionTable, build_tables, select_rows

# These have the same rounding errors as mmdet's and pycocotools', since a recall can fall exactly on a point.
RECALL_POINTS = {'area': None, '11points': np.arange(0, 1 + 1e-3, 0.1), '101points': np.linspace(0, 1, 101)}
# An overlap within this of a threshold equals it. A float32 angle limits the precision for rotated boxes.
_OVERLAP_TOLERANCES = dict(rectangle=1e-6, polygon=1e-6, horizontal=1e-12)


def compute_average_precision(envelope: np.ndarray, num_gt: int, eval_mode: str) -> float:
    """Integrate a precision envelope over recall.

    Args:
        envelope: The result of :meth:`Scorer.compute_envelope`.
        num_gt: The denominator of recall.
        eval_mode: A key of ``RECALL_POINTS``.

    Returns:
        AP from 0 to 1, or NaN if ``num_gt`` is 0.
    """
    points = RECALL_POINTS[eval_mode]
    if not num_gt:
        return math.nan
    if points is None:
        return float(envelope.sum() / num_gt)
    return float(np.append(envelope, 0)[np.searchsorted(np.arange(1, len(envelope) + 1) / num_gt, points)].mean())


class MatchCounts(NamedTuple):
    """The numbers of ground truth boxes, predictions and true positives, and the mean IoU of the true positives."""

    labels: int
    detections: int
    hits: int
    mean_iou: float

    def compute_rates(self) -> dict[str, float]:
        """Return ``precision``, ``recall``, ``F1`` and ``mean_IoU``. A rate with a denominator of 0 is 0."""
        return dict(
            precision=self.hits / max(self.detections, 1),
            recall=self.hits / max(self.labels, 1),
            F1=2 * self.hits / max(self.detections + self.labels, 1),
            mean_IoU=self.mean_iou,
        )


class MatchResult(NamedTuple):
    """The matches of all predictions at all IoU thresholds."""

    is_true_positive: np.ndarray  # (T, D)
    is_counted: np.ndarray  # (T, D): a true or a false positive, as opposed to an ignored prediction
    overlaps: np.ndarray  # (D,): with the matched ground truth at the lowest threshold, or 0
    gt_counts: np.ndarray  # (C,): the denominators of recall


class Scorer:
    """Matches and scores the predictions of a data set.

    Attributes:
        predictions: Those that remain after the protocol's filters and limits, by descending score.
        ground_truth: What remains after the protocol's filters.
        outcome: The matches over all object sizes.
    """

    def __init__(self, images: Sequence[ImageResult], num_classes: int, protocol: Protocol) -> None:
        self.protocol, self.images = protocol, images
        self.num_classes = 1 if protocol.class_agnostic else num_classes
        predictions, self.ground_truth = self._apply_protocol(*build_tables(images))
        predictions = select_rows(predictions, np.argsort(-predictions.scores, kind='stable'))
        groups = predictions.image_indices
        ranks = _compute_ranks(groups * self.num_classes + predictions.labels if protocol.limits_per_class else groups)
        is_kept = ranks < max(protocol.max_detections, default=math.inf)
        self.predictions, self._ranks = select_rows(predictions, is_kept), ranks[is_kept]
        self._class_rows = [(self.predictions.labels == label).nonzero()[0] for label in range(self.num_classes)]
        tolerance = _OVERLAP_TOLERANCES[protocol.gt_shape]
        self._thresholds = np.add(protocol.iou_thrs, tolerance if protocol.strict_threshold else -tolerance)
        self._pairs = find_candidate_pairs(self.predictions, self.ground_truth, self._thresholds[0])
        self.outcome = self.match_size_range((0, math.inf))

    def match_size_range(self, size_range: Sequence[float]) -> MatchResult:
        """Match within a range of the square root of the area, in pixels.

        As in COCO, ground truth of other sizes is ignored, and so are unmatched predictions of other sizes.
        """
        predictions, ground_truth, protocol = self.predictions, self.ground_truth, self.protocol
        has_area = (ground_truth.annotated_areas > 0) & protocol.coco_sizes
        gt_areas = np.where(has_area, ground_truth.annotated_areas, compute_gt_areas(ground_truth))
        if ground_truth.horizontal.all():
            pred_areas = compute_xyxy_areas(predictions.xyxy)
        else:
            pred_areas = predictions.rboxes[:, 2] * predictions.rboxes[:, 3]
        is_in_range = self._is_in_size_range(gt_areas, size_range)
        is_target = is_in_range & ~ground_truth.ignored
        pairs, is_reusable = self._sort_pairs(self._pairs, is_target)
        pair_indices = np.stack(
            [_match_at_threshold(pairs, is_reusable, len(pred_areas), threshold) for threshold in self._thresholds]
        )
        is_true_positive = np.append(is_target[pairs.gt_indices], False)[pair_indices]
        is_counted_crowd = ground_truth.crowd & (ground_truth.labels >= 0) & protocol.crowds_in_recall
        return MatchResult(
            is_true_positive,
            is_true_positive | ((pair_indices < 0) & self._is_in_size_range(pred_areas, size_range)),
            np.append(pairs.overlaps, 0)[pair_indices[0]],
            np.bincount(ground_truth.labels[is_target | (is_in_range & is_counted_crowd)], minlength=self.num_classes),
        )

    def compute_envelope(self, matches: MatchResult, label: int, threshold_index: int) -> np.ndarray:
        """Return, for each true positive of a class by descending score, the best precision at its recall or above."""
        rows = self._class_rows[label]
        is_true_positive = matches.is_true_positive[threshold_index][rows][matches.is_counted[threshold_index][rows]]
        ranks = is_true_positive.nonzero()[0] + 1
        return np.maximum.accumulate((np.arange(1, len(ranks) + 1) / ranks)[::-1])[::-1]

    def compute_average_precisions(self, matches: MatchResult) -> np.ndarray:
        """Return the ``(C, T)`` APs, with NaN for a class without ground truth."""
        eval_mode, aps = self.protocol.eval_mode, np.empty((len(matches.gt_counts), len(self._thresholds)))
        for label, threshold_index in np.ndindex(aps.shape):
            envelope = self.compute_envelope(matches, label, threshold_index)
            aps[label, threshold_index] = compute_average_precision(envelope, matches.gt_counts[label], eval_mode)
        return aps

    def compute_average_recalls(self, max_detections: int) -> np.ndarray:
        """Return the ``(C,)`` mean recalls over the thresholds, with NaN for a class without ground truth."""
        weights = self.outcome.is_true_positive.mean(0) * (self._ranks < max_detections)
        gt_counts = np.where(self.outcome.gt_counts, self.outcome.gt_counts, math.nan)
        return np.bincount(self.predictions.labels, weights, self.num_classes) / gt_counts

    def compute_class_weights(self) -> np.ndarray:
        """Return the ``(C,)`` weights of the classes in the protocol's mean."""
        if not self.protocol.class_weight_unit:
            return np.ones(self.num_classes)
        unit_indices: np.ndarray = np.arange(len(self.images))
        if self.protocol.class_weight_unit == 'sequence':
            unit_indices = np.unique([image.sequence or image.name for image in self.images], return_inverse=True)[1]
        objects = select_rows(self.ground_truth, self.ground_truth.labels >= 0)
        unit_labels = np.unique(unit_indices[objects.image_indices] * self.num_classes + objects.labels)
        return np.bincount(unit_labels % self.num_classes, minlength=self.num_classes)

    def count_matches(self, score_thr: float) -> MatchCounts:
        """Count the matches with a score of at least ``score_thr``, at the lowest IoU threshold, over all classes."""
        is_counted = self.outcome.is_counted[0] & (self.predictions.scores >= score_thr)
        ious = self.outcome.overlaps[is_counted & self.outcome.is_true_positive[0]]
        mean_iou = float(ious.sum()) / max(len(ious), 1)
        return MatchCounts(int(self.outcome.gt_counts.sum()), int(is_counted.sum()), len(ious), mean_iou)

    def compute_confusion_matrix(self, score_thr: float) -> np.ndarray:
        """Match regardless of class, at the lowest IoU threshold.

        Returns:
            ``(C + 1, C + 1)`` counts by true and by predicted class. Index C is the background.
        """
        predictions = select_rows(self.predictions, self.predictions.scores >= score_thr)
        ground_truth, background = self.ground_truth, self.num_classes
        pairs = find_candidate_pairs(*_merge_classes(predictions, ground_truth), self._thresholds[0])
        is_same_class = ground_truth.labels[pairs.gt_indices] == predictions.labels[pairs.pred_indices]
        pairs = select_rows(pairs, ~ground_truth.crowd[pairs.gt_indices] | is_same_class)
        pairs, is_reusable = self._sort_pairs(pairs, ~ground_truth.ignored)
        gt_indices = np.append(pairs.gt_indices, -1)[match_detections(pairs, is_reusable, len(predictions.scores))]
        is_counted = ~np.append(ground_truth.ignored, False)[gt_indices]
        gt_labels = np.append(ground_truth.labels, background)[gt_indices]
        counts = np.zeros((background + 1, background + 1), int)
        np.add.at(counts, (gt_labels[is_counted], predictions.labels[is_counted]), 1)
        is_missed = ~ground_truth.ignored & ~np.isin(np.arange(len(ground_truth.labels)), gt_indices)
        counts[:background, background] = np.bincount(ground_truth.labels[is_missed], minlength=background)
        return counts

    def _apply_protocol(
        self, predictions: PredictionTable, ground_truth: GroundTruthTable
    ) -> tuple[PredictionTable, GroundTruthTable]:
        protocol = self.protocol
        ground_truth = ground_truth._replace(
            horizontal=ground_truth.horizontal | (protocol.gt_shape == 'horizontal'),
            ignored=ground_truth.ignored | (ground_truth.difficult & protocol.ignores_difficult),
        )
        if protocol.gt_shape == 'rectangle':
            is_rotated = ~ground_truth.horizontal
            ground_truth.quads[is_rotated] = rectangles = fit_rectangles(ground_truth.quads[is_rotated])
            ground_truth.xyxy[is_rotated] = np.concatenate([rectangles.min(1), rectangles.max(1)], 1)
        if protocol.class_agnostic:
            predictions, ground_truth = _merge_classes(predictions, ground_truth)
        if protocol.region_filter:
            predictions, ground_truth = protocol.region_filter(predictions, ground_truth, self.images)
        if protocol.skips_empty_images:
            predictions = select_rows(predictions, np.isin(predictions.image_indices, ground_truth.image_indices))
        return predictions, ground_truth

    def _sort_pairs(self, pairs: CandidatePairs, is_target: np.ndarray) -> tuple[CandidatePairs, np.ndarray]:
        """Return the ``pairs`` and ``is_reusable`` arguments of :func:`match_detections`."""
        (pred_indices, gt_indices, overlaps), is_crowd = pairs, self.ground_truth.crowd_or_region
        if self.protocol.matches_next_best:  # on equal overlaps, these toolkits match the later ground truth
            order = np.lexsort((-gt_indices, -overlaps, ~is_target[gt_indices], pred_indices))
            return select_rows(pairs, order), is_crowd
        pairs = select_rows(pairs, np.lexsort((gt_indices, -overlaps, is_crowd[gt_indices], pred_indices)))
        is_best = np.diff(pairs.pred_indices, prepend=-1) > 0
        return select_rows(pairs, is_best | is_crowd[pairs.gt_indices]), ~is_target

    def _is_in_size_range(self, areas: np.ndarray, size_range: Sequence[float]) -> np.ndarray:
        low, high = np.square(size_range)
        # A rectangle's computed area can be a rounding error below the product of its sides.
        areas = areas if self.protocol.coco_sizes else areas * (1 + 1e-9)
        return ~((areas < low) | (areas > high if self.protocol.coco_sizes else areas >= high))


def _merge_classes(
    predictions: PredictionTable, ground_truth: GroundTruthTable
) -> tuple[PredictionTable, GroundTruthTable]:
    gt_labels = ground_truth.labels.clip(max=0)
    return predictions._replace(labels=predictions.labels * 0), ground_truth._replace(labels=gt_labels)


def _match_at_threshold(
    pairs: CandidatePairs, is_reusable: np.ndarray, num_predictions: int, threshold: float
) -> np.ndarray:
    rows = (pairs.overlaps >= threshold).nonzero()[0]
    return np.append(rows, -1)[match_detections(select_rows(pairs, rows), is_reusable, num_predictions)]


def _compute_ranks(groups: np.ndarray) -> np.ndarray:
    """Return, for each row, the number of earlier rows in its group."""
    order = groups.argsort(kind='stable')
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks
