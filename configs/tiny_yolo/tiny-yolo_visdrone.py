# VisDrone-DET. data_root holds VisDrone2019-DET-train, -val and -test-dev.
_base_ = '../_base_/fine-tune.py'

data_root = default_data_root = 'data/VisDrone'
classes = ('pedestrian', 'people', 'bicycle', 'car', 'van', 'truck', 'tricycle', 'awning-tricycle', 'bus', 'motor')
data = dict(
    data_root=data_root,
    format='visdrone-det',
    metainfo=dict(classes=classes),
    download_hint='VisDrone is at https://github.com/VisDrone/VisDrone-Dataset.',
)

train_pipeline = _base_.train_pipeline
# The views are oblique, with a fixed vertical axis, so crops are not rotated.
train_pipeline[3].update(
    size=(640, 640),
    scale_range=(0.7, 1.8),
    rotate_prob=0,
    min_visible=0.5,
    min_size=4,
    single_prob=0.25,
    density_power=0.6,
    class_weights=(1, 1.5, 4, 0.5, 1.5, 4, 8, 10, 8, 1.5),  # rare classes are sampled more often
)
train_dataloader = dict(batch_size=32, dataset=dict(data, blank_ignored=False, pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=data)
val_evaluator = test_evaluator = dict(protocol='visdrone-det')
model = dict(backbone=dict(arch='medium'), bbox_head=dict(num_classes=len(classes)), test_cfg=dict(score_thr=0.01))
train_cfg = dict(type='AerialTrainLoop', max_iters=24000, val_interval=8000)
optim_wrapper = dict(optimizer=dict(lr=0.005, weight_decay=0.05, pointwise_lr_mult=0.3))
