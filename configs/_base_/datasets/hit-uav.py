# AerialRunner moves every path under `default_data_root` to the `data_root` of a derived config or of `--cfg-options`.
data_root = default_data_root = 'data/hit-uav'
download_hint = (
    'HIT-UAV is at https://github.com/suojiashun/HIT-UAV-Infrared-Thermal-Dataset; docs/data.md has the layout. '
    'configs/tiny_yolo/tiny-yolo_synthetic.py trains without a download.'
)

load_labels = dict(type='mmdet.LoadAnnotations', with_bbox=True, box_type='qbox')
to_rboxes = dict(type='mmrotate.ConvertBoxType', box_type_mapping=dict(gt_bboxes='rbox'))
train_pipeline = [
    dict(type='LoadImageFromFile'),
    load_labels,
    to_rboxes,
    dict(type='RotatedCropMosaic', size=(384, 384), scale_range=(0.35, 1.1), stretch=1.2, rotate_prob=0.7, min_size=14),
    dict(type='RandomTone', gamma=1.4, contrast=1.4, brightness=0.1, invert_prob=0.3),
    dict(type='mmdet.PackDetInputs', meta_keys=('img_path', 'img_shape')),
]
# Images are not resized: downscaling loses the smallest objects.
test_pipeline = [dict(type='LoadImageFromFile'), load_labels, to_rboxes, dict(type='mmdet.PackDetInputs')]

train_dataloader = dict(
    batch_size=6,
    num_workers=4,
    sampler=dict(type='InfiniteSampler', shuffle=True),
    collate_fn=dict(type='stacking_collate'),
    dataset=dict(type='AerialDataset', data_root=data_root, download_hint=download_hint, pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='AerialDataset', data_root=data_root, download_hint=download_hint, test_mode=True, pipeline=test_pipeline
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='AerialMetric')
test_evaluator = val_evaluator
