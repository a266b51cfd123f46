# UFP for one small network that is used twice: `model = dict(_base_.two_pass, coarse=...)`.
two_pass = dict(
    _delete_=True,
    type='UFPDetector',
    backbone=dict(),  # mmdet's init_detector reads this key
    # The network is most accurate on vehicles 30 to 100 px long, and relies on the road around them.
    packing=dict(type='UFPPreprocessor', margin=14, object_size=24, zoom_range=(0.5, 1.6)),
    train_cfg=dict(regions='coarse', false_regions=2, mosaics=0.3, blank_ignored=False),
    test_cfg=dict(coarse_thr=0.15, coarse_scale=0.5),
)
