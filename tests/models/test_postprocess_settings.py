import copy

import pytest
from helpers import ROOT
from mmengine import Config

from aerial_plugin import InputError
from aerial_plugin.fileio.postprocess_settings import drop_unknown_test_cfg_keys
from aerial_plugin.models import AngleClsHead
from aerial_plugin.models.dense_heads.postprocessing import PostprocessConfig


@pytest.mark.parametrize(
    'test_cfg, message',
    [
        (dict(score_threshold=0.3), r'test_cfg\.score_threshold; .* test_cfg\.score_thr$'),
        (dict(max_per_image=9), r'test_cfg\.max_per_image; .* test_cfg\.max_per_img$'),
        (dict(nms=dict(iou_thr=0.1)), r'test_cfg\.nms\.iou_thr; .* test_cfg\.nms\.iou_threshold$'),
        (dict(iou_threshold=0.1), r'test_cfg\.iou_threshold; .* test_cfg\.nms\.iou_threshold$'),
        (dict(nms=dict(score_thr=0.1)), r'test_cfg\.nms\.score_thr; .* test_cfg\.score_thr$'),
        (dict(nms=dict(type='soft_nms', sigma=0.5)), r"test_cfg\.nms\.type .*'nms_rotated'.* got 'soft_nms'"),
        (dict(nms=0.5), r'test_cfg\.nms to be a dict, got 0.5'),
    ],
)
def test_head_rejects_invalid_test_cfg_when_built(test_cfg, message):
    with pytest.raises(InputError, match=message):
        AngleClsHead(1, test_cfg=test_cfg)


@pytest.mark.parametrize('nms_type', ['nms', 'nms_rotated'])
def test_every_postprocess_field_is_read_from_test_cfg(nms_type):
    top_level = dict(score_thr=0.2, nms_pre=7, merge_cell=2, vote_radius=0.1, min_bbox_size=3, max_per_img=5)
    nms = dict(iou_threshold=0.6, class_agnostic=True)
    head = AngleClsHead(1, test_cfg=dict(top_level, nms=dict(nms, type=nms_type)))
    assert PostprocessConfig.from_test_cfg(head.test_cfg)._asdict() == top_level | nms


def test_test_cfg_inherited_from_mmrotate_is_accepted():
    test_cfg = Config.fromfile(ROOT / 'configs/mix/angle-head_r50-fpn_dota.py').model.test_cfg
    expected = PostprocessConfig(nms_pre=2000, iou_threshold=0.1, max_per_img=2000)
    assert PostprocessConfig.from_test_cfg(test_cfg) == expected


@pytest.mark.parametrize(
    'stored, expected',
    [
        (dict(score_threshold=0.3, nms_pre=7), dict(nms_pre=7)),
        (dict(nms=dict(type='soft_nms', iou_thr=0.1, class_agnostic=True)), dict(nms=dict(class_agnostic=True))),
        # Version 0.5.0 applied misplaced keys, and preferred those in nms.
        (dict(iou_threshold=0.2), dict(nms=dict(iou_threshold=0.2))),
        (dict(score_thr=0.1, nms=dict(score_thr=0.3)), dict(score_thr=0.3, nms={})),
    ],
)
def test_stored_settings_keep_only_effective_keys_of_angle_head(stored, expected):
    def build_settings(test_cfg):
        head = dict(type='AngleClsHead', test_cfg=copy.deepcopy(test_cfg))
        coarse = dict(type='mmdet.SingleStageDetector', bbox_head=head, test_cfg=copy.deepcopy(test_cfg))
        fine = dict(type='GFL', bbox_head=dict(type='GFLHead'), test_cfg=dict(nms=dict(type='soft_nms')))
        return dict(type='UFPDetector', coarse=coarse, fine=fine, test_cfg=dict(coarse_thr=0.2))

    actual = build_settings(stored)
    drop_unknown_test_cfg_keys(actual)
    assert actual == build_settings(expected)
