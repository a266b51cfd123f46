_base_ = 'mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py'

custom_imports = dict(imports=['aerial_plugin'])
runner_type = 'AerialRunner'
model = dict(roi_head=dict(bbox_head=dict(type='MPBBoxHead', num_proxies=3)))
