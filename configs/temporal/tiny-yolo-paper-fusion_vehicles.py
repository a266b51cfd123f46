# The paper's fusion. It has no weights, so the detector itself is trained on fused features.
_base_ = ['../tiny_yolo/tiny-yolo_vehicles.py', '../_base_/datasets/vehicle-clips.py']

fusion = dict(type='TemporalFusionNeck', mode='paper')
model = dict(
    _delete_=True,
    type='TemporalDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    detector=dict(checkpoint='vehicles'),
    fusion=fusion,
)
clips = [
    dict(_base_.image_clips, dataset=_base_.train_dataloader.dataset, length=5),
    dict(type='RepeatDataset', dataset=dict(_base_.video_clips, length=5), times=30),
]
train_dataloader = dict(batch_size=4, dataset=dict(_delete_=True, type='ConcatDataset', datasets=clips))
val_dataloader = test_dataloader = dict(
    sampler=dict(_delete_=True, type='SequenceSampler'), dataset=dict(look_ahead=True)
)
train_cfg = dict(max_iters=2400, val_interval=2400)
optim_wrapper = dict(optimizer=dict(lr=0.002))
