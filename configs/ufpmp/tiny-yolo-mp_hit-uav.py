# The default model with the multi-proxy classifier and both BoIW losses.
_base_ = ['../tiny_yolo/tiny-yolo_hit-uav.py', '../_base_/models/light-boiw.py']

# The counts are those that `aerial fit-proxies` finds with the bundled `hit-uav` model.
model = dict(bbox_head=dict(multi_proxy=dict(num_proxies=[2, 1, 4], loss_boiw=_base_.light_boiw)))
