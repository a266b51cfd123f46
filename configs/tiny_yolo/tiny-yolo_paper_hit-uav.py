# The improved YOLOv3 as its paper describes it, with the default's augmentation and optimizer.
_base_ = ['../_base_/datasets/hit-uav.py', '../_base_/schedules/muon-12k.py', '../_base_/default_runtime.py']

# The paper's, three per level, in ascending area. tools/fit_anchors.py fits new ones.
anchors = [
    [(12, 16), (16, 24), (21, 32)],
    [(21, 41), (24, 51), (33, 51)],
    [(28, 62), (39, 64), (35, 74)],
    [(44, 87), (53, 105), (64, 175)],
]
leaky_relu = dict(type='LeakyReLU', negative_slope=0.1, inplace=True)
binary_cross_entropy = dict(type='mmdet.CrossEntropyLoss', use_sigmoid=True)

model = dict(
    type='mmdet.SingleStageDetector',
    data_preprocessor=dict(type='ChannelsLastPreprocessor'),
    backbone=dict(type='TinyYOLOBackbone', arch='paper', act_cfg=leaky_relu),
    neck=dict(
        type='DenseUpsampleNeck', in_channels=(32, 64, 128, 256), out_channels=(32, 64, 128, 256), act_cfg=leaky_relu
    ),
    bbox_head=dict(
        type='AngleClsHead',
        num_classes=3,
        in_channels=(32, 64, 128, 256),
        strides=(4, 8, 16, 32),
        anchors=anchors,
        angle_version='le90',
        angle_coder=dict(type='AngleBinCoder', num_bins=5, window=0),
        bbox_coder=dict(type='CellBoxCoder', within_cell=True),
        # Eq. 10, with the background in the confidence term, and a class term.
        reg_decoded_bbox=False,
        loss_bbox=dict(type='mmdet.MSELoss', loss_weight=5.0),
        loss_obj=binary_cross_entropy,
        loss_cls=binary_cross_entropy,
        angle_loss_weight=1.0,
        full_angle_ratio=1.0,
    ),
    train_cfg=dict(assigner=dict(type='BestAnchorAssigner')),
    test_cfg=dict(score_thr=0.01, nms_pre=20000, nms=dict(iou_threshold=0.45), max_per_img=3000),
)

# Training samples are made at the images' own size, so that they are squeezed as test images are.
resize = dict(type='RotatedResize', scale=(416, 416), keep_ratio=False)
train_pipeline = _base_.train_pipeline
train_pipeline[3].update(size=(640, 512))
train_pipeline.insert(4, resize)
test_pipeline = _base_.test_pipeline
test_pipeline.insert(1, resize)

train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
train_cfg = dict(max_iters=6000, val_interval=2000)
