"""Greedy matching of predictions to ground truth, for a whole data set at once and only over pairs that overlap."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from ..datasets.classes import REGION
from ..ops import quads_to_rboxes, rboxes_to_quads
from ..ops.boxes import CHUNK
from ..ops.iou import compute_quad_intersection
from ..ops.pairs import find_overlapping_pairs
from .tables import GroundTruthTable, PredictionTable, select_rows


class CandidatePairs(NamedTuple):
    """Pairs of a prediction and a ground truth box that overlap."""

    pred_indices: np.ndarray
    gt_indices: np.ndarray
    overlaps: np.ndarray  # IoU; with a crowd or a region, the fraction of the prediction that is inside it


def fit_rectangles(quads: np.ndarray) -> np.ndarray:
    """Return the corners of the minimum-area rectangles of ``(N, 4, 2)`` quads."""
    return rboxes_to_quads(quads_to_rboxes(torch.from_numpy(quads))).numpy()  # faster in torch than in NumPy


def compute_xyxy_areas(xyxy: np.ndarray) -> np.ndarray:
    """Return the ``(N,)`` areas of ``(N, 4)`` boxes."""
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def compute_gt_areas(ground_truth: GroundTruthTable) -> np.ndarray:
    """Return the area of each quad, or of the xyxy box where the ground truth is horizontal."""
    (x1, y1), (x2, y2) = (ground_truth.quads[:, 2:] - ground_truth.quads[:, :2]).transpose(1, 2, 0)  # the diagonals
    return np.where(ground_truth.horizontal, compute_xyxy_areas(ground_truth.xyxy), np.abs(x1 * y2 - y1 * x2) / 2)


def find_intersecting_pairs(
    predictions: PredictionTable, xyxy: np.ndarray, pred_groups: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the predictions and the ``(N, 4)`` boxes that overlap and have the same group id."""
    return find_overlapping_pairs(np.nan_to_num(predictions.xyxy, posinf=0, neginf=0), xyxy, pred_groups, groups)


def find_candidate_pairs(
    predictions: PredictionTable, ground_truth: GroundTruthTable, min_overlap: float
) -> CandidatePairs:
    """Pair each prediction with the ground truth of its image and class, and with the ignored regions of its image.

    Returns:
        The pairs with an overlap of at least ``min_overlap``, in no set order.
    """
    num_classes = 1 + max(predictions.labels.max(initial=0), ground_truth.labels.max(initial=0))
    objects, regions = (ground_truth.labels >= 0).nonzero()[0], (ground_truth.labels == REGION).nonzero()[0]
    pred_groups, gt_groups = (table.image_indices * num_classes + table.labels for table in (predictions, ground_truth))
    object_pairs = find_intersecting_pairs(predictions, ground_truth.xyxy[objects], pred_groups, gt_groups[objects])
    region_pairs = find_intersecting_pairs(
        predictions, ground_truth.xyxy[regions], predictions.image_indices, ground_truth.image_indices[regions]
    )
    pred_indices = np.concatenate([object_pairs[0], region_pairs[0]])
    gt_indices = np.concatenate([objects[object_pairs[1]], regions[region_pairs[1]]])

    pred_xyxy, gt_xyxy = predictions.xyxy.take(pred_indices, 0), ground_truth.xyxy.take(gt_indices, 0)
    sizes_wh = np.minimum(pred_xyxy[:, 2:], gt_xyxy[:, 2:]) - np.maximum(pred_xyxy[:, :2], gt_xyxy[:, :2])
    intersections, pred_areas = sizes_wh[:, 0].clip(0) * sizes_wh[:, 1].clip(0), compute_xyxy_areas(pred_xyxy)
    rotated_rows = (~ground_truth.horizontal[gt_indices]).nonzero()[0]
    for rows in np.split(rotated_rows, range(CHUNK, len(rotated_rows), CHUNK)):
        rboxes = predictions.rboxes[pred_indices[rows]]
        intersections[rows] = compute_quad_intersection(rboxes, ground_truth.quads[gt_indices[rows]])
        pred_areas[rows] = rboxes[:, 2] * rboxes[:, 3]
    unions = pred_areas + compute_gt_areas(ground_truth)[gt_indices] - intersections
    divisors = np.where(ground_truth.crowd_or_region[gt_indices], pred_areas, unions)
    pairs = CandidatePairs(pred_indices, gt_indices, (intersections / divisors.clip(1e-30)).clip(max=1))
    return select_rows(pairs, pairs.overlaps >= min_overlap)


def match_detections(pairs: CandidatePairs, is_reusable: np.ndarray, num_predictions: int) -> np.ndarray:
    """Match each prediction, in index order, to its first pair whose ground truth is unmatched or reusable.

    All predictions propose at once and a lower index displaces a higher one, which gives the sequential result in a
    few rounds.

    Args:
        pairs: Sorted by prediction, and then by that prediction's preference.
        is_reusable: ``(G,)`` mask of the ground truth that may match any number of predictions.
        num_predictions: D.

    Returns:
        ``(D,)`` indices into ``pairs``, or -1 for no match.
    """
    ends = np.bincount(pairs.pred_indices, minlength=num_predictions).cumsum()
    pair_indices = np.concatenate([[0], ends[:-1]])[:num_predictions]
    gt_matches = np.full(len(is_reusable), num_predictions)
    pending = (pair_indices < ends).nonzero()[0]
    while len(pending):
        pending = pending[~is_reusable[pairs.gt_indices[pair_indices[pending]]]]
        targets = pairs.gt_indices[pair_indices[pending]]
        previous = gt_matches[targets]
        np.minimum.at(gt_matches, targets, pending)
        is_accepted = gt_matches[targets] == pending
        rejected = np.concatenate([pending[~is_accepted], previous[is_accepted & (previous < num_predictions)]])
        pair_indices[rejected] += 1
        pending = rejected[pair_indices[rejected] < ends[rejected]]
    return np.where(pair_indices < ends, pair_indices, -1)
