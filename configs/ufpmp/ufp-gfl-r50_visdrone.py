# The paper's two passes of GFL with ResNet-50, on VisDrone. data_root holds VisDrone2019-DET-train and -val.
# Both detectors train in this one run, on GFL's own schedule, from ImageNet weights, which mmengine downloads.
_base_ = ['../_base_/default_runtime.py', 'mmdet::_base_/schedules/schedule_1x.py']

default_scope = 'mmdet'
data_root = default_data_root = 'data/VisDrone'
classes = ('pedestrian', 'people', 'bicycle', 'car', 'van', 'truck', 'tricycle', 'awning-tricycle', 'bus', 'motor')
gfl = dict(config='mmdet::gfl/gfl_r50_fpn_1x_coco.py', bbox_head=dict(num_classes=len(classes)))
model = dict(
    type='UFPDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    coarse=gfl,
    fine=gfl,
    # Mosaics are 1333x800, the size that GFL's config resizes to. The budget is two of them.
    packing=dict(type='UFPPreprocessor', beta=1.5, object_size=96, zoom_range=(1, 4), max_pixels=2_000_000),
    train_cfg=dict(regions='labels', false_regions=8),
    test_cfg=dict(coarse_thr=0.3, score_thr=0.05, max_per_img=500),
)

load = [dict(type='LoadImageFromFile'), dict(type='mmdet.LoadAnnotations', with_bbox=True)]
pack = dict(type='mmdet.PackDetInputs')
data = dict(
    type='AerialDataset',
    data_root=data_root,
    format='visdrone-det',
    metainfo=dict(classes=classes),
    download_hint='VisDrone is at https://github.com/VisDrone/VisDrone-Dataset.',
)
train_dataloader = dict(
    batch_size=2,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(data, pipeline=[*load, dict(type='mmdet.RandomFlip', prob=0.5), pack]),
)
val_dataloader = test_dataloader = dict(
    batch_size=2,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(data, test_mode=True, pipeline=[*load, pack]),
)
val_evaluator = test_evaluator = dict(type='AerialMetric', protocol='coco')

default_hooks = dict(checkpoint=dict(by_epoch=True, interval=1), logger=dict(log_metric_by_epoch=True))
visualizer = dict(type='mmdet.DetLocalVisualizer')
log_processor = dict(by_epoch=True)
optim_wrapper = dict(optimizer=dict(lr=0.01), clip_grad=dict(max_norm=35))
