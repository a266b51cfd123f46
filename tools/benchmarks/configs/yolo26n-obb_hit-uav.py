# Requires Ultralytics, and tools/benchmarks/ on PYTHONPATH.
_base_ = '../../../configs/_base_/baseline.py'

custom_imports = dict(imports=['aerial_plugin', 'yolo26'])
# Its initial scores are lower than the other baselines', so a short training needs a lower score_thr.
model = dict(type='Yolo26Obb', num_classes=3, test_cfg=dict(score_thr=0.01, nms=dict(iou_threshold=_base_.nms_iou)))
optim_wrapper = dict(optimizer=dict(lr=0.004))
