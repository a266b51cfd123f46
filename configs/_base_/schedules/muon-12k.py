# The schedule follows `train_cfg.max_iters`, so that one setting controls the length of a run.
train_cfg = dict(type='IterBasedTrainLoop', max_iters=12000, val_interval=4000)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')

optim_wrapper = dict(type='Bf16OptimWrapper', optimizer=dict(type='ConvMuon', lr=0.008, weight_decay=0.1))
param_scheduler = [dict(type='WarmupDecayLR', warmup_iters=100, by_epoch=False)]
