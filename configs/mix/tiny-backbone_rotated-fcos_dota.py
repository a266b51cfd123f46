_base_ = 'mmrotate::rotated_fcos/rotated-fcos-le90_r50_fpn_1x_dota.py'

custom_imports = dict(imports=['aerial_plugin'])
runner_type = 'AerialRunner'
model = dict(
    backbone=dict(_delete_=True, type='TinyYOLOBackbone'),
    neck=dict(in_channels=[32, 48, 96, 128]),
    bbox_head=dict(loss_bbox=dict(type='PlainRotatedIoULoss')),  # a compiled mmcv's needs a GPU
)
