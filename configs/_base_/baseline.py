# The data, augmentation and schedule of the default model, for training a stock model under the same conditions.
# A config takes only the model of its stock config, with get_config, since two bases may not both set the data.
_base_ = ['./datasets/hit-uav.py', './schedules/muon-12k.py', './default_runtime.py']

imagenet_input = dict(
    type='ChannelsLastPreprocessor', mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375), bgr_to_rgb=True
)
# As in the default model. DOTA's 0.1 would merge parked bicycles.
nms_iou = 0.45
# For a backbone that starts from ImageNet's weights, which mmengine downloads.
fine_tuning = dict(
    optimizer=dict(_delete_=True, type='AdamW', lr=0.0002, weight_decay=0.05), clip_grad=dict(max_norm=35)
)
