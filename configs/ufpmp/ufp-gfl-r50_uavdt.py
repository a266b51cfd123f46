# The paper's two passes of GFL with ResNet-50, on UAVDT.
# data_root holds the sequences, as directories or videos, and GT.
_base_ = './ufp-gfl-r50_visdrone.py'

data_root = default_data_root = 'data/UAVDT'
classes = ('car', 'truck', 'bus')
data = dict(
    data_root=data_root,
    format='uavdt',
    metainfo=dict(classes=classes),
    download_hint='UAVDT is by Du et al., ECCV 2018.',
)
gfl = dict(bbox_head=dict(num_classes=len(classes)))
model = dict(coarse=gfl, fine=gfl)
train_dataloader = val_dataloader = test_dataloader = dict(dataset=data)
