# The first paper's baseline. It is trained and scored on the horizontal boxes around the labels.
_base_ = '../_base_/baseline.py'
from mmengine.hub import get_config

default_scope = 'mmdet'
model = get_config('mmdet::yolo/yolov3_d53_8xb8-ms-608-273e_coco.py').model
model.bbox_head.num_classes = 3
model.test_cfg.max_per_img = 1000
visualizer = dict(type='mmdet.DetLocalVisualizer')
optim_wrapper = _base_.fine_tuning

to_hboxes = dict(type='mmrotate.ConvertBoxType', box_type_mapping=dict(gt_bboxes='hbox'))
train_pipeline = [*_base_.train_pipeline[:-1], to_hboxes, _base_.train_pipeline[-1]]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
