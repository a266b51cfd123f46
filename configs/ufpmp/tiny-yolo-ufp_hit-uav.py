# The bundled `hit-uav` model proposes the regions and is frozen. A copy of it is trained on their mosaics.
_base_ = ['../_base_/datasets/hit-uav.py', '../_base_/schedules/muon-12k.py', '../_base_/default_runtime.py']

model = dict(
    type='UFPDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    coarse=dict(checkpoint='hit-uav'),
    fine=dict(checkpoint='hit-uav'),
    packing=dict(type='UFPPreprocessor', beta=1.5, margin=8, object_size=36, zoom_range=(1, 3)),
    train_cfg=dict(regions='coarse', false_regions=4, mosaics=0.5, blank_ignored=False),
    test_cfg=dict(coarse_thr=0.15, coarse_weight=0.5),
)
train_dataloader = dict(batch_size=8)
train_cfg = dict(max_iters=6000, val_interval=6000)
optim_wrapper = dict(optimizer=dict(lr=0.005))
