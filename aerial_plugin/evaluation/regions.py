"""The official toolkits' filters for boxes in ignored regions. Each returns both tables, without the regions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..datasets.classes import REGION
from .matching import find_intersecting_pairs
from .tables import GroundTruthTable, ImageResult, PredictionTable, select_rows

# UAVDT's toolkit applies no ignored region to these sequences.
_UAVDT_UNFILTERED_SEQUENCES = ('M0209', 'M0801')


def filter_visdrone_regions(
    predictions: PredictionTable, ground_truth: GroundTruthTable, images: Sequence[ImageResult]
) -> tuple[PredictionTable, GroundTruthTable]:
    """Drop the predictions and the ground truth of which the union of the regions covers at least half."""
    is_region, num_predictions = ground_truth.labels == REGION, len(predictions.scores)
    regions, ground_truth = select_rows(ground_truth, is_region), select_rows(ground_truth, ~is_region)
    xyxy = np.concatenate([predictions.xyxy, ground_truth.xyxy])
    image_indices = np.concatenate([predictions.image_indices, ground_truth.image_indices])
    order = image_indices.argsort(kind='stable')
    starts = image_indices[order].searchsorted(np.arange(len(images) + 1))
    is_kept = np.ones(len(xyxy), bool)
    region_images, region_starts = np.unique(regions.image_indices, return_index=True)
    for image_index, image_regions in zip(region_images, np.split(regions.xyxy, region_starts[1:])):
        rows = order[starts[image_index] : starts[image_index + 1]]
        is_kept[rows] = _compute_covered_fractions(xyxy[rows], image_regions, images[image_index].size_wh) < 0.5
    return select_rows(predictions, is_kept[:num_predictions]), select_rows(ground_truth, is_kept[num_predictions:])


def filter_uavdt_regions(
    predictions: PredictionTable, ground_truth: GroundTruthTable, images: Sequence[ImageResult]
) -> tuple[PredictionTable, GroundTruthTable]:
    """Drop the predictions that are strictly inside one region. The ground truth objects are all kept."""
    is_region = ground_truth.labels == REGION
    is_filtered = np.array(
        [image.sequence.rpartition('/')[2].upper() not in _UAVDT_UNFILTERED_SEQUENCES for image in images]
    )
    regions = select_rows(ground_truth, is_region & is_filtered[ground_truth.image_indices])
    pred_indices, region_indices = find_intersecting_pairs(
        predictions, regions.xyxy, predictions.image_indices, regions.image_indices
    )
    margins = (predictions.xyxy[pred_indices] - regions.xyxy[region_indices]) * (1, 1, -1, -1)
    is_kept = np.ones(len(predictions.scores), bool)
    is_kept[pred_indices[(margins > 0).all(1)]] = False
    return select_rows(predictions, is_kept), select_rows(ground_truth, ~is_region)


def _compute_covered_fractions(xyxy: np.ndarray, regions: np.ndarray, image_size: tuple[float, float]) -> np.ndarray:
    """Count pixels as VisDrone's toolkit does, but on the grid of the regions' edges instead of a full-size mask."""
    region_corners, region_sizes = _round_boxes(regions)
    # In the toolkit, a region starts one pixel earlier than a box does.
    region_low, region_high = region_corners - 1, np.minimum(region_corners + region_sizes, image_size)
    corners, sizes_wh = _round_boxes(xyxy)
    low = np.minimum(corners, image_size)
    coverage, lengths = [], []
    for axis in (0, 1):
        edges = np.unique([region_low[:, axis], region_high[:, axis]])
        coverage.append((region_low[:, axis, None] <= edges[:-1]) & (edges[1:] <= region_high[:, axis, None]))
        start, end = low[:, axis, None], low[:, axis, None] + sizes_wh[:, axis, None]
        lengths.append((np.minimum(end, edges[1:]) - np.maximum(start, edges[:-1])).clip(0))
    covered_cells = coverage[0].T @ coverage[1]
    return (lengths[0] @ covered_cells * lengths[1]).sum(1) / sizes_wh.prod(1)


def _round_boxes(xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the top-left corners and the sizes, rounded half up and clipped to at least 1."""
    corners, sizes_wh = (np.floor(values + 0.5).clip(1) for values in (xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]))
    return corners, sizes_wh
