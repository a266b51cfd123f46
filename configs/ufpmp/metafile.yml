Collections:
  - Name: ufpmp
    README: configs/ufpmp/README.md

Models:
  - Name: tiny-yolo-all_own-data
    In Collection: ufpmp
    Config: configs/ufpmp/tiny-yolo-all_own-data.py
  - Name: tiny-yolo-mp_hit-uav
    In Collection: ufpmp
    Config: configs/ufpmp/tiny-yolo-mp_hit-uav.py
  - Name: tiny-yolo-ufp_hit-uav
    In Collection: ufpmp
    Config: configs/ufpmp/tiny-yolo-ufp_hit-uav.py
  - Name: tiny-yolo-ufp_own-data
    In Collection: ufpmp
    Config: configs/ufpmp/tiny-yolo-ufp_own-data.py
  - Name: tiny-yolo-ufp_synthetic
    In Collection: ufpmp
    Config: configs/ufpmp/tiny-yolo-ufp_synthetic.py
  - Name: tiny-yolo-ufp_vehicles
    In Collection: ufpmp
    Config: configs/ufpmp/tiny-yolo-ufp_vehicles.py
    Weights: aerial://vehicles
  - Name: ufp-gfl-r50_uavdt
    In Collection: ufpmp
    Config: configs/ufpmp/ufp-gfl-r50_uavdt.py
  - Name: ufp-gfl-r50_visdrone
    In Collection: ufpmp
    Config: configs/ufpmp/ufp-gfl-r50_visdrone.py
  - Name: ufpmp-det-r101_uavdt
    In Collection: ufpmp
    Config: configs/ufpmp/ufpmp-det-r101_uavdt.py
  - Name: ufpmp-det-r101_visdrone
    In Collection: ufpmp
    Config: configs/ufpmp/ufpmp-det-r101_visdrone.py
  - Name: ufpmp-det-r50_uavdt
    In Collection: ufpmp
    Config: configs/ufpmp/ufpmp-det-r50_uavdt.py
  - Name: ufpmp-det-r50_visdrone
    In Collection: ufpmp
    Config: configs/ufpmp/ufpmp-det-r50_visdrone.py
