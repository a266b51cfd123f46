_base_ = 'mmrotate::rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py'

custom_imports = dict(imports=['aerial_plugin'])
runner_type = 'AerialRunner'
detector = _base_.model
detector.bbox_head.loss_bbox.type = 'PlainRotatedIoULoss'  # a compiled mmcv's needs a GPU
detector.data_preprocessor.pad_size_divisor = 32  # frames may have any size
fusion = dict(type='TemporalFusionNeck', in_channels=96, strides=(8, 16))
model = dict(
    _delete_=True,
    type='TemporalDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    detector=detector,
    fusion=fusion,
)
# Each image becomes a synthetic clip.
clips = dict(_delete_=True, type='ClipDataset', dataset=_base_.train_dataloader.dataset, length=8)
train_dataloader = dict(batch_size=1, dataset=clips, collate_fn=dict(type='stacking_collate'))
val_dataloader = test_dataloader = dict(sampler=dict(_delete_=True, type='SequenceSampler'))
