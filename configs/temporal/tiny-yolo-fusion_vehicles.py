# The last stage of the bundled `vehicles` model: the detector is frozen, and the gate is trained.
_base_ = ['../tiny_yolo/tiny-yolo_vehicles.py', '../_base_/datasets/vehicle-clips.py']

model = dict(
    _delete_=True,
    type='TemporalDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    detector=dict(checkpoint='vehicles'),
    fusion=dict(type='TemporalFusionNeck', in_channels=(32, 48, 96), strides=(4, 8, 16)),
    freeze_detector=True,
)
clips = [
    dict(_base_.image_clips, dataset=_base_.train_dataloader.dataset, length=28),
    dict(type='RepeatDataset', dataset=dict(_base_.video_clips, length=28), times=30),
]
train_dataloader = dict(batch_size=1, dataset=dict(_delete_=True, type='ConcatDataset', datasets=clips))
val_dataloader = test_dataloader = dict(sampler=dict(_delete_=True, type='SequenceSampler'))
train_cfg = dict(max_iters=2400, val_interval=2400)
optim_wrapper = dict(optimizer=dict(lr=0.005, weight_decay=0.05), clip_grad=dict(max_norm=2))
