"""Assignment of priors to ground truth boxes.

G is the number of ground truth boxes in the whole batch, P the number of priors in one image. Each box considers only
the cells around its center, so time and memory grow with G, not with G times P. Shapes depend on G alone and no value
is read on the host, so a CUDA graph can capture an assignment.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmengine.registry import TASK_UTILS
from torch import Tensor

from ...ops import aligned_rotated_iou, enclose_rboxes, points_in_rboxes
from ...ops.iou import compute_shape_iou
from .priors import PriorGrid


class BatchGroundTruth(NamedTuple):
    """The ground truth boxes of a batch."""

    rboxes: Tensor  # (G, 5), w the long side
    labels: Tensor  # (G,)
    image_indices: Tensor  # (G,): the index of each box's image in the batch
    enclosing: Tensor  # (G,): whether the box only encloses its object, whose angle is unknown
    is_valid: Tensor  # (G,): false for the rows that only pad the batch


class Assignment(NamedTuple):
    """Candidate matches of priors with boxes. Each prior has at most one positive match."""

    rows: Tensor  # image * P + prior
    gt_indices: Tensor
    quality: Tensor  # the prior's target score, in [0, 1]; 0 unless the match is positive
    is_positive: Tensor

    def scatter_positives(self, destination: Tensor, values: Tensor, indices: Tensor) -> Tensor:
        """Return a copy of the 1-D ``destination`` with the positive matches' ``values`` at their ``indices``."""
        indices = torch.where(self.is_positive, indices, len(destination))
        return F.pad(destination, (0, 1)).scatter_(0, indices, values)[:-1]


# Maps (G, K) rows and (G, 1) class indices to the head's current (G, K, 5) rboxes and (G, K) scores.
PredictFunction = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def convert_to_gt_geometry(pred_rboxes: Tensor, gt_rboxes: Tensor, enclosing: Tensor) -> Tensor:
    """Return ``(..., 5)`` predictions; where ``enclosing`` is set, their enclosing box at the ground truth's angle."""
    return torch.where(enclosing[..., None], enclose_rboxes(pred_rboxes, gt_rboxes[..., 4]), pred_rboxes)


class BatchAssigner(ABC):
    """An assigner that takes a whole batch, whereas mmdet's assigners take one image."""

    @abstractmethod
    def assign(self, grid: PriorGrid, gt: BatchGroundTruth, predict_rows: PredictFunction) -> Assignment:
        """Match priors with ground truth boxes.

        Args:
            grid: The priors of one image.
            gt: The boxes of the batch. Invalid rows get no positive match.
            predict_rows: Returns the head's predictions at candidate priors.

        Returns:
            The same number of candidate matches for each box.
        """


@TASK_UTILS.register_module()
class NearbyTopKAssigner(BatchAssigner):
    """Assign to each box the priors near its center that predict it best.

    Candidates are ranked by the alignment metric ``score ** alpha * IoU ** beta``. The best candidate's target score is
    the box's highest IoU, and the others' are proportional to their metric, as in TOOD (Feng et al., 2021).

    Args:
        topk: The maximum number of priors per box.
        alpha: The exponent of the score.
        beta: The exponent of the IoU.
        min_cells: A box uses a level only if its size, the square root of its area, is at least this many strides. All
            boxes use the finest level.
    """

    def __init__(self, topk: int = 6, alpha: float = 0.5, beta: float = 4.0, min_cells: float = 1.5) -> None:
        self.topk = topk
        self.alpha = alpha
        self.beta = beta
        self.min_cells = min_cells

    def assign(self, grid: PriorGrid, gt: BatchGroundTruth, predict_rows: PredictFunction) -> Assignment:
        prior_indices, is_eligible = self._find_candidates(grid, gt.rboxes)
        rows = prior_indices + gt.image_indices[:, None] * len(grid.priors)
        pred_rboxes, scores = predict_rows(rows, gt.labels[:, None])
        pred_rboxes = convert_to_gt_geometry(pred_rboxes, gt.rboxes[:, None], gt.enclosing[:, None])
        # The lower bound gives positives to a box that no prediction overlaps yet.
        ious = aligned_rotated_iou(pred_rboxes, gt.rboxes[:, None]).clamp(min=0.05) * is_eligible
        alignment = scores.clamp(min=1e-6) ** self.alpha * ious**self.beta
        alignment, top_indices = alignment.topk(min(self.topk, rows.shape[1]))
        rows, ious = rows.gather(1, top_indices), ious.gather(1, top_indices)
        quality = alignment / alignment[:, :1] * ious.amax(1, keepdim=True)
        gt_indices = torch.arange(len(rows), device=rows.device)[:, None].expand_as(rows)
        columns = rows, gt_indices, quality, (alignment > 0) & gt.is_valid[:, None]
        return _deduplicate_priors(Assignment(*(column.flatten() for column in columns)), ious.flatten())

    def _find_candidates(self, grid: PriorGrid, rboxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ``(G, K)`` prior indices of the 3x3 cells around each center, and their eligibility mask."""
        offsets = torch.arange(-1, 2, device=rboxes.device)
        cells = grid.locate_cells(rboxes[:, :2])[:, None] + torch.cartesian_prod(offsets, offsets)[:, None]
        is_eligible = ((cells >= 0) & (cells < grid.sizes_wh)).all(-1)  # (G, 9, L)
        first_indices = grid.get_prior_indices(cells) * is_eligible

        box_sizes = (rboxes[:, 2] * rboxes[:, 3]).sqrt()
        is_eligible[..., 1:] &= box_sizes[:, None, None] >= self.min_cells * grid.strides[1:]
        # A box thinner than 1.5 cells would contain too few cell centers.
        widened = rboxes.clone()
        widened[:, 2:4] = widened[:, 2:4].clamp(min=1.5 * grid.strides[0])
        is_eligible &= points_in_rboxes(grid.priors[first_indices][..., :2], widened[:, None, None])
        is_eligible[:, 4, 0].fill_(True)

        prior_indices = first_indices[..., None] + torch.arange(grid.anchors.shape[1], device=rboxes.device)
        return prior_indices.flatten(1), is_eligible[..., None].expand_as(prior_indices).flatten(1)


@TASK_UTILS.register_module()
class BestAnchorAssigner(BatchAssigner):
    """Assign to each box the anchor with the highest shape IoU, in the cell that contains its center, as in YOLOv3."""

    def assign(self, grid: PriorGrid, gt: BatchGroundTruth, predict_rows: PredictFunction) -> Assignment:
        ious, anchor_indices = compute_shape_iou(gt.rboxes[:, 2:4], grid.anchors.flatten(0, 1)).max(1)
        num_anchors = grid.anchors.shape[1]
        gt_indices = torch.arange(len(ious), device=ious.device)
        first_indices = grid.get_prior_indices(grid.locate_cells(gt.rboxes[:, :2]))
        prior_indices = first_indices[gt_indices, anchor_indices // num_anchors] + anchor_indices % num_anchors
        rows = prior_indices + gt.image_indices * len(grid.priors)
        return _deduplicate_priors(Assignment(rows, gt_indices, torch.ones_like(ious), gt.is_valid), ious)


def _deduplicate_priors(matches: Assignment, match_scores: Tensor) -> Assignment:
    """Leave only the match with the highest ``match_scores`` value positive for each prior."""
    score_order = torch.where(matches.is_positive, match_scores, -1).argsort(descending=True, stable=True)
    rows, row_order = matches.rows[score_order].sort(stable=True)
    is_best = rows.diff(prepend=rows[:1] - 1) != 0
    is_positive = matches.is_positive & torch.empty_like(is_best).scatter_(0, score_order[row_order], is_best)
    return matches._replace(quality=torch.where(is_positive, matches.quality, 0), is_positive=is_positive)
