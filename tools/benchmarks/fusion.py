"""Evaluate temporal fusion on synthetic clips and on real video, in mode 'whole' at each frame's own size."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from planks import add_planks
from scoring import AS_VEHICLES, compute_ap50, get_data_infos

from aerial_plugin import Detections, Detector
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.datasets.clips.renderer import Clip
from aerial_plugin.datasets.clips.samples import MIN_IN_FRAME_FRACTION
from aerial_plugin.datasets.synthetic import make_video
from aerial_plugin.fileio.video import read_image_or_frame
from aerial_plugin.ops import rotated_iou, warp_rboxes

TARGET_PRECISION, DEFAULT_SCORE_THR = 0.9, 0.4
# A false positive is stale if a vehicle was visible at its position within this many frames.
STALE_FRAMES = 25


def match_clip(clip: Clip, results: Iterable[Detections]) -> tuple[list[tuple[float, bool, bool]], int]:
    """Match the detections of each frame to the clip's vehicles.

    Returns:
        For each detection its score, whether it is a true positive, and whether it is one on a vehicle that is more
        than half occluded. Then the number of stale false positives above the default score.
    """
    rows, num_stale = [], 0
    for frame_index, detections in enumerate(results):
        is_present = clip.in_frame[frame_index] > 0
        is_counted = clip.in_frame[frame_index, is_present] >= MIN_IN_FRAME_FRACTION
        is_occluded = clip.visibility[frame_index, is_present] < 0.5
        iou_matrix, matched_indices = rotated_iou(detections.rboxes, clip.rboxes[frame_index, is_present]), set()
        for score, ious in zip(detections.scores, iou_matrix):
            gt_index = ious.argmax()
            is_match = ious[gt_index] >= 0.5 and gt_index not in matched_indices
            if is_counted[gt_index] or ious[gt_index] < 0.1:
                rows.append((score, is_match, is_match and is_occluded[gt_index]))
            if is_match:
                matched_indices.add(gt_index)
        unmatched = detections.rboxes[(detections.scores > DEFAULT_SCORE_THR) & (iou_matrix.max(1, initial=0) < 0.1)]
        num_stale += int((rotated_iou(unmatched, _warp_recent_boxes(clip, frame_index)) > 0.5).any(1).sum())
    return rows, num_stale


def _warp_recent_boxes(clip: Clip, frame_index: int) -> np.ndarray:
    """Return the visible boxes of the previous ``STALE_FRAMES`` frames, in this frame's pixels."""
    boxes = [np.zeros((0, 5), np.float32)]
    for index in range(max(frame_index - STALE_FRAMES, 0), frame_index):
        to_ground = np.vstack([cv2.invertAffineTransform(clip.cameras[index]), (0, 0, 1)])
        visible = clip.rboxes[index, clip.visibility[index] * clip.in_frame[index] > 0.5]
        boxes.append(warp_rboxes(visible, (clip.cameras[frame_index] @ to_ground).astype(np.float32)))
    return np.concatenate(boxes)


def evaluate_synthetic_clips(detectors: dict[str, Detector], seeds: Sequence[int]) -> None:
    """Print each detector's recall at ``TARGET_PRECISION``, and its results at the default score threshold."""
    rows: dict[str, list] = {name: [] for name in detectors}
    stale_counts, num_gt, num_occluded = dict.fromkeys(detectors, 0), 0, 0
    for seed in seeds:
        clip = make_video(seed, pixels_per_metre=5 + seed % 6, tilt=0.7 * (seed % 2))
        is_counted = clip.in_frame >= MIN_IN_FRAME_FRACTION
        num_gt += int(is_counted.sum())
        num_occluded += int((is_counted & (clip.visibility < 0.5)).sum())
        for name, detector in detectors.items():
            clip_rows, num_stale = match_clip(clip, detector.stream(clip.frames))
            rows[name] += clip_rows
            stale_counts[name] += num_stale
    print(f'{len(seeds)} synthetic clips: {num_gt} boxes, {num_occluded} more than half occluded')
    for name, detector_rows in rows.items():
        scores, matches, occluded = np.array(sorted(detector_rows, reverse=True)).T
        end = (matches.cumsum() / np.arange(1, len(matches) + 1) >= TARGET_PRECISION).nonzero()[0][-1] + 1
        is_kept = scores > DEFAULT_SCORE_THR
        print(
            f'  {name}: recall at precision {TARGET_PRECISION:.0%}: all {matches[:end].sum() / num_gt:.1%}, '
            f'occluded {occluded[:end].sum() / num_occluded:.1%}. At score {DEFAULT_SCORE_THR}: '
            f'precision {matches[is_kept].mean():.1%}, occluded recall {occluded[is_kept].sum() / num_occluded:.1%}, '
            f'{stale_counts[name]} stale boxes'
        )


def evaluate_real_video(
    detectors: dict[str, Detector], root: Path, pattern: str, protocol: str, occlude: bool, max_frames: int | None
) -> None:
    """Print each detector's AP50 on the frames that match ``pattern``; with ``occlude``, also with planks on them."""
    dataset = AerialDataset(root, test_mode=True, include=pattern, sequences=True, **AS_VEHICLES)
    infos = get_data_infos(dataset)[:max_frames]
    frames = [read_image_or_frame(info['img_path'], info['frame']) for info in infos]
    variants = {'original': frames}
    if occlude:
        sources = [info['source_labels'] for info in infos]
        xyxy = np.concatenate([source['objects']['xyxy'][source['labels'] >= 0] for source in sources])
        variants['with planks'] = list(add_planks(frames, np.median(np.sqrt((xyxy[:, 2:] - xyxy[:, :2]).prod(1)))))
    for variant, variant_frames in variants.items():
        scores = (
            f'{name} {compute_ap50(infos, detector.stream(variant_frames), protocol)[0]:.1f}'
            for name, detector in detectors.items()
        )
        print(f'{pattern}, {variant}, AP50: {", ".join(scores)}', flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('models', nargs='+', help='bundled models or checkpoints; append :off to disable fusion')
    parser.add_argument('--clips', type=int, default=12, help='number of synthetic clips')
    parser.add_argument('--first-seed', type=int, default=8_000_000)
    parser.add_argument('--uavdt', type=Path, help='a directory with the sequences M0703 and M1003')
    parser.add_argument('--kit-ais', type=Path, help='the directory of the KIT AIS Data Set')
    parser.add_argument('--kit-sequence', default='crossing')
    parser.add_argument('--frames', type=int, help='number of frames of each real video (default: all)')
    args = parser.parse_args()
    detectors = {
        name: Detector(name.partition(':off')[0], score_thr=0.05, mode='whole', fusion=not name.endswith(':off'))
        for name in args.models
    }
    if args.clips:
        evaluate_synthetic_clips(detectors, range(args.first_seed, args.first_seed + args.clips))
    for sequence in ('M0703', 'M1003') if args.uavdt else ():
        evaluate_real_video(detectors, args.uavdt, f'{sequence}/*', 'uavdt', True, args.frames)
    if args.kit_ais:
        evaluate_real_video(detectors, args.kit_ais, f'{args.kit_sequence}/*', 'plain', False, args.frames)


if __name__ == '__main__':
    main()
