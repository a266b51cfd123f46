# The recipe of the bundled `vehicles` detector, for one GPU. Its card in aerial_plugin/weights/ names the data.
_base_ = './tiny-yolo_vehicles.py'

data_root = default_data_root = 'data'
model = dict(bbox_head=dict(size_weighting=(32, 2)))
load, pack = _base_.load, _base_.pack
crops = dict(_base_.crops, size=(512, 512), single_prob=0.25)
tone = dict(type='RandomTone', gamma=1.5, contrast=1.5, brightness=0.12, blur_prob=0.15)
color = dict(type='RandomColour', hue_prob=0.25, saturation=1.5)
# Ignored pixels stay, since the head leaves them out of its loss.
one_class = dict(type='AerialDataset', metainfo=dict(classes=('vehicle',)), blank_ignored=False)

visdrone = dict(
    one_class,
    data_root=f'{data_root}/VisDrone',
    class_map=dict.fromkeys(('car', 'van', 'truck', 'bus'), 'vehicle'),
    # The views are oblique, so most crops keep their orientation.
    pipeline=[*load, dict(crops, scale_range=(0.5, 1.9), rotate_prob=0.3, density_power=0.3), tone, color, pack],
)
# DOTA v1.0 leaves the cars of its coarser images unlabeled, which would teach the model to miss tiny cars.
dota = dict(
    one_class,
    data_root=f'{data_root}/DOTA',
    class_map=dict.fromkeys(('small-vehicle', 'large-vehicle'), 'vehicle'),
    filter_cfg=dict(filter_empty_gt=True, required_name='small-vehicle'),
    pipeline=[*load, dict(crops, scale_range=(0.45, 1.8), density_power=0.5), tone, color, pack],
)
# Close views of their ships are hard negatives.
dota_ships = dict(
    dota,
    class_map={'ship': 'hard-negative', 'small-vehicle': 'ignore', 'large-vehicle': 'ignore'},
    pipeline=[
        *load,
        dict(crops, scale_range=(0.9, 2.8), object_prob=1, single_prob=0, density_power=0.7),
        *(tone, color, pack),
    ],
)
vedai = dict(
    one_class,
    data_root=f'{data_root}/vedai',
    class_map=dict(
        dict.fromkeys(('car', 'van', 'pickup', 'camper', 'truck', 'bus'), 'vehicle'),
        tractor='ignore',
        other='ignore',
        boat='hard-negative',
    ),
    pipeline=[*load, dict(crops, scale_range=(0.5, 2.0), object_prob=0.5), tone, color, pack],
)
cowc = dict(
    one_class,
    data_root=f'{data_root}/cowc',
    class_map=dict(dict.fromkeys(('car', 'van', 'pickup', 'camping car', 'truck'), 'vehicle'), other='ignore'),
    pipeline=[*load, dict(crops, scale_range=(0.8, 2.2), single_prob=0), tone, color, pack],
)
maritime = dict(
    one_class,
    data_root=f'{data_root}/maritime',
    class_map=dict(dict.fromkeys(('boat', 'jetski', 'lift', 'dock'), 'hard-negative'), car='vehicle'),
    pipeline=[*load, dict(crops, scale_range=(0.35, 1.6)), tone, color, pack],
)
# Model-labelled by tools/label_map_tiles.py, for the roofs, yards and road markings of towns.
dronebird = dict(
    one_class,
    data_root=f'{data_root}/dronebird',
    class_map={'hard-negative': 'hard-negative'},  # only a class_map value has that meaning
    pipeline=[*load, dict(crops, scale_range=(0.2, 1.5), density_power=0.5), tone, color, pack],
)
thermal, minsk_far, minsk_near, kit_ais = _base_.thermal, _base_.minsk_far, _base_.minsk_near, _base_.kit_ais
# Thermal images hold few vehicles each. Sampled by area, they would have almost no part in the loss.
thermal['pipeline'][3]['density_power'] = 0.8
scenes = dict(_base_.scenes, num_images=1500)
for small_set in (thermal, minsk_far, minsk_near, kit_ais, scenes):
    small_set['pipeline'][3] = dict(small_set['pipeline'][3], size=crops['size'])

# Few real top-down images have labeled cars under 15 px long.
far_scenes = dict(scenes, num_images=200, first_seed=10_000, pixels_per_metre=(2.5, 5))
far_scenes['pipeline'] = [*load, dict(crops, scale_range=(0.7, 1.2)), tone, color, pack]
dota_far = dict(dota, pipeline=[*load, dict(crops, scale_range=(0.25, 0.5), density_power=0.7), tone, color, pack])

# An image count times its repeats is that set's fraction of about 145,000 samples.
repeats = [
    *((visdrone, 8), (dota, 36), (dota_ships, 20), (vedai, 3), (cowc, 1), (maritime, 16)),
    *((thermal, 14), (minsk_far, 70), (minsk_near, 40), (kit_ais, 30), (scenes, 4)),
    *((far_scenes, 25), (dota_far, 14), (dronebird, 55)),
]
train_dataloader = dict(
    batch_size=96,
    dataset=dict(datasets=[dict(type='RepeatDataset', dataset=dataset, times=times) for dataset, times in repeats]),
)
train_cfg = dict(type='AerialTrainLoop', max_iters=36000, val_interval=12000)
optim_wrapper = dict(optimizer=dict(lr=0.006, weight_decay=0.03, pointwise_lr_mult=0.3))
param_scheduler = [dict(type='WarmupDecayLR', warmup_iters=300, by_epoch=False)]
