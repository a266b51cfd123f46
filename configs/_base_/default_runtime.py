custom_imports = dict(imports=['aerial_plugin'])
default_scope = 'mmrotate'
runner_type = 'AerialRunner'

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=200, log_metric_by_epoch=False),
    checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=2000, max_keep_ckpts=2),
    visualization=dict(type='mmdet.DetVisualizationHook'),
)
# AerialRunner adds these to any config. They are listed for code that builds a plain Runner.
custom_hooks = [
    dict(type=name)
    for name in ('ClassCheckHook', 'FiniteCheckHook', 'PartsCheckHook', 'BroadcastBuffersHook', 'SaveSettingsHook')
]
visualizer = dict(type='mmrotate.RotLocalVisualizer', vis_backends=[dict(type='LocalVisBackend')], name='visualizer')
log_processor = dict(type='LogProcessor', window_size=200, by_epoch=False)
env_cfg = dict(cudnn_benchmark=False, mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict(backend='nccl'))
randomness = dict(seed=0)
