# Fine-tunes the bundled `vehicles` model on any dataset. Set `load_from = None` to train from scratch.
_base_ = [
    './models/tiny-yolo.py',
    './datasets/hit-uav.py',
    './schedules/muon-12k.py',
    './default_runtime.py',
]

data_root = default_data_root = 'data/mine'
# Its training data is for research use only; that of 'aerial://vehicles-permissive' is not.
load_from = 'aerial://vehicles'
# Objects 200 px long need a prediction at stride 32 too.
model = dict(
    neck=dict(num_blocks=(1, 1, 1, 1), num_outs=4),
    bbox_head=dict(num_classes='auto', in_channels=(32, 48, 96, 128), strides=(4, 8, 16, 32)),
)

train_pipeline = [
    *_base_.train_pipeline[:3],
    dict(type='RotatedCropMosaic', size=(384, 384), scale_range=(0.5, 1.4), stretch=1.2, rotate_prob=0.5, min_size=6),
    dict(type='RandomTone', gamma=1.4, contrast=1.4, brightness=0.1),
    # Hue is preserved, since it may distinguish classes.
    dict(type='RandomColour', hue_prob=0, grey_prob=0),
    _base_.train_pipeline[-1],
]
train_dataloader = dict(dataset=dict(data_root=data_root, download_hint='', pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data_root=data_root, download_hint=''))
test_dataloader = val_dataloader
optim_wrapper = dict(optimizer=dict(lr=0.003, pointwise_lr_mult=1))
