# Adds fusion to a model from `own_data.py`, on the same images.
# Select the model with --cfg-options model.detector.checkpoint=FILE.
_base_ = '../own_data.py'

model = dict(
    _delete_=True,
    type='TemporalDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    detector=dict(checkpoint='work_dirs/own_data/iter_2000.pth'),
    fusion=dict(type='TemporalFusionNeck', in_channels=(32, 48, 96), strides=(4, 8, 16)),
    freeze_detector=True,
)
load_from = None
images = _base_.train_dataloader.dataset
train_dataloader = dict(batch_size=1, dataset=dict(_delete_=True, type='ClipDataset', dataset=images, length=24))
val_dataloader = test_dataloader = dict(sampler=dict(_delete_=True, type='SequenceSampler'))
train_cfg = dict(max_iters=2000, val_interval=2000)
optim_wrapper = dict(optimizer=dict(lr=0.003, weight_decay=0.05), clip_grad=dict(max_norm=2))
