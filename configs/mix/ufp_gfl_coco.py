_base_ = 'mmdet::gfl/gfl_r50_fpn_1x_coco.py'

custom_imports = dict(imports=['aerial_plugin'])
runner_type = 'AerialRunner'
packing = dict(type='UFPPreprocessor', object_size=96, canvas_size=(1333, 800))
model = dict(
    _delete_=True,
    type='UFPDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    coarse=_base_.model,
    packing=packing,
    test_cfg=dict(coarse_thr=0.3),
)
