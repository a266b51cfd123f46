# One small network for both passes over 4K synthetic scenes with cars of 10 to 30 px. It needs no download.
_base_ = '../tiny_yolo/tiny-yolo_synthetic.py'

load_from = 'aerial://synthetic'
model = dict(
    _delete_=True,
    type='UFPDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    coarse=_base_.model,
    packing=dict(type='UFPPreprocessor', margin=6, object_size=15, zoom_range=(1, 1.8)),
    train_cfg=dict(regions='coarse', false_regions=6, mosaics=1, blank_ignored=False),
    test_cfg=dict(coarse_thr=0.15, coarse_scale=0.625, min_coarse_pixels=0),
)

train_pipeline = _base_.train_pipeline
train_pipeline[3].update(size=(614, 614), scale_range=(0.85, 1.2), object_prob=0.3)
train_pipeline[4].update(gamma=1.15, contrast=1.15, brightness=0.04, blur_prob=0)
camera = dict(size=(1280, 960), pixels_per_metre=(2.4, 7), max_tilt=30, night_share=0.05)
scenes = dict(_base_.scenes, **camera, pipeline=train_pipeline)
dense = dict(scenes, num_images=60, first_seed=100_000)
sparse = dict(scenes, num_images=200, first_seed=200_000, max_vehicles=80)
train_dataloader = dict(batch_size=4, dataset=dict(_delete_=True, type='ConcatDataset', datasets=[dense, sparse]))
large = dict(num_images=12, first_seed=7_100_000, size=(3840, 2160), pixels_per_metre=(2.6, 6), max_vehicles=200)
val_dataloader = test_dataloader = dict(dataset=large)
train_cfg = dict(max_iters=5000, val_interval=5000)
optim_wrapper = dict(optimizer=dict(lr=0.006, weight_decay=0.03))
