# Detector and fusion are trained together on real clips of UAVDT, from the bundled model. Tests run in frame order.
_base_ = '../tiny_yolo/tiny-yolo_uavdt.py'

model = dict(
    _delete_=True,
    type='TemporalDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    detector=_base_.model,
    fusion=dict(type='TemporalFusionNeck', in_channels=(32, 48, 96), strides=(4, 8, 16)),
)
# Each transform uses the same random parameters for all frames of a clip.
pipeline = [
    *_base_.train_pipeline[:3],
    dict(type='mmdet.RandomCrop', crop_size=(512, 384), allow_negative_crop=True, bbox_clip_border=False),
    dict(type='mmdet.RandomFlip', prob=0.5),
    *_base_.train_pipeline[4:],
]
frames = dict(_base_.train_dataloader.dataset, pipeline=pipeline)
train_dataloader = dict(
    batch_size=4, dataset=dict(_delete_=True, type='ClipDataset', dataset=frames, length=8, max_step=5)
)
val_dataloader = test_dataloader = dict(sampler=dict(_delete_=True, type='SequenceSampler'))
train_cfg = dict(max_iters=15000, val_interval=15000)
