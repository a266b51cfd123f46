"""Times ``Detector`` beside ``YOLO.predict`` and SAHI, from arrays to boxes. Both must be on ``PYTHONPATH``.

YOLO26n-obb has random weights and so finds nothing, which spares it the cost of results.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from functools import partial

import torch

from aerial_plugin import Detector
from aerial_plugin.apis.benchmark.timing import print_timings, time_jobs
from aerial_plugin.datasets.synthetic import make_scene

os.environ['YOLO_OFFLINE'] = 'true'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rounds', type=int, default=3)
    parser.add_argument('--batch-size', type=int, default=32)
    args = parser.parse_args()
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction
    from ultralytics import YOLO

    device = 'cuda:0' if torch.cuda.is_available() else 'cpu'
    detectors = {mode: Detector(mode=mode) for mode in ('auto', 'whole')}
    settings = dict(imgsz=(1088, 1920), quantize=16, device=device, verbose=False)
    predict = partial(YOLO('yolo26n-obb.yaml').predict, **settings)
    frame, large_image = (make_scene(0, size, 12, max_vehicles=100).image for size in ((1920, 1080), (3840, 2160)))
    for batch_size, repeats in ((1, 5), (args.batch_size, 1)):
        jobs: dict[str, Callable[[], object]] = {
            name: partial(function, [frame] * batch_size)
            for name, function in (detectors | {'YOLO.predict': predict}).items()
        }
        print_timings(f'{batch_size} of 1920x1080', time_jobs(jobs, args.rounds, repeats))
    model = AutoDetectionModel.from_pretrained('ultralytics', model=YOLO('yolo26n-obb.yaml'), device=device)
    jobs = {mode: partial(detector, large_image) for mode, detector in detectors.items()}
    jobs['SAHI, 640 px slices'] = partial(get_sliced_prediction, large_image, model, 640, 640, verbose=0)
    print_timings('One of 3840x2160', time_jobs(jobs, args.rounds, 1))


if __name__ == '__main__':
    main()
