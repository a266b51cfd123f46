import math

import pytest
import torch
from helpers import (
    DEFAULT_CONFIG,
    PAPER_CONFIG,
    assert_same_outlines,
    build_instances,
    build_labeled_sample,
    build_model,
    sample_rboxes,
)
from mmdet.structures import DetDataSample

from aerial_plugin.models import AngleBinCoder, AngleClsHead, PlainRotatedIoULoss
from aerial_plugin.models.dense_heads.postprocessing import PostprocessConfig
from aerial_plugin.ops import rboxes_to_quads, regularize_rboxes

CONFIGS = pytest.mark.parametrize('config', [DEFAULT_CONFIG, PAPER_CONFIG], ids=['default', 'paper'])


def build_constant_maps(head, size=128, score=0.0):
    num_anchors = len(head.anchors[0])
    scores = [torch.full((1, num_anchors * head.score_channels, size // s, size // s), score) for s in head.strides]
    return scores, [torch.zeros(1, num_anchors * head.box_channels, size // s, size // s) for s in head.strides]


def test_angle_coder_soft_bins_round_trip():
    coder, angles = AngleBinCoder(), torch.linspace(-7, 7, 1001)
    decoded = coder.decode(coder.encode(angles).log())
    assert torch.sin(decoded - angles).abs().max() < 1e-5


def test_angle_coder_hard_bins_select_nearest_circular_bin():
    coder = AngleBinCoder(num_bins=5, window=0)
    targets = coder.encode(torch.tensor([0, 17, 19, 100, 161, 163, -10, -30.0]).deg2rad())
    assert coder.decode(targets).rad2deg().tolist() == pytest.approx([0, 0, 36, 108, 144, 0, 0, 144])


def test_angle_coder_decodes_highest_of_two_peaks():
    logits = torch.full((12,), -20.0)
    logits[2], logits[8] = 1.01, 1.0
    assert float(AngleBinCoder().decode(logits)) == pytest.approx(math.pi / 6)


@CONFIGS
@pytest.mark.parametrize('version', ['le90', 'le135', 'oc'])
def test_head_decodes_optimized_maps_to_ground_truth(config, version):
    """The maps are optimized directly, without a network."""
    head = build_model(config, angle_version=version).bbox_head
    # Angles on the paper's five bins.
    gt_rboxes = torch.tensor([[21, 30.5, 18, 8, 0], [90, 35, 15, 40, math.pi / 10], [61, 93, 60, 25, -math.pi / 5]])
    gt_instances = [build_instances(regularize_rboxes(gt_rboxes, version), [2, 0, 1])]
    scores, boxes = build_constant_maps(head, score=-4.0)
    optimizer = torch.optim.Adam([level.requires_grad_() for level in scores + boxes], 0.2, (0.8, 0.9))
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 150)
    for _ in range(150):
        optimizer.zero_grad()
        sum(head.loss_by_feat(scores, boxes, gt_instances, [{}]).values()).backward()
        optimizer.step()
        scheduler.step()
    with torch.no_grad():
        (actual,) = head.predict_by_feat(scores, boxes, [{}], cfg=dict(head.test_cfg, score_thr=0.6))
    actual = actual[actual.labels.argsort()]
    assert actual.labels.tolist() == [0, 1, 2]
    assert_same_outlines(actual.bboxes, gt_rboxes[[1, 2, 0]], pixels=0.5)
    torch.testing.assert_close(actual.bboxes, regularize_rboxes(actual.bboxes, version))


def test_paper_loss_matches_equation_10():
    head = build_model(PAPER_CONFIG).bbox_head
    # Nearest to the anchor (24, 16) on stride 4, in the cell from (40, 20) to (44, 24).
    losses = head.loss_by_feat(*build_constant_maps(head), [build_instances([[41, 23, 26, 15, 0.1]], [1])], [{}])
    num_priors = 3 * (32**2 + 16**2 + 8**2 + 4**2)
    squared_error = (0.25 - 0.5) ** 2 + (0.75 - 0.5) ** 2 + math.log(26 / 24) ** 2 + math.log(15 / 16) ** 2
    expected = dict(
        loss_bbox=5 * squared_error, loss_obj=num_priors * math.log(2), loss_cls=3 * math.log(2), loss_angle=math.log(5)
    )
    assert {name: float(value) for name, value in losses.items()} == pytest.approx(expected, rel=1e-4)


def test_default_loss_matches_worked_example():
    head = AngleClsHead(1, 8, strides=(8,), train_cfg=dict(assigner=dict(type='NearbyTopKAssigner', topk=1)))
    # Zero maps predict 32x20 boxes at angle 0. One is centered on this box, with IoU 0.8.
    losses = head.loss_by_feat(*build_constant_maps(head, 32), [build_instances([[12, 12, 32, 16, 0]])], [{}])
    focal = math.log(2) * (15 * 0.5**2 + (0.8 - 0.5) ** 2)
    expected = dict(loss_cls=focal, loss_bbox=2 * 0.8 * (1 - 0.8), loss_angle=0.2 * 0.8 * math.log(12))
    assert {name: float(value) for name, value in losses.items()} == pytest.approx(expected, rel=1e-4)


def test_loss_excludes_priors_in_ignored_boxes():
    head = AngleClsHead(1, 8, strides=(8,))
    scores, boxes = build_constant_maps(head, 32)
    ignored = [build_instances([[8, 16, 16, 32, 0]])]
    head.loss_by_feat([scores[0].requires_grad_()], boxes, [build_instances([])], [{}], ignored)['loss_cls'].backward()
    assert (scores[0].grad[0, 0] > 0).tolist() == [[False, False, True, True]] * 4


@CONFIGS
@pytest.mark.parametrize('amp', [False, True])
@pytest.mark.parametrize(
    'rboxes',
    [
        [],
        [[20, 20, 0, 0, 0], [30, 30, 10, 0, 1], [9, 9, -3, 4, 0], [5, 5, float('nan'), 4, 0]],
        [[20, 20, 1e-7, 1e-7, 0], [30, 30, 400, 300, 1], [-50, 900, 10, 5, 0]],
        [[20, 20, 12, 6, 0.3]] * 3,
    ],
    ids=['empty', 'degenerate', 'extreme', 'equal'],
)
def test_losses_and_gradients_are_finite(config, amp, rboxes):
    model = build_model(config)
    with torch.autocast('cpu', torch.bfloat16, enabled=amp):
        losses = model.loss(torch.randn(2, 3, 64, 64), [build_labeled_sample(rboxes), build_labeled_sample([])])
    sum(losses.values()).backward()
    assert all(loss.isfinite() for loss in losses.values())
    # Distributed training hangs if one rank leaves a parameter without a gradient.
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in model.parameters())


def test_assigner_covers_2000_boxes_in_one_tile():
    head = build_model().bbox_head
    gt_rboxes = sample_rboxes(2000, 1024, (8, 20))
    scores, boxes = build_constant_maps(head, 1024)
    sum(
        head.loss_by_feat(
            scores, [level.requires_grad_() for level in boxes], [build_instances(gt_rboxes)], [{}]
        ).values()
    ).backward()
    assert 2000 <= sum(int(level.grad.any(1).sum()) for level in boxes) <= 2000 * head.assigner.topk


def test_loss_is_equal_for_quads_and_rboxes():
    head, rboxes = build_model().bbox_head, sample_rboxes(8)
    box_types = rboxes, rboxes_to_quads(rboxes).flatten(1)
    expected, actual = (
        head.loss_by_feat(*build_constant_maps(head), [build_instances(boxes)], [{}]) for boxes in box_types
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_predict_rescales_to_source_pixels():
    head = AngleClsHead(1, 8, strides=(8,))
    scores, boxes = build_constant_maps(head, 32, score=-20.0)
    scores[0][0, 0, 1, 2] = 2
    (actual,) = head.predict_by_feat(scores, boxes, [dict(scale_factor=(0.5, 0.8))], rescale=True)
    assert_same_outlines(actual.bboxes, [[40, 15, 64, 25, 0]])


@pytest.mark.parametrize('scope', ['mmdet', 'mmrotate'])
def test_predict_accepts_any_image_size_in_either_scope(scope):
    model = build_model(scope=scope).eval()
    model.bbox_head.test_cfg.update(score_thr=0.0, max_per_img=7)
    images = [torch.zeros(3, 45, 131, dtype=torch.uint8), torch.zeros(3, 3, 2, dtype=torch.uint8)]
    with torch.no_grad():
        results = model.test_step(dict(inputs=images, data_samples=[DetDataSample(), DetDataSample()]))
    assert [tuple(result.pred_instances.bboxes.shape) for result in results] == [(7, 5), (7, 5)]


def test_merge_candidates_keeps_best_per_class_and_cell():
    centers = torch.tensor([[9.0, 9], [11, 10], [11, 10], [13, 10], [-5, 99]])
    scores, labels = torch.tensor([0.5, 0.6, 0.4, 0.3, 0.2]), torch.tensor([0, 0, 1, 0, 0])
    assert PostprocessConfig(merge_cell=4).merge_candidates(centers, scores, labels, (32, 32)).tolist() == [1, 2, 3, 4]
    assert PostprocessConfig(merge_cell=0).merge_candidates(centers, scores, labels, (32, 32)).tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]


def test_head_rejects_invalid_settings():
    with pytest.raises(ValueError, match='train_cfg.assigner.*got SimOTAAssigner'):
        AngleClsHead(
            1,
            train_cfg=dict(
                assigner=dict(type='mmdet.SimOTAAssigner', iou_calculator=dict(type='mmdet.BboxOverlaps2D'))
            ),
        )
    head = AngleClsHead(2, 8, strides=(8,))
    with pytest.raises(ValueError, match=r'strides=\(8,\).*\(16,\)'):
        head.predict_by_feat(*build_constant_maps(head), [dict(batch_input_shape=(256, 256))])
    with pytest.raises(ValueError, match='num_classes=2.*3 classes'):
        head.loss_by_feat(*build_constant_maps(head), [build_instances([[9, 9, 9, 9, 0]], [2])], [{}])


@pytest.mark.parametrize('mode, expected', [('linear', 2 / 3), ('square', 8 / 9), ('log', math.log(3))])
def test_iou_loss_matches_worked_example(mode, expected):
    predicted, target = torch.tensor([[0.0, 0, 4, 2, 0]] * 2), torch.tensor([[2.0, 0, 4, 2, 0], [9, 9, 1, 1, 0]])
    loss = PlainRotatedIoULoss(mode, loss_weight=3)(predicted, target, torch.tensor([0.5, 0]), avg_factor=2)
    assert float(loss) == pytest.approx(3 * 0.5 * expected / 2)


@pytest.mark.parametrize('num_classes', [1, 3])
@pytest.mark.parametrize(
    'settings',
    [
        {},
        dict(loss_obj=dict(type='mmdet.CrossEntropyLoss', use_sigmoid=True), anchors=[[(8, 4), (16, 8)]]),
        dict(multi_proxy=dict(num_proxies=2)),
    ],
    ids=['plain', 'objectness', 'proxies'],
)
def test_auto_num_classes_comes_from_the_state_dict_and_cannot_train(settings, num_classes):
    expected, actual = (AngleClsHead(count, 8, (4,), **settings).eval() for count in (num_classes, 'auto'))
    actual.load_state_dict(expected.state_dict())
    assert actual.num_classes == num_classes and not any(module.training for module in actual.modules())
    features = [torch.rand(1, 8, 4, 4)]
    torch.testing.assert_close(actual(features), expected(features))
    with pytest.raises(ValueError, match="requires runner_type='AerialRunner'"):
        actual.loss(features, [])
