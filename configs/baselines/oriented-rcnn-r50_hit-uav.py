_base_ = '../_base_/baseline.py'
from mmengine.hub import get_config

model = get_config('mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py').model
model.data_preprocessor = _base_.imagenet_input
# The stock anchors start at 32 px, which is above most of these objects.
model.rpn_head.anchor_generator.scales = [4]
model.roi_head.bbox_head.num_classes = 3
model.train_cfg.rcnn.assigner.iou_calculator = dict(type='PlainRotatedOverlaps')
model.test_cfg.rcnn.nms.iou_threshold = _base_.nms_iou
optim_wrapper = _base_.fine_tuning
