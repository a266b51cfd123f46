"""Measure the accuracy and time of inference modes, from decoded pixels to boxes, interleaved image by image.

A variant is a mode with optional settings, such as ``ufp``, ``whole,scale=1.5`` or ``tile,scale=2,tile_size=1024``.
``model=FILE``, ``packing.zoom_range=[1:2]`` and ``test_cfg.coarse_thr=0.2`` are settings too.
Time ratios are to the first variant.
"""

from __future__ import annotations

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import numpy as np
from scoring import AS_VEHICLES, compute_ap50, get_data_infos

from aerial_plugin import Detections, Detector
from aerial_plugin.datasets import AerialDataset, SyntheticAerialDataset
from aerial_plugin.fileio.images import read_image


def build_detector(variant: str, model: str, score_thr: float) -> Detector:
    """Build the detector that ``variant`` describes."""
    mode, *pairs = variant.split(',')
    settings = dict(pair.split('=') for pair in pairs)
    model = settings.pop('model', model)
    arguments = {key: json.loads(value) for key, value in settings.items() if '.' not in key}
    detector = Detector(model, score_thr=score_thr, mode=mode, **arguments)
    # The config is frozen, but each detector has its own copy, which its mode shares.
    sections = dict(packing=vars(detector.model.pipeline.planner), test_cfg=vars(detector.model.pipeline.config))
    for key in settings.keys() - arguments.keys():
        section, name = key.split('.')
        if name not in sections.get(section, ()):
            raise SystemExit(f'unknown setting {key!r} in variant {variant!r}')
        sections[section][name] = json.loads(settings[key].replace(':', ','))
    return detector


def compare_variants(dataset: AerialDataset, detectors: dict[str, Detector], max_size: float | None) -> None:
    """Print each detector's AP50, its time per image and the modes that it used."""
    infos = get_data_infos(dataset)
    results: dict[str, list[Detections]] = {variant: [] for variant in detectors}
    seconds = dict.fromkeys(detectors, 0.0)
    for index, info in enumerate(infos):
        image = read_image(Path(info['img_path']))
        for variant, detector in detectors.items():
            if index == 0:  # kernels are compiled on first use
                detector(image)
            start = time.perf_counter()
            results[variant].append(detector(image))
            seconds[variant] += time.perf_counter() - start
    print(f'{len(infos)} images, with {np.mean([len(info["instances"]) for info in infos]):.0f} objects each')
    reference_seconds = next(iter(seconds.values()))
    for variant, variant_results in results.items():
        aps = compute_ap50(infos, variant_results, size_range=(0, max_size) if max_size else None)
        cost = f'{1000 * seconds[variant] / len(infos):7.1f} ms {seconds[variant] / reference_seconds:5.2f}x'
        mode_counts = dict(Counter(detections.mode for detections in variant_results))
        print(f'  {np.nanmean(aps):5.1f} AP50 {cost}  {variant}  {aps.round(1)} {mode_counts}', flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('variants', nargs='+')
    parser.add_argument('--model', default='vehicles')
    parser.add_argument('--score-thr', type=float, default=0.05)
    parser.add_argument('--data', type=Path, help='a labeled data set (default: synthetic 4K scenes)')
    parser.add_argument('--include', default='*', help='a pattern that selects images of --data')
    parser.add_argument('--max-size', type=float, help='evaluate only objects with sqrt(area) below this, in pixels')
    parser.add_argument('--scenes', type=int, default=50, help='number of synthetic scenes')
    parser.add_argument('--first-seed', type=int, default=7_000_000)
    parser.add_argument('--vehicles', type=int, nargs='+', default=[200], help='maximum per scene; one table for each')
    args = parser.parse_args()
    detectors = {variant: build_detector(variant, args.model, args.score_thr) for variant in args.variants}
    if args.data:
        classes = next(iter(detectors.values())).classes
        class_settings = AS_VEHICLES if classes == ('vehicle',) else dict(metainfo=dict(classes=classes))
        dataset = AerialDataset(args.data, test_mode=True, include=args.include, **class_settings)
        compare_variants(dataset, detectors, args.max_size)
    for max_vehicles in () if args.data else args.vehicles:
        # At these scales, cars are 10 to 30 px long.
        scene_settings = dict(size=(3840, 2160), pixels_per_metre=(2.6, 6), max_vehicles=max_vehicles, test_mode=True)
        dataset = SyntheticAerialDataset('data/synthetic', args.scenes, args.first_seed, **scene_settings)
        compare_variants(dataset, detectors, args.max_size)


if __name__ == '__main__':
    main()
