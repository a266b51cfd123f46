_base_ = '../_base_/baseline.py'
from mmengine.hub import get_config

model = get_config('mmrotate::rotated_fcos/rotated-fcos-le90_r50_fpn_1x_dota.py').model
model.data_preprocessor = _base_.imagenet_input
model.bbox_head.update(num_classes=3, loss_bbox=dict(type='PlainRotatedIoULoss'))
model.test_cfg.nms.iou_threshold = _base_.nms_iou
optim_wrapper = _base_.fine_tuning
