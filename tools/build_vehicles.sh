#!/usr/bin/env bash
# Trains the `vehicles` model and writes WORK_DIR/vehicles.pth: build_vehicles.sh DATA_ROOT WORK_DIR [KEY=VALUE ...]
# The settings apply to the detector's training and to the gate's. A second call resumes. The model's card lists the data.
set -euo pipefail
data_root=${1:?give DATA_ROOT} work_dir=${2:?give WORK_DIR}
shift 2
tools=$(dirname "$0")
configs=$tools/../configs
python=${PYTHON:-python}

if [[ ! -d $data_root/dronebird ]]; then
    "$python" "$tools/label_map_tiles.py" "$data_root"/dronebird-tiles/*/ --out "$work_dir/dronebird"
    mv "$work_dir/dronebird" "$data_root/dronebird"
fi
"$python" "$tools/train.py" "$configs/tiny_yolo/tiny-yolo_vehicles-public.py" --work-dir "$work_dir/detector" --resume \
    --cfg-options "data_root=$data_root" "$@"
"$python" "$tools/train.py" "$configs/temporal/tiny-yolo-fusion_vehicles.py" --work-dir "$work_dir/gate" --resume \
    --cfg-options "data_root=$data_root" "model.detector.checkpoint=$(<"$work_dir/detector/last_checkpoint")" "$@"
"$python" -m aerial_cli publish "$(<"$work_dir/gate/last_checkpoint")" "$work_dir/vehicles.pth" \
    --config "$configs/ufpmp/tiny-yolo-ufp_vehicles.py"
