_base_ = './ufpmp-det-r50_uavdt.py'

deeper = dict(backbone=dict(depth=101, init_cfg=dict(checkpoint='torchvision://resnet101')))
model = dict(coarse=deeper, fine=deeper)
