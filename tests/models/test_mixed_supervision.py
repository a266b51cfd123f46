import math

import pytest
import torch
from helpers import DEFAULT_CONFIG, PAPER_CONFIG, build_instances, build_model, sample_rboxes
from mmdet.structures.bbox import HorizontalBoxes

from aerial_plugin.ops import as_rboxes, enclose_rboxes, rboxes_to_quads, rboxes_to_xyxy

CENTER = 34.0  # of a cell at stride 4


def build_maps_for_box(head, length, width, angle, batch_size=1):
    """Return the maps of a 64 px image in which every prior predicts this box, centered on ``CENTER``."""
    score_maps, box_maps = head(
        [torch.zeros(batch_size, c, 64 // s, 64 // s) for c, s in zip(head.in_channels, head.strides)]
    )
    grid = head.get_prior_grid(score_maps)
    deltas = head.bbox_coder.encode(grid.priors, torch.tensor([CENTER, CENTER, length, width]))
    logits = head.angle_coder.encode(torch.tensor(angle)).clamp(min=1e-9).log().expand(len(deltas), -1)
    levels = torch.cat([deltas, logits], 1).tensor_split(grid.level_starts[1:].tolist())
    box_maps = [
        rows.t().reshape(template.shape[1:]).expand_as(template).clone().requires_grad_()
        for rows, template in zip(levels, box_maps)
    ]
    return score_maps, box_maps


def test_enclose_rboxes_matches_extent_of_corners():
    rboxes, angles = sample_rboxes(50), torch.rand(50) * 7
    corners = rboxes_to_quads(rboxes)
    axes = torch.stack([angles.cos(), angles.sin(), -angles.sin(), angles.cos()], 1).view(-1, 2, 2)
    projected = corners @ axes.transpose(1, 2)
    expected = torch.cat([rboxes[:, :2], projected.amax(1) - projected.amin(1), angles[:, None]], 1)
    torch.testing.assert_close(enclose_rboxes(rboxes, angles), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize('is_flagged', [False, True], ids=['xyxy', 'flagged rbox'])
def test_horizontal_ground_truth_admits_every_enclosed_box(is_flagged):
    head = build_model().bbox_head
    xyxy = rboxes_to_xyxy(torch.tensor([[CENTER, CENTER, 30, 12, math.pi / 6]]))
    gt_instances = build_instances(as_rboxes(xyxy) if is_flagged else xyxy)
    if is_flagged:
        gt_instances.enclosing = torch.tensor([True])
    width, height = as_rboxes(xyxy)[0, 2:4].tolist()

    def compute_losses(*box, gt_instances=gt_instances):
        losses = head.loss_by_feat(*build_maps_for_box(head, *box), [gt_instances], [{}])
        return losses['loss_bbox'].item(), losses['loss_angle'].item()

    for box in ((30, 12, math.pi / 6), (30, 12, -math.pi / 6), (width, height, 0.0)):
        assert compute_losses(*box) == pytest.approx((0, 0), abs=1e-4)
    assert compute_losses(30, 12, 0.0)[0] > 0.5
    assert min(compute_losses(30, 12, math.pi / 6, gt_instances=build_instances(as_rboxes(xyxy)))) > 0.5


def test_horizontal_ground_truth_gradient_rotates_box_toward_fit():
    head = build_model().bbox_head
    gt_instances = build_instances(rboxes_to_xyxy(torch.tensor([[CENTER, CENTER, 30, 12, math.pi / 5]])))
    score_maps, box_maps = build_maps_for_box(head, 30, 12, math.pi / 24)  # between the bins of 0° and 15°
    sum(head.loss_by_feat(score_maps, box_maps, [gt_instances], [{}]).values()).backward()
    gradient_0, gradient_15 = sum(level.grad[0, 4:6].sum((1, 2)) for level in box_maps)
    assert gradient_0 > 0 > gradient_15


@pytest.mark.parametrize('config', [DEFAULT_CONFIG, PAPER_CONFIG], ids=['default', 'paper'])
def test_angle_loss_uses_only_rotated_ground_truth_in_mixed_batch(config):
    head = build_model(config).bbox_head
    rotated, horizontal = build_instances([[30, 30, 30, 12, 0.5]]), build_instances([[10, 10, 40, 30]])
    horizontal.bboxes = HorizontalBoxes(horizontal.bboxes)
    score_maps, box_maps = head([torch.rand(2, c, 64 // s, 64 // s) for c, s in zip(head.in_channels, head.strides)])
    losses = head.loss_by_feat(score_maps, box_maps, [rotated, horizontal], [{}, {}])
    for name, expected in (('loss_angle', [True, False]), ('loss_bbox', [True, True])):
        gradients = torch.autograd.grad(losses[name], box_maps, retain_graph=True)
        assert (sum(level.abs().sum((1, 2, 3)) for level in gradients) > 0).tolist() == expected


@pytest.mark.parametrize('size_weighting, factor', [((10, 9), 2), ((10, 1.5), 1.5), ((40, 9), 1)])
def test_size_weighting_scales_box_loss(size_weighting, factor):
    def compute_box_loss(**settings):
        head = build_model(**settings).bbox_head
        gt_instances = build_instances([[CENTER, CENTER, 40, 10, 0]])  # of size 20
        return head.loss_by_feat(*build_maps_for_box(head, 30, 12, 0.0), [gt_instances], [{}])['loss_bbox'].item()

    assert compute_box_loss(size_weighting=size_weighting) == pytest.approx(factor * compute_box_loss(), rel=0.05)
