Collections:
  - Name: tiny_yolo
    README: configs/tiny_yolo/README.md

Models:
  - Name: tiny-yolo-large_dota
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo-large_dota.py
  - Name: tiny-yolo-large_visdrone
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo-large_visdrone.py
  - Name: tiny-yolo-large_hit-uav
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo-large_hit-uav.py
    Weights: aerial://hit-uav-large
  - Name: tiny-yolo-small_hit-uav
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo-small_hit-uav.py
    Weights: aerial://hit-uav-small
  - Name: tiny-yolo_dota
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_dota.py
  - Name: tiny-yolo_hit-uav
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_hit-uav.py
    Weights: aerial://hit-uav
  - Name: tiny-yolo_oirds
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_oirds.py
  - Name: tiny-yolo_paper_hit-uav
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_paper_hit-uav.py
  - Name: tiny-yolo_synthetic
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_synthetic.py
    Weights: aerial://synthetic
  - Name: tiny-yolo_uavdt
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_uavdt.py
  - Name: tiny-yolo_vehicles-public
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_vehicles-public.py
  - Name: tiny-yolo_vehicles
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_vehicles.py
    Weights: aerial://vehicles-permissive
  - Name: tiny-yolo_visdrone-vid
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_visdrone-vid.py
  - Name: tiny-yolo_visdrone
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_visdrone.py
  - Name: tiny-yolo_vivid
    In Collection: tiny_yolo
    Config: configs/tiny_yolo/tiny-yolo_vivid.py
