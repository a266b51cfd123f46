_base_ = 'mmdet::gfl/gfl_r50_fpn_1x_coco.py'

custom_imports = dict(imports=['aerial_plugin'])
runner_type = 'AerialRunner'
model = dict(bbox_head=dict(type='MPHead', num_proxies=3))
