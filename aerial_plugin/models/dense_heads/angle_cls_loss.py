"""The training targets and losses of ``AngleClsHead``. Shapes are as in that module."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from mmdet.utils import reduce_mean
from torch import Tensor

from ..task_modules.assigners import Assignment, convert_to_gt_geometry
from .rows import flatten_maps
from .targets import BatchTargets, compute_background_weights

if TYPE_CHECKING:
    from .angle_cls_head import AngleClsHead


def compute_losses(
    head: AngleClsHead, score_maps: Sequence[Tensor], box_maps: Sequence[Tensor], targets: BatchTargets
) -> dict[str, Tensor]:
    """Assign the ``targets`` to the priors of the head's output maps, and return its losses by name."""
    grid, gt = head.get_prior_grid(score_maps), targets.objects
    score_rows = flatten_maps(score_maps, head.score_channels).float()
    logits = head.classifier(score_rows) if head.classifier else score_rows
    box_rows = flatten_maps(box_maps, head.box_channels)

    def predict_rows(rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        scores = head.activate_logits(logits[rows]).gather(-1, labels.expand_as(rows)[..., None])[..., 0]
        return head.decode(grid.priors[rows % len(grid.priors)], box_rows[rows]), scores

    with torch.no_grad():
        matches = head.assigner.assign(grid, gt, predict_rows)
        sizes_hw = [level.shape[2:] for level in score_maps]
        weights = compute_background_weights(grid, sizes_hw, len(score_maps[0]), targets.ignored)
        gt_rboxes, (base_size, max_weight) = gt.rboxes[matches.gt_indices], head.size_weighting
        size_weights = ((gt_rboxes[:, 2] * gt_rboxes[:, 3]).sqrt() / base_size).clamp(1, max_weight)
        weights = matches.scatter_positives(weights, size_weights, matches.rows)
        avg_factor = reduce_mean(matches.quality.sum()).clamp(min=1)
    gt_labels = gt.labels[matches.gt_indices]
    losses = _compute_score_losses(head, logits, weights, matches, gt_labels, avg_factor)
    losses |= _compute_box_losses(
        head,
        grid.priors[matches.rows % len(grid.priors)],
        box_rows.index_select(0, matches.rows).float(),
        gt_rboxes,
        gt.enclosing[matches.gt_indices],
        matches.quality * size_weights,
        avg_factor,
    )
    if head.classifier:
        features = score_rows.index_select(0, matches.rows[matches.is_positive])
        losses |= head.classifier.loss(features, gt_labels[matches.is_positive])
    return losses


def _compute_score_losses(
    head: AngleClsHead, logits: Tensor, weights: Tensor, matches: Assignment, gt_labels: Tensor, avg_factor: Tensor
) -> dict[str, Tensor]:
    if head.loss_obj is None:
        indices = matches.rows * head.num_classes + gt_labels
        targets = matches.scatter_positives(logits.new_zeros(logits.numel()), matches.quality, indices)
        return {'loss_cls': head.loss_cls(logits, targets.view(logits.shape), weights, avg_factor=avg_factor)}
    targets = matches.scatter_positives(torch.zeros_like(weights), matches.quality, matches.rows)
    losses = {'loss_obj': head.loss_obj(logits[:, 0], targets, weights, avg_factor=avg_factor)}
    if head.num_classes > 1:
        targets = F.one_hot(gt_labels[matches.is_positive], head.num_classes).float()
        class_logits = logits[matches.rows[matches.is_positive], 1:]
        losses['loss_cls'] = head.loss_cls(class_logits, targets, avg_factor=avg_factor)
    return losses


def _compute_box_losses(
    head: AngleClsHead,
    priors: Tensor,
    outputs: Tensor,
    gt_rboxes: Tensor,
    enclosing: Tensor,
    weights: Tensor,
    avg_factor: Tensor,
) -> dict[str, Tensor]:
    predictions, targets = convert_to_gt_geometry(head.decode(priors, outputs), gt_rboxes, enclosing), gt_rboxes
    if not head.reg_decoded_bbox:
        deltas = head.bbox_coder.activate(outputs[:, :4])
        predictions = torch.where(enclosing[:, None], head.bbox_coder.encode(priors, predictions), deltas)
        targets = head.bbox_coder.encode(priors, gt_rboxes)
    loss_bbox = head.loss_bbox(predictions, targets, weights[:, None].expand_as(targets), avg_factor=avg_factor)

    weights = weights * ~enclosing
    if head.full_angle_ratio > 1:
        elongation = (gt_rboxes[:, 2] / gt_rboxes[:, 3]).log() / math.log(head.full_angle_ratio)
        weights = weights * elongation.clamp(max=1)
    cross_entropy = -(head.angle_coder.encode(gt_rboxes[:, 4]) * outputs[:, 4:].log_softmax(-1)).sum(-1)
    loss_angle = head.angle_loss_weight * (cross_entropy * weights).sum() / avg_factor
    return {'loss_bbox': loss_bbox, 'loss_angle': loss_angle}
