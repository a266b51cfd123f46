"""Merges the predictions of canvases and passes into one detection of each object in the source image."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

import cv2
import numpy as np

from ..ops.boxes import as_rboxes, rboxes_to_quads, rboxes_to_xyxy
from ..ops.iou import compute_finite_xyxy, compute_indexed_iou, sparse_rotated_iou
from ..ops.nms import resolve_suppression
from ..ops.packing import Layout
from ..ops.pairs import find_overlapping_pairs, find_overlapping_pairs_within
from ..structures.predictions import Predictions, concat_predictions

# Only boxes above this score affect others, so an output threshold changes no box above it.
MIN_MERGE_SCORE = 0.05
# Two passes over a tiny object agree less than neighboring priors do, so this is below a usual NMS threshold.
SAME_OBJECT_IOU = 0.35
# A box this near to an interior edge of its region, in canvas pixels, may be a fragment of a larger object.
_EDGE_PIXELS = 2.0
# A box with this fraction inside another is a fragment of it.
_CONTAINED_IOF = 0.5
# Two fragments of one object have at least this IoF.
_MIN_FRAGMENT_IOF = 0.15
_OUTWARD_SIGNS = np.array([-1, -1, 1, 1])


def stitch_predictions(
    layout: Layout, canvas_predictions: Sequence[Predictions], image_size: Sequence[int], max_overflow: float = math.inf
) -> Predictions:
    """Merge the predictions of an image's canvases.

    A box that its region's edge truncates yields to a complete view of its object. Where there is none, the fragments
    are joined.

    Args:
        layout: The regions and canvases.
        canvas_predictions: For each canvas, in its pixels.
        image_size: The source image's width and height.
        max_overflow: A box that extends more canvas pixels beyond its slot is dropped, as is one centered in a gap.

    Returns:
        Each object once, in source pixels, in no set order.
    """
    predictions = concat_predictions(canvas_predictions)
    if not len(predictions.scores):
        return predictions
    canvases = np.arange(len(canvas_predictions)).repeat([len(canvas.scores) for canvas in canvas_predictions])
    region_indices = layout.locate(predictions.rboxes[:, :2].clip(0, layout.sizes[canvases] - 1), canvases)
    xyxy = rboxes_to_xyxy(predictions.rboxes)
    overflows = (xyxy - layout.slots[region_indices]) * _OUTWARD_SIGNS
    is_interior = layout.regions != (0, 0, *image_size)
    # At the image's own edge, a box may correctly overflow.
    limits = max_overflow + ~is_interior[region_indices] * np.tile(xyxy[:, 2:] - xyxy[:, :2], 2) / 3
    is_truncated = ((overflows > -_EDGE_PIXELS) & is_interior[region_indices]).any(1)
    is_kept = (region_indices >= 0) & (overflows <= limits).all(1)
    predictions = predictions.select_rows(is_kept)
    region_indices, is_truncated = region_indices[is_kept], is_truncated[is_kept]
    predictions = predictions._replace(rboxes=layout.to_source(predictions.rboxes, region_indices))

    complete = predictions.select_rows(~is_truncated)
    complete = complete.select_rows(_suppress_across_regions(complete, region_indices[~is_truncated]))
    if not is_truncated.any():
        return complete
    fragments, region_indices = predictions.select_rows(is_truncated), region_indices[is_truncated]
    is_redundant = _is_inside_other_region(fragments, region_indices, layout, is_interior)
    is_redundant |= _is_inside_complete_box(fragments, complete)
    joined = _join_fragments(fragments.select_rows(~is_redundant), region_indices[~is_redundant])
    return concat_predictions([complete, joined])


def merge_passes(coarse: Predictions, fine: Predictions, coarse_weight: float) -> Predictions:
    """Merge two passes over one image.

    Args:
        coarse: The first pass. A box that fusion has recalled keeps its score: the fine pass cannot see its object.
        fine: The second pass.
        coarse_weight: A coarse box raises the score of its fine one by this fraction of their difference. Without a
            fine one, it keeps this fraction of its score.

    Returns:
        The fine boxes, and the coarse ones that they do not explain.
    """
    i, j, iofs = sparse_rotated_iou(coarse.rboxes, fine.rboxes, mode='iof')
    coarse_areas, fine_areas = coarse.rboxes[i, 2:4].prod(1), fine.rboxes[j, 2:4].prod(1)
    intersections = iofs * coarse_areas
    is_same = intersections > SAME_OBJECT_IOU * (coarse_areas + fine_areas - intersections)
    is_hidden = coarse.recalled > 0.5
    is_mergeable = (fine.scores[j] > MIN_MERGE_SCORE) & ~is_hidden[i]
    is_match = is_same & is_mergeable & (coarse.labels[i] == fine.labels[j])
    max_scores = fine.scores.copy()
    np.maximum.at(max_scores, j[is_match], coarse.scores[i[is_match]])
    fine_scores = fine.scores + coarse_weight * (max_scores - fine.scores)
    coarse_scores = np.where(is_hidden, coarse.scores, coarse.scores * coarse_weight)
    is_explained = ((is_same | (iofs > _CONTAINED_IOF)) & is_mergeable) | (is_same & is_hidden[i])
    is_coarse_kept = ~_build_mask(len(coarse_scores), i[is_explained & (fine_scores[j] >= coarse_scores[i])])
    is_duplicate = is_same & ~is_mergeable & is_coarse_kept[i] & (coarse_scores[i] > fine_scores[j])
    fine = fine._replace(scores=fine_scores).select_rows(~_build_mask(len(fine_scores), j[is_duplicate]))
    return concat_predictions([fine, coarse._replace(scores=coarse_scores).select_rows(is_coarse_kept)])


def _build_mask(length: int, indices: np.ndarray) -> np.ndarray:
    return np.bincount(indices, minlength=length) > 0


def _suppress_across_regions(predictions: Predictions, region_indices: np.ndarray) -> np.ndarray:
    """Apply greedy NMS between regions only: within one, the detector's own has run."""
    order = predictions.sort_indices()
    rboxes, labels, region_indices = predictions.rboxes[order], predictions.labels[order], region_indices[order]
    _, higher, lower = find_overlapping_pairs_within(compute_finite_xyxy(rboxes), labels, sys.maxsize)
    is_candidate = region_indices[higher] != region_indices[lower]
    higher, lower = higher[is_candidate], lower[is_candidate]
    is_duplicate = compute_indexed_iou(rboxes, rboxes, higher, lower) > SAME_OBJECT_IOU
    return order[resolve_suppression(len(order), higher[is_duplicate], lower[is_duplicate])]


def _is_inside_other_region(
    fragments: Predictions, region_indices: np.ndarray, layout: Layout, is_interior: np.ndarray
) -> np.ndarray:
    xyxy, regions = rboxes_to_xyxy(fragments.rboxes), layout.regions.astype(np.float32)
    i, j = find_overlapping_pairs(xyxy, regions)
    # Twice the margin, so that the other view is not considered truncated too.
    margins = 2 * _EDGE_PIXELS / layout.zooms[j, None]
    is_inside = (((regions[j] - xyxy[i]) * _OUTWARD_SIGNS > margins) | ~is_interior[j]).all(1)
    return _build_mask(len(xyxy), i[is_inside & (j != region_indices[i])])


def _is_inside_complete_box(fragments: Predictions, complete: Predictions) -> np.ndarray:
    i, j, iofs = sparse_rotated_iou(fragments.rboxes, complete.rboxes, fragments.labels, complete.labels, 'iof')
    is_covered = (iofs > _CONTAINED_IOF) & (complete.scores[j] > fragments.scores[i].clip(max=MIN_MERGE_SCORE))
    return _build_mask(len(fragments.scores), i[is_covered])


def _join_fragments(fragments: Predictions, region_indices: np.ndarray) -> Predictions:
    """Replace overlapping fragments from different regions by their minimum-area box, with their highest score."""
    if len(region_indices) < 2:
        return fragments
    from scipy.sparse import coo_matrix, csgraph  # a third of a second, which most images never need

    i, j, iofs = sparse_rotated_iou(fragments.rboxes, fragments.rboxes, fragments.labels, fragments.labels, 'iof')
    low_scores, high_scores = np.sort([fragments.scores[i], fragments.scores[j]], 0)
    is_linked = (region_indices[i] != region_indices[j]) & (iofs > _MIN_FRAGMENT_IOF) & (low_scores > high_scores / 2)
    is_linked &= (low_scores > MIN_MERGE_SCORE) == (high_scores > MIN_MERGE_SCORE)
    links = coo_matrix((np.ones(is_linked.sum()), (i[is_linked], j[is_linked])), (len(region_indices),) * 2)
    groups = csgraph.connected_components(links, directed=False)[1]
    order = fragments.sort_indices()
    best_indices = order[np.unique(groups[order], return_index=True)[1]]
    joined, region_indices = fragments.select_rows(best_indices), region_indices[best_indices]
    for group in np.flatnonzero(np.bincount(groups) > 1):  # few: objects longer than the overlap
        joined.rboxes[group] = _compute_min_area_rbox(fragments.rboxes[groups == group])
    # A fragment with a much lower score does not shape the box, and is no second object either.
    i, j, iofs = sparse_rotated_iou(joined.rboxes, joined.rboxes, joined.labels, joined.labels, 'iof')
    is_duplicate = (iofs > _CONTAINED_IOF) & (joined.scores[i] < joined.scores[j])
    is_duplicate &= region_indices[i] != region_indices[j]
    return joined.select_rows(~_build_mask(len(best_indices), i[is_duplicate]))


def _compute_min_area_rbox(rboxes: np.ndarray) -> np.ndarray:
    corners = rboxes_to_quads(rboxes).reshape(-1, 2)
    if not rboxes[:, 4].any():  # axis-aligned boxes stay so
        return as_rboxes(np.concatenate([corners.min(0), corners.max(0)])[None])[0]
    return as_rboxes(cv2.boxPoints(cv2.minAreaRect(corners)).reshape(1, 8))[0]
