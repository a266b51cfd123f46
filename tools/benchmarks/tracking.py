"""Evaluate tracking on UAVDT videos, and line counts on synthetic videos."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmdet.structures.bbox import bbox_overlaps
from scoring import AS_VEHICLES, get_data_infos
from trackers.eval.clear import compute_clear_metrics
from trackers.eval.identity import compute_identity_metrics

from aerial_plugin import Detections, Detector, Tracker
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.datasets.clips.renderer import Clip
from aerial_plugin.datasets.synthetic import make_video
from aerial_plugin.ops import rboxes_to_xyxy

# A horizontal and a vertical line in a 640x512 frame.
LINES = [(130, 256, 510, 256), (320, 100, 320, 410)]


def evaluate_mot(infos: Sequence[dict], results: Sequence[Detections]) -> str:
    """Return class-agnostic MOT metrics at an axis-aligned IoU of 0.5, excluding boxes inside ignored regions."""
    columns: tuple[list, list, list] = [], [], []
    for info, detections in zip(infos, results):
        assert detections.tracks is not None
        objects, is_vehicle = info['source_labels']['objects'], info['source_labels']['labels'] >= 0
        xyxy = rboxes_to_xyxy(torch.from_numpy(detections.rboxes)).numpy().clip(0, (info['width'], info['height']) * 2)
        margins = (xyxy[:, None] - objects['xyxy'][~is_vehicle]) * (1, 1, -1, -1)
        is_kept = (detections.tracks.ids > 0) & ~(margins > 0).all(2).any(1)
        ious = bbox_overlaps(torch.from_numpy(objects['xyxy'][is_vehicle]), torch.from_numpy(xyxy[is_kept]))
        gt_ids, predicted_ids = objects['track'][is_vehicle], detections.tracks.ids[is_kept]
        for column, values in zip(columns, (gt_ids, predicted_ids, ious.numpy())):
            column.append(values)
    clear, identity = compute_clear_metrics(*columns), compute_identity_metrics(*columns)
    return f'IDF1 {100 * identity["IDF1"]:.1f}, MOTA {100 * clear["MOTA"]:.1f}, {clear["IDSW"]} switches'


def count_gt_crossings(clip: Clip, line: Sequence[float]) -> Counter[str]:
    """Count by direction the centers that cross one of ``LINES`` inside the frame, including occluded ones."""
    to_first = [clip.cameras[0] @ np.vstack([cv2.invertAffineTransform(camera), (0, 0, 1)]) for camera in clip.cameras]
    centers = np.stack([cv2.transform(boxes[None, :, :2], matrix)[0] for boxes, matrix in zip(clip.rboxes, to_first)])
    axis = int(line[1] == line[3])  # perpendicular to the line
    positions, is_past = centers[1:, :, 1 - axis], centers[..., axis] > line[axis]
    is_counted = (line[1 - axis] <= positions) & (positions <= line[3 - axis]) & (clip.in_frame[1:] >= 0.5)
    net_crossings = (np.diff(is_past.astype(int), axis=0) * is_counted).sum(0)
    backward, forward = ('up', 'down') if axis else ('left', 'right')
    return Counter({backward: int((net_crossings < 0).sum()), forward: int((net_crossings > 0).sum())})


def evaluate_counts(detectors: dict[str, Detector], seeds: Sequence[int], num_frames: int, has_trees: bool) -> None:
    """Print each detector's total count and count error on one synthetic clip per seed."""
    num_gt_crossings, counts, errors = 0, Counter[str](), Counter[str]()
    for seed in seeds:
        clip = make_video(seed, num_frames, pixels_per_metre=5 + seed % 6, tilt=0.7 * (seed % 2), avenues=has_trees)
        expected = sum((count_gt_crossings(clip, line) for line in LINES), Counter[str]())
        num_gt_crossings += sum(expected.values())
        for name, detector in detectors.items():
            tracker = Tracker(LINES)
            for _ in detector.stream(clip.frames, tracker):
                pass
            actual = Counter({direction: count for (_, _, direction), count in tracker.counts.items()})
            counts[name] += sum(actual.values())
            errors[name] += sum(((actual - expected) + (expected - actual)).values())
    scenery = 'under trees' if has_trees else 'of open roads'
    print(f'{len(seeds)} synthetic clips {scenery}, {num_gt_crossings} crossings')
    for name, count in counts.items():
        print(f'  {name}: {count} ({count / num_gt_crossings - 1:+.1%}); {errors[name]} errors by clip and direction')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--model', default='vehicles')
    parser.add_argument('--clips', type=int, default=30)
    parser.add_argument('--length', type=int, default=125, help='number of frames per clip')
    parser.add_argument('--first-seed', type=int, default=9_000_000)
    parser.add_argument('--uavdt', type=Path, help='directory with M0703.mp4, M1003.mp4 and their labels')
    args = parser.parse_args()
    detectors: dict[str, Any] = {'fusion': Detector(args.model), 'no fusion': Detector(args.model, fusion=False)}
    for has_trees in (False, True) if args.clips else ():
        evaluate_counts(detectors, range(args.first_seed, args.first_seed + args.clips), args.length, has_trees)
    for video in ('M0703', 'M1003') if args.uavdt else ():
        infos = get_data_infos(AerialDataset(args.uavdt, test_mode=True, include=f'{video}/*', **AS_VEHICLES))
        for name, detector in detectors.items():
            for compensation in (True, False):
                results = list(detector.stream(args.uavdt / f'{video}.mp4', Tracker(compensation=compensation)))
                print(f'{video}, {name}, compensation {compensation}: {evaluate_mot(infos, results)}', flush=True)


if __name__ == '__main__':
    main()
