model = dict(
    type='mmdet.SingleStageDetector',
    data_preprocessor=dict(type='ChannelsLastPreprocessor'),
    backbone=dict(type='TinyYOLOBackbone'),
    # Stride 32 only provides context: objects in aerial images are too small to be predicted there.
    neck=dict(
        type='DenseUpsampleNeck',
        in_channels=(32, 48, 96, 128),
        out_channels=(32, 48, 96, 128),
        num_blocks=(1, 1, 1, 0),
        reach=1,
        num_outs=3,
    ),
    bbox_head=dict(
        type='AngleClsHead', num_classes=3, in_channels=(32, 48, 96), strides=(4, 8, 16), angle_version='le90'
    ),
    train_cfg=dict(assigner=dict(type='NearbyTopKAssigner')),
    test_cfg=dict(score_thr=0.05, nms_pre=20000, vote_radius=0.3, nms=dict(iou_threshold=0.45), max_per_img=3000),
)
