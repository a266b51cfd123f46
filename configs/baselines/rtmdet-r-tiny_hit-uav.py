_base_ = '../_base_/baseline.py'
from mmengine.hub import get_config

model = get_config('mmrotate::rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py').model
model.data_preprocessor = dict(type='ChannelsLastPreprocessor')
model.backbone.init_cfg = None  # from scratch, as ours
model.bbox_head.update(num_classes=3, loss_bbox=dict(type='PlainRotatedIoULoss'))
model.train_cfg.assigner.iou_calculator = dict(type='PlainRotatedOverlaps')
model.test_cfg.nms.iou_threshold = _base_.nms_iou
optim_wrapper = dict(optimizer=dict(lr=0.004))
