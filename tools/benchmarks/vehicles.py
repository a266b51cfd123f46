"""Scores one-class models on every held-out set at once, through ``Detector`` with its defaults.

A model may carry settings, as in ``vehicles,mode=whole,scale=0.5``. Times exclude decoding.
"""

from __future__ import annotations

import argparse
import re
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.logging import MMLogger
from scoring import AS_VEHICLES, get_data_infos

from aerial_plugin import Detections, Detector
from aerial_plugin.apis.detector import DEFAULT_SCORE_THR
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.evaluation.protocols import PROTOCOLS
from aerial_plugin.fileio.video.random_access_reader import read_image_or_frame
from aerial_plugin.inference.scoring import score_detections

# The directory below --data, and further arguments of AerialDataset.
SETS: dict[str, tuple[str, dict[str, Any]]] = {
    'visdrone': ('VisDrone', {}),
    'dota': ('DOTA', {}),
    'dota-fine': ('DOTA', {}),
    'uavdt-night': ('uavdt', dict(include='M1003/*')),
    'uavdt-day': ('uavdt', dict(include='M0703/*')),
    'hit-uav': ('hit-uav', {}),
    'minsk': ('minsk', dict(include='DJI_0762*')),
    'maritime-valid': ('maritime', dict(split='valid')),
    'maritime-test': ('maritime', dict(split='test')),
}
# So small that tuning on them would spoil them.
RELEASE_SETS = {'songdo': ('songdo', {}), 'kit-crossing': ('kit-ais', dict(include='crossing/*'))}
# In coarser images, DOTA v1.0 leaves most cars unlabeled.
_MAX_FINE_GSD = 0.2


def build_detector(description: str) -> Detector:
    """Build a detector that reports boxes down to a score of 0.05."""
    model, *pairs = description.split(',')
    settings = dict(pair.split('=') for pair in pairs)
    scale = float(settings['scale']) if 'scale' in settings else None
    return Detector(model, score_thr=0.05, mode=settings.get('mode', 'auto'), scale=scale)


def read_dota_gsd(image_path: Path) -> float:
    """Return the meters per pixel that the image's label file states, or infinity."""
    match = re.search(r'^gsd:([\d.]+)', (image_path.parents[1] / f'labelTxt/{image_path.stem}.txt').read_text(), re.M)
    return float(match[1]) if match else np.inf


def load_infos(name: str, data_root: Path) -> list[dict]:
    """Return a set's images. Of DOTA only those with a labeled vehicle are taken, and of maritime those with none."""
    directory, settings = (SETS | RELEASE_SETS)[name]
    infos = get_data_infos(AerialDataset(data_root / directory, test_mode=True, **settings, **AS_VEHICLES))
    if name == 'dota-fine':
        infos = [info for info in infos if read_dota_gsd(Path(info['img_path'])) <= _MAX_FINE_GSD]
    if directory in ('DOTA', 'maritime'):
        return [info for info in infos if bool(info['instances']) == (directory == 'DOTA')]
    return infos


def score_set(name: str, infos: list[dict], detector: Detector, is_video: bool) -> str:
    """Return one line of figures."""
    decode_seconds = 0.0

    def read_frame(info: dict) -> np.ndarray:
        nonlocal decode_seconds
        start = time.perf_counter()
        image = read_image_or_frame(info['img_path'], info['frame'])
        decode_seconds += time.perf_counter() - start
        return image

    start, images = time.perf_counter(), map(read_frame, infos)
    results: list[Detections] = list(detector.stream(images) if is_video else map(detector, images))
    milliseconds = 1000 * (time.perf_counter() - start - decode_seconds) / len(infos)
    cost = f'{milliseconds:.0f} ms, {dict(Counter(result.mode for result in results))}'
    if name.startswith('maritime'):
        false_count = sum(int((result.scores > DEFAULT_SCORE_THR).sum()) for result in results)
        megapixels = sum(info['width'] * info['height'] for info in infos) / 1e6
        return f'{false_count} false vehicles in {megapixels:.1f} megapixels; {cost}'
    scorer = score_detections(infos, results, PROTOCOLS['uavdt' if name.startswith('uavdt') else 'plain'])
    rates = scorer.count_matches(DEFAULT_SCORE_THR).compute_rates()
    figures = dict(AP50=scorer.compute_average_precisions(scorer.outcome)[0, 0], **rates)
    return ', '.join(f'{key} {100 * value:.1f}' for key, value in figures.items()) + f'; {cost}'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('models', nargs='+')
    parser.add_argument('--data', type=Path, default=Path('data'))
    parser.add_argument('--sets', nargs='+', choices=[*SETS, *RELEASE_SETS], default=list(SETS))
    parser.add_argument('--step', type=int, default=1, help='take every n-th image of the large sets, as stills')
    args = parser.parse_args()
    MMLogger.get_current_instance().setLevel('ERROR')
    detectors = {description: build_detector(description) for description in args.models}
    for name in args.sets:
        infos = load_infos(name, args.data)
        step = args.step if len(infos) > 100 else 1
        for description, detector in detectors.items():
            figures = score_set(name, infos[::step], detector, step == 1 and bool(infos[0]['sequence']))
            print(f'{name} ({len(infos[::step])} images), {description}: {figures}', flush=True)


if __name__ == '__main__':
    main()
