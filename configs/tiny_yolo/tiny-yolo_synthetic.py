# The default model on synthetic scenes, which are rendered into data_root on first use. Under five minutes.
_base_ = './tiny-yolo_hit-uav.py'

data_root = default_data_root = 'data/synthetic'
scenes = dict(type='SyntheticAerialDataset', data_root=data_root, download_hint='')

# The recipe of the bundled `synthetic` model.
model = dict(bbox_head=dict(num_classes=1), test_cfg=dict(vote_radius=0))
optim_wrapper = dict(optimizer=dict(pointwise_lr_mult=1))
train_pipeline = _base_.train_pipeline
train_pipeline[3].update(scale_range=(0.7, 1.4), stretch=1.0, rotate_prob=1.0, min_size=0)
train_pipeline[4].update(invert_prob=0.0)
train_dataloader = dict(dataset=dict(scenes, num_images=400, pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(scenes, num_images=50, first_seed=1_000_000))
test_dataloader = val_dataloader

train_cfg = dict(max_iters=2000, val_interval=1000)
