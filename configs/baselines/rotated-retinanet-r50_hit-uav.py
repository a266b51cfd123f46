_base_ = '../_base_/baseline.py'
from mmengine.hub import get_config

model = get_config('mmrotate::rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota.py').model
model.data_preprocessor = _base_.imagenet_input
# The stock anchors start at 32 px, which is above most of these objects.
model.bbox_head.update(num_classes=3, anchor_generator=dict(octave_base_scale=2))
model.train_cfg.assigner.iou_calculator = dict(type='PlainRotatedOverlaps')
model.test_cfg.nms.iou_threshold = _base_.nms_iou
optim_wrapper = _base_.fine_tuning
