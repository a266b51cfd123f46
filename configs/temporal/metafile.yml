Collections:
  - Name: temporal
    README: configs/temporal/README.md

Models:
  - Name: tiny-yolo-fusion_own-data
    In Collection: temporal
    Config: configs/temporal/tiny-yolo-fusion_own-data.py
  - Name: tiny-yolo-fusion_uavdt
    In Collection: temporal
    Config: configs/temporal/tiny-yolo-fusion_uavdt.py
  - Name: tiny-yolo-fusion_vehicles
    In Collection: temporal
    Config: configs/temporal/tiny-yolo-fusion_vehicles.py
  - Name: tiny-yolo-no-fusion_vehicles
    In Collection: temporal
    Config: configs/temporal/tiny-yolo-no-fusion_vehicles.py
  - Name: tiny-yolo-paper-fusion_vehicles
    In Collection: temporal
    Config: configs/temporal/tiny-yolo-paper-fusion_vehicles.py
