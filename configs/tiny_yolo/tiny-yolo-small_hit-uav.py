# The default model made narrower, for exports that must be fast.
_base_ = './tiny-yolo_hit-uav.py'

widths, mixed = (32, 48, 64, 96), (16, 32, 64, 96)
model = dict(
    backbone=dict(arch=dict(stem=(16,), widths=widths, depths=(1, 2, 3, 2))),
    neck=dict(in_channels=widths, out_channels=mixed),
    bbox_head=dict(in_channels=mixed[:3]),
    test_cfg=dict(vote_radius=0),
)
