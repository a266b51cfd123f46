_base_ = [
    '../_base_/models/tiny-yolo.py',
    '../_base_/datasets/hit-uav.py',
    '../_base_/schedules/muon-12k.py',
    '../_base_/default_runtime.py',
]

# This improves short runs; a long run ends with about the same AP.
optim_wrapper = dict(optimizer=dict(pointwise_lr_mult=0.1))
