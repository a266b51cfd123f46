import copy

import cv2
import numpy as np
import pytest
import torch
from helpers import DEVICES, SYNTHETIC_CONFIG, assert_same_outlines, build_labeled_sample, build_model
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import MODELS, DefaultScope
from mmengine.runner import load_checkpoint
from mmengine.structures import InstanceData

from aerial_plugin import InputError
from aerial_plugin.fileio.checkpoint import read_checkpoint
from aerial_plugin.models import UFPDetector, UFPPreprocessor
from aerial_plugin.ops import as_rboxes, rboxes_to_quads, rboxes_to_xyxy, rotated_iou
from aerial_plugin.structures.ground_truth import GroundTruth
from aerial_plugin.utils.resources import find_model

SMALL_NETWORK = dict(
    backbone=dict(_delete_=True, type='TinyYOLOBackbone'),
    neck=dict(in_channels=[32, 48, 96, 128], out_channels=32),
    transforms=[dict(type='mmdet.Resize', scale=(192, 128), keep_ratio=True)],
)
GFL = dict(
    SMALL_NETWORK,
    config='mmdet::gfl/gfl_r50_fpn_1x_coco.py',
    bbox_head=dict(num_classes=2, in_channels=32, feat_channels=64, stacked_convs=1),
)
ORIENTED_RCNN = dict(
    SMALL_NETWORK,
    config='mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py',
    rpn_head=dict(in_channels=32, feat_channels=32),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=32), bbox_head=dict(num_classes=2, in_channels=32, fc_out_channels=32)
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=20, max_per_img=20)),
)
BUNDLED = dict(checkpoint='synthetic')


@MODELS.register_module(force=True)
class RedBlobDetector(BaseDetector):
    """Detects red rectangles exactly, provided that its preprocessor has put red first and scaled it to 1."""

    def __init__(self, rotated, score):
        normalization = dict(mean=[0] * 3, std=[255] * 3, bgr_to_rgb=True, pad_size_divisor=32)
        super().__init__(dict(type='mmdet.DetDataPreprocessor', **normalization))
        self.rotated, self.score, self.batches, self.samples = rotated, score, [], []

    def predict(self, inputs, samples):
        self.batches.append(tuple(inputs.shape))
        for image, sample in zip(inputs, samples):
            mask = ((image[0] - image[2]).sub(1).abs() < 0.5).numpy().astype(np.uint8)
            outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
            quads = np.float32([cv2.boxPoints(cv2.minAreaRect(outline)) + 0.5 for outline in outlines])
            rboxes = as_rboxes(torch.from_numpy(quads.reshape(-1, 8))) + torch.tensor([0, 0, 0.5, 0.5, 0])
            rboxes[:, :4] /= sample.scale_factor[0]
            count, boxes = len(rboxes), rboxes if self.rotated else rboxes_to_xyxy(rboxes)
            scores, labels = torch.full((count,), self.score), torch.zeros(count, dtype=torch.long)
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        return samples

    def loss(self, inputs, samples):
        self.samples += zip(inputs, samples)
        return dict(loss=torch.zeros(()))

    _forward = extract_feat = None


def build_blob_config(rotated=True, score=0.9, size=None):
    resize = [dict(type='mmdet.Resize', scale=size, keep_ratio=True)] if size else []
    return dict(type='RedBlobDetector', rotated=rotated, score=score, transforms=resize)


def make_red_scene(seed, count=40, size=(1600, 1000)):
    """Draw one rectangle per grid cell, so close together that a region often truncates a neighbor."""
    rng = np.random.default_rng(seed)
    cells = rng.permutation(np.mgrid[2:12, 2:12].reshape(2, -1).T)[:count] * (46, 44) + rng.uniform(0, 400, 2)
    columns = cells, rng.uniform((28, 14), (36, 18), (count, 2)), rng.uniform(-1.5, 1.5, (count, 1))
    rboxes = torch.from_numpy(np.hstack(columns)).float()
    image = np.zeros((size[1], size[0], 3), np.uint8)
    for quad in rboxes_to_quads(rboxes - torch.tensor([0, 0, 1, 1, 0])).numpy():  # OpenCV fills the outline too
        cv2.fillPoly(image, [((quad - 0.5) * 16).round().astype(np.int32)], (0, 0, 255), shift=4)
    return image, rboxes


def pack_batch(images, samples=None):
    inputs = [torch.from_numpy(image).permute(2, 0, 1).contiguous() for image in images]
    return dict(inputs=inputs, data_samples=samples or [DetDataSample() for _ in images])


def predict_instances(model, *images):
    with torch.no_grad():
        return [sample.pred_instances for sample in model.eval().test_step(pack_batch(images))]


@pytest.mark.parametrize('coarse_rotated, fine_rotated', [(True, True), (False, True), (True, False)])
def test_ufp_detects_each_object_once_in_source_pixels(coarse_rotated, fine_rotated):
    coarse, fine = build_blob_config(coarse_rotated, 0.3, (400, 250)), build_blob_config(fine_rotated, 0.9, (500, 400))
    model = UFPDetector(coarse, fine, dict(beta=2.0, object_size=50))
    scenes = [make_red_scene(0), make_red_scene(1, count=0), make_red_scene(2, count=100)]
    for actual, (_, rboxes) in zip(predict_instances(model, *(image for image, _ in scenes)), scenes):
        assert actual.bboxes.shape == (len(rboxes), 5 if fine_rotated else 4) and (actual.scores > 0.89).all()
        expected = rboxes if fine_rotated else as_rboxes(rboxes_to_xyxy(rboxes))
        assert (rotated_iou(expected, as_rboxes(actual.bboxes)) > 0.8).any(1).all()
    assert model.coarse.batches[0] == (3, 3, 256, 416)
    assert {shape[2:] for shape in model.fine.batches if shape[0] > 1} == {(416, 512)}


def test_score_thr_only_filters_the_output(scene):
    settings = dict(packing=dict(object_size=20), test_cfg=dict(coarse_thr=0.1))
    models = (UFPDetector(BUNDLED, **settings) for _ in range(3))
    results = []
    for model, score_thr in zip(models, (0.001, 0.1, 0.7)):
        model.pipeline = model.pipeline.replace_score_thr(score_thr)
        results += predict_instances(model, scene.image)
    assert results[0].scores.min() < 0.05 and len(results[2]) > 3
    for actual in results[1:]:
        torch.testing.assert_close(actual.bboxes, results[0].bboxes[: len(actual)])


def test_ufp_raises_max_per_img_without_modifying_the_detector(scene):
    model = UFPDetector(BUNDLED, dict(GFL, bbox_head=dict(GFL['bbox_head'], num_classes=1)))
    model.pipeline = model.pipeline.replace_score_thr(0.0)
    model.fine.bbox_head.gfl_reg.bias.data[::17] = 5  # small boxes, which stay within their regions
    assert len(predict_instances(model, scene.image)[0]) > 200 and model.fine.bbox_head.test_cfg.max_per_img == 100


def test_packing_remaps_ground_truth_and_ignores_truncated_objects():
    image = np.zeros((100, 200, 3), np.uint8)
    rboxes = torch.tensor([[50.0, 50, 20, 10, 0.3], [68, 50, 20, 10, 0], [150, 50, 20, 10, 0], [2, 90, 20, 10, 0]])
    labels = GroundTruth(rboxes, torch.arange(4), torch.zeros(4, dtype=torch.bool), torch.tensor([False] * 3 + [True]))
    packer = UFPPreprocessor(zoom_range=(2, 2), gap=0, canvas_size=(68, 50))
    ((mosaics, layout, (first, second)),) = packer([image], [rboxes[[0, 3]]], [labels])
    assert layout.regions.tolist() == [[0, 82, 17, 98], [33, 38, 67, 62]] and len(mosaics) == 2
    assert first.labels.tolist() == [0, 1] and first.ignored.tolist() == [False, True]
    assert_same_outlines(first.rboxes, [[34, 24, 40, 20, 0.3], [59, 24, 18, 20, 0]])
    # This object is truncated only by the image border.
    assert (second.labels.tolist(), second.ignored.tolist(), second.enclosing.tolist()) == ([3], [False], [True])


@pytest.mark.parametrize('regions', ['labels', 'coarse'])
@pytest.mark.parametrize('rotated', [True, False])
def test_training_mosaic_objects_are_annotated_or_filled(regions, rotated):
    train_cfg = dict(regions=regions, mosaics=2, canvas_size=(300, 200))
    model = UFPDetector(
        build_blob_config(size=(400, 250)), build_blob_config(rotated, size=(600, 400)), dict(object_size=30), train_cfg
    )
    scenes = [make_red_scene(seed) for seed in range(2)]
    losses = model(
        **pack_batch([image for image, _ in scenes], [build_labeled_sample(rboxes) for _, rboxes in scenes]),
        mode='loss',
    )
    assert set(losses) == {'loss', 'coarse_loss'} and len(model.fine.samples) == 4
    assert sum(len(sample.ignored_instances) for _, sample in model.fine.samples) > 0
    for image, sample in model.fine.samples + model.coarse.samples:
        labels = as_rboxes(get_box_tensor(sample.gt_instances.bboxes))
        red, covered = (image[0] - image[2] > 0.6).numpy(), np.zeros(image.shape[1:], np.uint8)
        for quad in rboxes_to_quads(labels + torch.tensor([0, 0, 8, 8, 0])).numpy():
            cv2.fillPoly(covered, [quad.round().astype(np.int32)], (1,))
        x, y = labels[:, :2].long().t()
        assert len(labels) and red[y, x].all() and (red & (covered == 0)).sum() < 0.02 * red.sum()


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('scope', ['mmdet', 'mmrotate'])
@pytest.mark.parametrize(
    'coarse, fine, box_dim',
    [(GFL, None, 4), (GFL, ORIENTED_RCNN, 5), (ORIENTED_RCNN, GFL, 4)],
    ids=['gfl-twice', 'gfl-rcnn', 'rcnn-gfl'],
)
def test_stock_detectors_train_and_predict_under_either_scope(coarse, fine, box_dim, scope, device, scene):
    with DefaultScope.overwrite_default_scope(scope):
        settings = dict(coarse=coarse, fine=fine, test_cfg=dict(coarse_thr=0.0, score_thr=0.0, max_per_img=10))
        model = MODELS.build(dict(settings, type='UFPDetector')).to(device)
        model.init_weights()
        batch = pack_batch([scene.image] * 2, [build_labeled_sample(scene.rboxes), build_labeled_sample([])])
        model.parse_losses(model(**batch, mode='loss'))[0].backward()
        for network in filter(None, (model.coarse, model.fine)):
            assert network.backbone.stem[0].conv.weight.grad.abs().sum() > 0
        assert predict_instances(model, scene.image)[0].bboxes.shape == (10, box_dim)


def test_empty_batch_gives_gradients():
    model = UFPDetector(BUNDLED, BUNDLED, train_cfg=dict(false_regions=0))
    losses = model(**pack_batch([np.zeros((64, 64, 3), np.uint8)], [build_labeled_sample([])]), mode='loss')
    model.parse_losses(losses)[0].backward()
    assert all((parameter.grad is not None) == parameter.requires_grad for parameter in model.parameters())


def test_children_keep_their_checkpoints_and_a_pretrained_coarse_detector_is_frozen():
    checkpoint_weights = read_checkpoint(find_model('synthetic'))[0]
    model = UFPDetector(BUNDLED, dict(BUNDLED, config=str(SYNTHETIC_CONFIG)))
    model.init_weights()
    model = copy.deepcopy(model).train()
    assert not model.coarse.training and model.fine.training and model.fine_predictor.network is model.fine
    assert not any(parameter.requires_grad for parameter in model.coarse.parameters())
    expected = {**checkpoint_weights, **{f'fine.{name}': value for name, value in checkpoint_weights.items()}}
    torch.testing.assert_close(dict(model.state_dict()), expected, check_dtype=False)


def test_checkpoints_are_interchangeable_with_a_plain_detector():
    model, plain = UFPDetector(dict(config=str(SYNTHETIC_CONFIG))), build_model(SYNTHETIC_CONFIG)
    checkpoint_weights = load_checkpoint(model, str(find_model('synthetic')), strict=True)['state_dict']
    plain.load_state_dict(model.state_dict())
    torch.testing.assert_close(dict(plain.state_dict()), dict(checkpoint_weights), check_dtype=False)


@pytest.mark.parametrize(
    'settings, message',
    [
        (dict(coarse='vehicles'), 'coarse must be a dict'),
        (dict(fine=dict(config='mmdet::nothing.py')), 'nothing.py: no such config'),
        (dict(fine=dict(GFL, checkpoint='synthetic')), 'synthetic does not match model.fine'),
        (dict(test_cfg=dict(nms_pre=5)), 'fine.test_cfg'),
        (dict(backbone=dict(depth=18)), 'set model.coarse.backbone'),
        (dict(train_cfg=dict(regions='gt')), "got 'gt'"),
        (dict(packing=dict(beta=0.5)), 'beta'),
        (dict(packing=dict(zoom_range=(4, 1))), 'zoom_range'),
        (dict(packing=dict(object_size='paper')), 'object_size'),
    ],
)
def test_ufp_rejects_invalid_settings(settings, message):
    with pytest.raises((InputError, ValueError), match=message):
        UFPDetector(**{'coarse': BUNDLED, **settings})


@pytest.mark.parametrize('is_temporal', [False, True])
def test_all_parameters_get_gradients_under_autocast_after_the_proposal_pass(is_temporal, scene):
    coarse = dict(checkpoint='synthetic')
    coarse = dict(type='TemporalDetector', detector=coarse) if is_temporal else coarse
    model = UFPDetector(coarse, train_cfg=dict(regions='coarse'))
    with torch.autocast('cpu', torch.bfloat16):
        losses = model([torch.from_numpy(scene.image).permute(2, 0, 1)], [build_labeled_sample(scene.rboxes)], 'loss')
    sum(losses.values()).backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
