# The default model made wider and deeper, for when accuracy matters more than speed.
_base_ = './tiny-yolo_hit-uav.py'

widths = (32, 64, 128, 160)
model = dict(
    backbone=dict(arch=dict(stem=(16,), widths=widths, depths=(2, 3, 3, 2))),
    neck=dict(in_channels=widths, out_channels=widths),
    bbox_head=dict(in_channels=widths[:3]),
)
