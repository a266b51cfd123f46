# UAVDT, on its official split. data_root holds the sequences, as directories or videos, and GT, at any depth.
_base_ = '../_base_/fine-tune.py'

data_root = default_data_root = 'data/UAVDT'
classes = ('car', 'truck', 'bus')
data = dict(
    data_root=data_root,
    format='uavdt',
    metainfo=dict(classes=classes),
    download_hint='UAVDT is by Du et al., ECCV 2018.',
)

model = dict(bbox_head=dict(num_classes=len(classes)))
train_dataloader = val_dataloader = test_dataloader = dict(dataset=data)
# The toolkit's figure, and the three-class COCO AP that most papers report.
val_evaluator = test_evaluator = [
    dict(type='AerialMetric', protocol='coco', prefix='coco'),
    dict(type='AerialMetric', protocol='uavdt', prefix='uavdt'),
]
train_cfg = dict(max_iters=60000, val_interval=20000)
