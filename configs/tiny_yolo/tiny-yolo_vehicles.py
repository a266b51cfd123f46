# The recipe of the bundled `vehicles-permissive` model. Its card in aerial_plugin/weights/ names the data.
_base_ = '../_base_/fine-tune.py'

data_root = default_data_root = 'data'
load_from = None
model = dict(bbox_head=dict(num_classes=1, size_weighting=(24, 3)), test_cfg=dict(vote_radius=0))

load, pack = _base_.train_pipeline[:3], _base_.train_pipeline[-1]
crops = dict(
    type='RotatedCropMosaic',
    size=(384, 384),
    stretch=1.25,
    rotate_prob=0.8,
    min_visible=0.5,
    min_size=6,
    single_prob=0.5,
)
photometric = [dict(type='RandomTone', gamma=1.6, contrast=1.6, brightness=0.15), dict(type='RandomColour')]
one_class = dict(
    type='AerialDataset',
    metainfo=dict(classes=('vehicle',)),
    class_map=dict(car='vehicle', truck='vehicle', bus='vehicle', minibus='vehicle'),
)
held_out = 'DJI_0762*'  # one flight, over a site of its own
# The scale ranges bring each set's vehicles to lengths from 10 to 200 px.
thermal = dict(
    one_class,
    data_root=f'{data_root}/hit-uav',
    pipeline=[
        *load,
        dict(crops, scale_range=(0.3, 2.0), min_size=9),
        dict(photometric[0], invert_prob=0.3),
        photometric[1],
        pack,
    ],
)
minsk_far = dict(
    one_class,
    data_root=f'{data_root}/minsk',
    exclude=held_out,
    pipeline=[*load, dict(crops, scale_range=(0.15, 1.1), single_prob=0), *photometric, pack],
)
minsk_near = dict(minsk_far, pipeline=[*load, dict(crops, scale_range=(0.9, 2.8), single_prob=1), *photometric, pack])
kit_ais = dict(
    one_class,
    data_root=f'{data_root}/kit-ais',
    exclude='crossing/*',
    pipeline=[*load, dict(crops, scale_range=(0.35, 3.5)), *photometric, pack],
)
scenes = dict(
    type='SyntheticAerialDataset',
    data_root=f'{data_root}/synthetic',
    num_images=3000,
    size=(768, 640),
    pixels_per_metre=(4, 36),
    max_tilt=55,
    night_share=0.15,
    pipeline=[*load, dict(crops, scale_range=(0.5, 1.4)), *photometric, pack],
)
repeats = [(thermal, 2), (minsk_far, 40), (minsk_near, 50), (kit_ais, 30), (scenes, 1)]
train_dataloader = dict(
    batch_size=12,
    dataset=dict(
        _delete_=True,
        type='ConcatDataset',
        datasets=[dict(type='RepeatDataset', dataset=dataset, times=times) for dataset, times in repeats],
    ),
)
val_dataloader = test_dataloader = dict(dataset=dict(one_class, data_root=f'{data_root}/minsk', include=held_out))
train_cfg = dict(max_iters=18000, val_interval=6000)
optim_wrapper = dict(optimizer=dict(lr=0.008))
