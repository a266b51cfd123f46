Collections:
  - Name: mix
    README: configs/mix/README.md

Models:
  - Name: angle-head_cspnext_dota
    In Collection: mix
    Config: configs/mix/angle-head_cspnext_dota.py
  - Name: angle-head_r50-fpn_dota
    In Collection: mix
    Config: configs/mix/angle-head_r50-fpn_dota.py
  - Name: fusion_rtmdet-r_dota
    In Collection: mix
    Config: configs/mix/fusion_rtmdet-r_dota.py
  - Name: mp-head_faster-rcnn_coco
    In Collection: mix
    Config: configs/mix/mp-head_faster-rcnn_coco.py
  - Name: mp-head_gfl_coco
    In Collection: mix
    Config: configs/mix/mp-head_gfl_coco.py
  - Name: mp-head_oriented-rcnn_dota
    In Collection: mix
    Config: configs/mix/mp-head_oriented-rcnn_dota.py
  - Name: tiny-backbone_rotated-fcos_dota
    In Collection: mix
    Config: configs/mix/tiny-backbone_rotated-fcos_dota.py
  - Name: tiny-backbone_rotated-retinanet_dota
    In Collection: mix
    Config: configs/mix/tiny-backbone_rotated-retinanet_dota.py
  - Name: ufp_gfl_coco
    In Collection: mix
    Config: configs/mix/ufp_gfl_coco.py
  - Name: ufp_oriented-rcnn_dota
    In Collection: mix
    Config: configs/mix/ufp_oriented-rcnn_dota.py
