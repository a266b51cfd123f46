Collections:
  - Name: baselines
    README: configs/baselines/README.md

Models:
  - Name: oriented-rcnn-r50_hit-uav
    In Collection: baselines
    Config: configs/baselines/oriented-rcnn-r50_hit-uav.py
  - Name: rotated-fcos-r50_hit-uav
    In Collection: baselines
    Config: configs/baselines/rotated-fcos-r50_hit-uav.py
  - Name: rotated-retinanet-r50_hit-uav
    In Collection: baselines
    Config: configs/baselines/rotated-retinanet-r50_hit-uav.py
  - Name: rtmdet-r-tiny_hit-uav
    In Collection: baselines
    Config: configs/baselines/rtmdet-r-tiny_hit-uav.py
  - Name: yolov3-d53_hit-uav
    In Collection: baselines
    Config: configs/baselines/yolov3-d53_hit-uav.py
