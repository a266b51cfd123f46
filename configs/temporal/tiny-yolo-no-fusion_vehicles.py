# The baseline for both fusions: the detector alone is trained further, on single frames with the same occluders.
_base_ = ['../tiny_yolo/tiny-yolo_vehicles.py', '../_base_/datasets/vehicle-clips.py']

load_from = 'aerial://vehicles'
clips = [
    dict(_base_.image_clips, dataset=_base_.train_dataloader.dataset, length=1),
    dict(type='RepeatDataset', dataset=dict(_base_.video_clips, length=1), times=30),
]
train_dataloader = dict(batch_size=12, dataset=dict(_delete_=True, type='ConcatDataset', datasets=clips))
train_cfg = dict(max_iters=3200, val_interval=3200)
optim_wrapper = dict(optimizer=dict(lr=0.002))
