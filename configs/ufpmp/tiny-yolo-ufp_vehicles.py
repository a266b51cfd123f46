# The bundled `vehicles` model: two passes, with fusion in the first. It was not trained on mosaics.
_base_ = ['../tiny_yolo/tiny-yolo_vehicles.py', '../_base_/models/two-pass.py']

fusion = dict(type='TemporalFusionNeck', in_channels=(32, 48, 96), strides=(4, 8, 16))
model = dict(_base_.two_pass, coarse=dict(type='TemporalDetector', detector=_base_.model, fusion=fusion))
val_dataloader = test_dataloader = dict(sampler=dict(_delete_=True, type='SequenceSampler'))
# At 8 cm per pixel, a bus is 150 px long.
model['test_cfg'] = dict(model['test_cfg'], finest_metres=0.08, prefer_single_pass=True)
