# VisDrone-VID or -MOT. data_root holds VisDrone2019-VID-train, -val and -test-dev.
_base_ = './tiny-yolo_visdrone.py'

data_root = default_data_root = 'data/VisDrone-VID'
train_dataloader = val_dataloader = test_dataloader = dict(dataset=dict(data_root=data_root, format='visdrone-vid'))
val_evaluator = test_evaluator = dict(protocol='visdrone-vid')
