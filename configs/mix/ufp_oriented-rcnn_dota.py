_base_ = 'mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py'

custom_imports = dict(imports=['aerial_plugin'])
runner_type = 'AerialRunner'
packing = dict(type='UFPPreprocessor', object_size=64, canvas_size=(1024, 1024))
model = dict(
    _delete_=True,
    type='UFPDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    coarse=_base_.model,
    packing=packing,
    test_cfg=dict(coarse_thr=0.2),
)
