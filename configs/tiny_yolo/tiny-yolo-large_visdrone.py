# The largest size, from scratch.
_base_ = './tiny-yolo_visdrone.py'

widths = (48, 96, 160, 256)
model = dict(
    backbone=dict(arch='large'), neck=dict(in_channels=widths, out_channels=widths), bbox_head=dict(in_channels=widths)
)
load_from = None
