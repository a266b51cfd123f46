"""Turns unlabeled XYZ map tiles into a DOTA-layout training set, labeled by the bundled models and by physical size.

Three passes vote on each box. Agreement on a box of a vehicle's size makes a ``vehicle``, and doubt an ``ignore``.
Any other box that a pass reports is a ``hard-negative``.
"""

from __future__ import annotations

import argparse
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from aerial_plugin import Detector
from aerial_plugin.ops import rboxes_to_quads, rotated_iou, rotated_nms
from aerial_plugin.ops.packing import GREY

_ZOOM, _TILE_SIZE, _BLOCK_TILES = 21, 256, 6
_EQUATOR_METERS = 40_075_017
_MIN_COVERAGE = 0.6
# The model and the scale of each pass.
_PASSES = (('vehicles', 0.4), ('vehicles', 0.75), ('vehicles-permissive', 0.55))


def iter_blocks(site_directory: Path) -> Iterator[tuple[str, np.ndarray, float]]:
    """Yield the name, the BGR pixels and the meters per pixel of each square of tiles that is mostly covered."""
    blocks = defaultdict(list)
    for path in sorted(site_directory.glob(f'*/{_ZOOM}/*/*.png')):
        (block_x, column), (block_y, row) = (divmod(int(name), _BLOCK_TILES) for name in (path.parent.name, path.stem))
        blocks[block_x, block_y].append((row, column, path))
    for (block_x, block_y), tiles in blocks.items():
        grid = np.zeros((_BLOCK_TILES, _BLOCK_TILES, _TILE_SIZE, _TILE_SIZE, 4), np.uint8)
        for row, column, path in tiles:
            grid[row, column] = cv2.cvtColor(np.asarray(cv2.imread(path, cv2.IMREAD_UNCHANGED)), cv2.COLOR_BGR2BGRA)
        image = grid.swapaxes(1, 2).reshape(_BLOCK_TILES * _TILE_SIZE, -1, 4)
        if (has_data := image[..., 3:] > 0).mean() >= _MIN_COVERAGE:
            mercator_y = math.pi * (1 - 2 * block_y * _BLOCK_TILES / 2**_ZOOM)
            pixel_meters = _EQUATOR_METERS / (_TILE_SIZE << _ZOOM) / math.cosh(mercator_y)
            yield f'{site_directory.name}_{block_x}_{block_y}', np.where(has_data, image[..., :3], GREY), pixel_meters


def name_boxes(sizes_meters: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the label, or ``''`` for none, of boxes with ``(N, 2)`` sides and ``(N,)`` mean scores."""
    width, length = np.sort(sizes_meters).T
    has_vehicle_size = (length > 2.8) & (length < 14) & (width > 1.2) & (width < 3.6)
    # The models are least confident of buses and trucks, and a truncated vehicle may have any size.
    min_doubtful_scores = np.where(has_vehicle_size, np.where(length > 6.5, 0.1, 0.17), 0.35)
    conditions = has_vehicle_size & (scores >= 0.47), scores >= min_doubtful_scores, scores >= 0.1
    return np.select(conditions, ('vehicle', 'ignore', 'hard-negative'), '')


def label_image(image: np.ndarray, pixel_meters: float, detectors: list[Detector]) -> str:
    """Return the text of the image's label file."""
    results = [detector(image) for detector in detectors]
    rboxes = np.concatenate([result.rboxes for result in results])
    rboxes = rboxes[rotated_nms(rboxes, np.concatenate([result.scores for result in results]), 0.2)]
    votes = [((rotated_iou(rboxes, result.rboxes) > 0.4) * result.scores).max(1, initial=0) for result in results]
    names = name_boxes(rboxes[:, 2:4] * pixel_meters, np.mean(votes, 0))
    rows = zip(rboxes_to_quads(rboxes).reshape(-1, 8), names)
    return ''.join(f'{" ".join(f"{value:.1f}" for value in quad)} {name} 0\n' for quad, name in rows if name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('sites', nargs='+', type=Path, help=f'directories that hold */{_ZOOM}/X/Y.png')
    parser.add_argument('--out', type=Path, required=True, help='a new directory')
    args = parser.parse_args()
    detectors = [Detector(model, mode='whole', scale=scale, score_thr=0.1) for model, scale in _PASSES]
    for name in ('images', 'labelTxt'):
        (args.out / name).mkdir(parents=True)
    for site_directory in args.sites:
        for name, image, pixel_meters in iter_blocks(site_directory):
            cv2.imwrite(args.out / f'images/{name}.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, 88])
            (args.out / f'labelTxt/{name}.txt').write_text(label_image(image, pixel_meters, detectors))


if __name__ == '__main__':
    main()
