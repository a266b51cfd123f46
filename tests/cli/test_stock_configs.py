"""Our components inside mmrotate's and mmdet's own configs, from training to detection."""

import pytest

from aerial_cli.main import main
from aerial_plugin import Detector
from aerial_plugin.datasets.synthetic import write_scenes

RTMDET_WITH_OUR_LOSS = """
_base_ = 'mmrotate::rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py'
model = dict(backbone=dict(init_cfg=None), bbox_head=dict(num_classes=1, loss_bbox=dict(type='PlainRotatedIoULoss')))
load_annotations = [
    dict(type='mmdet.LoadAnnotations', box_type='qbox'),
    dict(type='ConvertBoxType', box_type_mapping=dict(gt_bboxes='rbox')),
]
box_type = 'qbox'
"""
GFL_WITH_OUR_BACKBONE = """
_base_ = 'mmdet::gfl/gfl_r50_fpn_1x_coco.py'
model = dict(
    backbone=dict(_delete_=True, type='TinyYOLOBackbone'),
    neck=dict(in_channels=[32, 48, 96, 128], out_channels=32),
    bbox_head=dict(num_classes=1, in_channels=32, feat_channels=64),
)
load_annotations = [dict(type='mmdet.LoadAnnotations')]
box_type = 'hbox'
"""
DATA = """
custom_imports = dict(imports=['aerial_plugin'])
resize = dict(type='mmdet.Resize', scale=(128, 128), keep_ratio=True)
pipeline = [dict(type='LoadImageFromFile'), *load_annotations, resize, dict(type='mmdet.PackDetInputs')]
dataset = dict(_delete_=True, type='AerialDataset', data_root='', box_type=box_type, pipeline=pipeline)
train_dataloader = dict(batch_size=2, dataset=dataset)
test_dataloader = dict(dataset=dataset)
val_dataloader = val_evaluator = val_cfg = None
train_cfg = dict(max_epochs=1)
"""


@pytest.mark.parametrize('model', [RTMDET_WITH_OUR_LOSS, GFL_WITH_OUR_BACKBONE], ids=['rtmdet-r', 'gfl'])
def test_stock_config_trains_and_detects_without_the_config(model, tmp_path):
    write_scenes(tmp_path, range(2), (256, 256))
    (tmp_path / 'mixed.py').write_text(model + DATA)
    arguments = [str(tmp_path / 'mixed.py'), '--work-dir', str(tmp_path), '--cfg-options', f'data_root={tmp_path}']
    assert main(['train', *arguments]) == 0
    detections = Detector(tmp_path / 'epoch_1.pth', score_thr=0.0)(tmp_path / 'images/0.jpg')
    assert set(detections.names) == {'vehicle'} and detections.rboxes.shape[1] == 5
    assert detections.rboxes[:, :2].max() > 128  # in source pixels, not the resized image's
