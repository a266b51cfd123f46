# DOTA v1.0 as downloaded, without tiling. For the server, use test_dataloader.dataset.split=test and --submission.
_base_ = '../_base_/fine-tune.py'

data_root = default_data_root = 'data/DOTA'
classes = [
    'plane',
    'baseball-diamond',
    'bridge',
    'ground-track-field',
    'small-vehicle',
    'large-vehicle',
    'ship',
    'tennis-court',
    'basketball-court',
    'storage-tank',
    'soccer-ball-field',
    'roundabout',
    'harbor',
    'swimming-pool',
    'helicopter',
]
data = dict(
    data_root=data_root, metainfo=dict(classes=classes), download_hint='DOTA is at https://captain-whu.github.io/DOTA/.'
)

train_pipeline = _base_.train_pipeline
train_pipeline[3].update(
    size=(768, 768),
    scale_range=(0.6, 1.5),
    stretch=1.1,
    rotate_prob=0.7,
    min_visible=0.5,
    single_prob=0.7,
    density_power=0.75,
    object_prob=0.8,
    # Ships outnumber sports fields by a hundred to one.
    class_weights=(2, 60, 12, 60, 0.7, 0.7, 0.4, 5, 50, 3, 70, 50, 3, 8, 10),
)
train_dataloader = dict(batch_size=24, dataset=dict(data, pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=data)
val_evaluator = test_evaluator = dict(protocol='dota')
model = dict(
    backbone=dict(arch='medium'),
    bbox_head=dict(num_classes=len(classes), size_weighting=(32, 4)),
    # A whole image may hold ten thousand objects.
    test_cfg=dict(nms_pre=200000, max_per_img=30000),
)
train_cfg = dict(type='AerialTrainLoop', max_iters=24000, val_interval=8000)
optim_wrapper = dict(optimizer=dict(lr=0.005, weight_decay=0.05, pointwise_lr_mult=0.3))
