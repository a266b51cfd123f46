"""Time region merging and packing against their Python references and rectpack, and measure VisDrone's mosaics."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path

import numpy as np
import rectpack

from aerial_plugin.apis.benchmark.timing import print_timings, time_call, time_jobs
from aerial_plugin.evaluation.protocols import COCO_SIZES
from aerial_plugin.ops import packing
from aerial_plugin.predictors.region_planner import RegionPlanner

sys.path.append(str(Path(__file__).parents[2] / 'tests'))
import reference_packing  # noqa: E402

# The xyxy boxes of each frame, and its width and height.
type Frames = list[tuple[np.ndarray, Sequence[int]]]
GAP, CANVAS_SIZE = 4, (8192, 8192)
# The image sizes of VisDrone-DET val. Label files state no size, so each gets the smallest that contains its boxes.
FRAME_SIZES = ((960, 540), (1360, 765), (1920, 1080))


def read_frames(directory: Path) -> Frames:
    """Read the boxes of the ten evaluated classes from VisDrone label files."""
    frames: Frames = []
    for path in sorted(directory.rglob('*.txt')):
        rows = np.loadtxt(path, delimiter=',', ndmin=2, usecols=range(6))
        boxes = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]])
        image_size = next((size for size in FRAME_SIZES if (boxes[:, 2:] <= size).all()), FRAME_SIZES[-1])
        frames.append((boxes[(rows[:, 5] >= 1) & (rows[:, 5] <= 10)], image_size))
    return frames


def pack_frame(boxes: np.ndarray, image_size: Sequence[int]) -> tuple[np.ndarray, float]:
    """Return the ``(N, 2)`` sizes of the packed rectangles, including their gaps, and the area of the canvases."""
    regions, region_indices = packing.merge_regions(packing.expand_boxes(boxes, image_size))
    zooms = packing.stepped_zooms(packing.mean_sizes((boxes[:, 2:] - boxes[:, :2]).prod(1), region_indices))
    layout = packing.pack_regions(regions, zooms, CANVAS_SIZE, GAP)
    return layout.slots[:, 2:] - layout.slots[:, :2] + GAP, layout.sizes.prod(1).sum()


def pack_with_reference(expanded_boxes: list, sizes_wh: list) -> None:
    """Merge and pack in plain Python. The expansion and the zooms are precomputed."""
    reference_packing.merge_regions(expanded_boxes)
    reference_packing.pack_rectangles(sizes_wh, CANVAS_SIZE)


def pack_with_rectpack(sizes_wh: list) -> int:
    """Return the canvas area of rectpack's default method, on one strip as wide as a square. It does not merge."""
    width = max(math.isqrt(sum(w * h for w, h in sizes_wh)), *(w for w, _ in sizes_wh))
    packer = rectpack.newPacker(rotation=False)
    packer.add_bin(width, sum(h for _, h in sizes_wh))
    for w, h in sizes_wh:
        packer.add_rect(w, h)
    packer.pack()
    return max(box.right for box in packer[0]) * max(box.top for box in packer[0])


def compare_packers(title: str, frames: Frames, num_rounds: int) -> None:
    """Print each packer's time per frame, and the fraction of the canvases that it fills."""
    packed_sizes, canvas_areas = zip(*starmap(pack_frame, frames))
    frame_sizes = [sizes_wh.tolist() for sizes_wh in packed_sizes]
    expanded_boxes = [packing.expand_boxes(*frame).tolist() for frame in frames]
    jobs = {
        'aerial_plugin': lambda: list(starmap(pack_frame, frames)),
        'Python reference': lambda: list(map(pack_with_reference, expanded_boxes, frame_sizes)),
    }
    times = time_jobs(jobs, num_rounds, 3)
    rectpack_areas: list[int] = []
    # It runs once, since it takes a minute on the scattered boxes.
    rectpack_ms = time_call(lambda: rectpack_areas.extend(map(pack_with_rectpack, frame_sizes)))
    times['rectpack, packing only'] = [rectpack_ms] * num_rounds
    print_timings(f'{title}, per frame', {name: [ms / len(frames) for ms in rounds] for name, rounds in times.items()})
    used_areas = np.array([sizes_wh.prod(1).sum() for sizes_wh in packed_sizes])
    for name, areas in (('aerial_plugin', canvas_areas), ('rectpack', rectpack_areas)):
        print(f'  fill of {name}: mean {np.mean(used_areas / areas):.1%}, total {used_areas.sum() / sum(areas):.1%}')


def compute_covered_fraction(boxes: np.ndarray, image_size: Sequence[int]) -> float:
    """Return the fraction of an image's pixels that are inside any of the xyxy ``boxes``."""
    mask = np.zeros(image_size[::-1], bool)
    for left, top, right, bottom in boxes.round().astype(int):
        mask[top:bottom, left:right] = True
    return float(mask.mean())


def print_statistics(frames: Frames, object_size: float | str | None) -> None:
    """Print the foreground fraction and the COCO size distribution of the mosaics, or for ``None`` of the frames.

    Each object is counted once, in its own region.
    """
    foreground_fractions, box_sizes = [], []
    for boxes, image_size in frames:
        if object_size is not None:
            planner = RegionPlanner(object_size=object_size, canvas_size=CANVAS_SIZE, max_pixels=math.inf)
            layout = planner.plan_layout(boxes, image_size)
            _, indices = packing.merge_regions(packing.expand_boxes(boxes, image_size))
            corners = (boxes.reshape(-1, 2, 2) - layout.regions[indices, None, :2]) * layout.zooms[indices, None, None]
            boxes, image_size = (corners + layout.slots[indices, None, :2]).reshape(-1, 4), tuple(layout.sizes[0])
        foreground_fractions.append(compute_covered_fraction(boxes, image_size))
        box_sizes.append(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)))
    sizes = np.concatenate(box_sizes)
    distribution = ', '.join(
        f'{name} {((sizes >= low) & (sizes < high)).mean():.1%}' for name, (low, high) in COCO_SIZES.items()
    )
    print(f'object_size={object_size}: foreground {np.mean(foreground_fractions):.1%}, {distribution}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('visdrone', type=Path, help='the directory with the label files of VisDrone-DET val')
    parser.add_argument('--rounds', type=int, default=3)
    args = parser.parse_args()
    frames = read_frames(args.visdrone)
    compare_packers(f'{len(frames)} VisDrone frames', frames, args.rounds)
    for object_size in (None, 96, 'steps'):
        print_statistics(frames, object_size)
    rng = np.random.default_rng(0)
    corners = rng.random((2000, 2)) * (3810, 2130)
    boxes = np.hstack([corners, corners + rng.uniform(8, 30, (2000, 2))])
    compare_packers('2,000 scattered boxes', [(boxes, (3840, 2160))], args.rounds)


if __name__ == '__main__':
    main()
