# Both papers in one small rotated model: our backbone, fusion and angle head, with proxies, inside UFP.
# It starts from the bundled model, and is trained on clips synthesized from your images.
_base_ = ['../own_data.py', '../_base_/models/two-pass.py', '../_base_/models/light-boiw.py']

detector = _base_.model
detector.bbox_head.multi_proxy = dict(num_proxies=3, loss_boiw=_base_.light_boiw)
fusion = dict(type='TemporalFusionNeck', in_channels=(32, 48, 96), strides=(4, 8, 16))
model = dict(_base_.two_pass, coarse=dict(type='TemporalDetector', detector=detector, fusion=fusion))

images = _base_.train_dataloader.dataset
train_dataloader = dict(batch_size=2, dataset=dict(_delete_=True, type='ClipDataset', dataset=images, length=6))
val_dataloader = test_dataloader = dict(sampler=dict(_delete_=True, type='SequenceSampler'))
optim_wrapper = dict(clip_grad=dict(max_norm=5))
