"""Unchanged stock configs through the stock train.py and test.py, on tiny images."""

import json
import math

import numpy as np
import pytest
from mmengine import Config
from stock_tools import get_mim_directory, run_stock_tool, write_stock_datasets

import aerial_plugin.ops.mmcv_ext as mmcv_ext
from aerial_mmcv_fallback import is_fallback_active

IMAGE_SIZE = 64
DIFF_IOU = 'diff_iou_rotated_sort_vertices_forward'
ROTATED = {'box_iou_rotated', 'nms_rotated'}
ROI_ALIGN = {'nms', 'roi_align_forward', 'roi_align_backward'}
ROI_ALIGN_ROTATED = {'nms', 'roi_align_rotated_forward', 'roi_align_rotated_backward'}
# (package, config, the operators that it calls)
DETECTORS = [
    ('mmrotate', 'rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py', {*ROTATED, DIFF_IOU}),
    ('mmrotate', 'rotated_fcos/rotated-fcos-le90_r50_fpn_1x_dota.py', {*ROTATED, DIFF_IOU}),
    ('mmrotate', 'rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota.py', ROTATED),
    ('mmrotate', 'oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py', ROTATED | ROI_ALIGN_ROTATED),
    ('mmrotate', 'roi_trans/roi-trans-le90_r50_fpn_1x_dota.py', ROTATED | ROI_ALIGN | ROI_ALIGN_ROTATED),
    ('mmdet', 'gfl/gfl_r50_fpn_1x_coco.py', {'nms'}),
    ('mmdet', 'faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py', ROI_ALIGN),
    ('mmdet', 'yolo/yolov3_mobilenetv2_8xb24-320-300e_coco.py', {'nms'}),
]


def build_overrides(config):
    """Return the ``--cfg-options`` that shrink the images and the schedule, and skip the pretrained weights."""
    overrides = ['model.backbone.init_cfg=None', 'train_cfg.max_epochs=1', 'train_cfg.val_interval=2']
    for loader in ('train_dataloader', 'val_dataloader', 'test_dataloader'):
        key, dataset = f'{loader}.dataset', config[loader].dataset
        if dataset.type == 'RepeatDataset':
            overrides.append(f'{key}.times=1')
            key, dataset = f'{key}.dataset', dataset.dataset
        for index, transform in enumerate(dataset.pipeline):
            for name in {'scale', 'size'} & set(transform):
                overrides.append(f'{key}.pipeline.{index}.{name}=({IMAGE_SIZE},{IMAGE_SIZE})')
    return overrides


@pytest.mark.skipif(not is_fallback_active(), reason='mmcv has compiled operators')
@pytest.mark.parametrize('package, config_name, expected', DETECTORS, ids=[row[1].split('/')[0] for row in DETECTORS])
def test_stock_detector_trains_and_tests(package, config_name, expected, tmp_path, monkeypatch):
    called_operators, get_operator = set(), mmcv_ext.get_operator
    monkeypatch.setattr(mmcv_ext, 'get_operator', lambda name: called_operators.add(name) or get_operator(name))
    monkeypatch.chdir(tmp_path)
    write_stock_datasets(tmp_path, np.random.randint(256, size=(IMAGE_SIZE, IMAGE_SIZE, 3), dtype=np.uint8))
    config_path = get_mim_directory(package) / 'configs' / config_name
    config = Config.fromfile(config_path)
    overrides = build_overrides(config) + ['randomness.seed=0', 'default_hooks.checkpoint.save_optimizer=False']
    for loader in ('train_dataloader', 'val_dataloader', 'test_dataloader'):
        overrides += [f'{loader}.num_workers=0', f'{loader}.persistent_workers=False']
    # An untrained detector predicts low scores and empty boxes. Filtering them all would skip NMS and the metric.
    test_key = 'model.test_cfg.rcnn' if 'rcnn' in config.model.test_cfg else 'model.test_cfg'
    overrides += [f'{test_key}.score_thr=0.0', f'{test_key}.min_bbox_size=-1']
    if 'rcnn' in config.model.test_cfg:
        overrides += ['model.train_cfg.rpn_proposal.max_per_img=20', 'model.test_cfg.rpn.max_per_img=20']
    # Visualizers are process-wide instances, and one with the same name would write to an earlier directory.
    overrides.append(f'visualizer.name={config_path.stem}')
    arguments = ['--cfg-options', *overrides, '--work-dir']

    run_stock_tool(package, 'train.py', config_path, *arguments, 'train')
    run_stock_tool(package, 'test.py', config_path, 'train/epoch_1.pth', *arguments, 'test')
    (tmp_path / 'train/epoch_1.pth').unlink()

    training_log = json.loads(next(tmp_path.glob('train/*/vis_data/scalars.json')).read_text().splitlines()[0])
    metrics = json.loads(next(tmp_path.glob('test/*/*.json')).read_text())
    assert 0 < training_log['loss'] < math.inf
    assert 0 <= metrics['dota/mAP' if package == 'mmrotate' else 'coco/bbox_mAP'] <= 1
    # mmdet uses the focal loss operator only on CUDA.
    assert {name for name in called_operators if 'focal' not in name} == expected
