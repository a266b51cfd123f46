# OIRDS. data_root holds the DataSet_<n> directories. It has no official split, so 20% of its images are held out.
_base_ = '../_base_/fine-tune.py'

data_root = default_data_root = 'data/OIRDS'
classes = ('car', 'truck', 'pick-up', 'van', 'unknown')
data = dict(
    data_root=data_root,
    format='oirds',
    metainfo=dict(classes=classes),
    val_share=0.2,
    download_hint='OIRDS is at https://sourceforge.net/projects/oirds/.',
)

model = dict(bbox_head=dict(num_classes=len(classes)))
train_pipeline = _base_.train_pipeline
train_pipeline[3].update(stretch=1.0, rotate_prob=1.0)
train_dataloader = dict(dataset=dict(data, pipeline=train_pipeline))
val_dataloader = test_dataloader = dict(dataset=data)
