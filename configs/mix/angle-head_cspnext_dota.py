_base_ = 'mmrotate::rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py'

custom_imports = dict(imports=['aerial_plugin'])
runner_type = 'AerialRunner'
head = dict(type='AngleClsHead', num_classes=15, in_channels=96, strides=(8, 16, 32), stacked_convs=2)
model = dict(bbox_head=dict(head, _delete_=True), train_cfg=dict(_delete_=True))
