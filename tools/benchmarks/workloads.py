"""Measure the time and peak memory of ``aerial detect`` on small and large synthetic inputs."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import rasterio

from aerial_plugin.datasets.synthetic import make_scene, make_video
from aerial_plugin.fileio.images import write_image
from aerial_plugin.fileio.video import Timing, VideoWriter


def write_image_directory(num_images: int, path: Path) -> None:
    """Write 20 distinct images, and hard links to them for the rest."""
    for index in range(num_images):
        if index < 20:
            write_image(path / f'{index}.jpg', make_scene(index, (320, 320)).image)
        else:
            os.link(path / f'{index % 20}.jpg', path / f'{index}.jpg')


def write_video(num_frames: int, path: Path) -> None:
    """Write a 1080p clip that repeats forward and backward."""
    frames = make_video(3, 50, (1920, 1080), pixels_per_metre=14).frames
    with VideoWriter(path) as writer:
        for index in range(num_frames):
            writer.write(frames[min(index % 100, 99 - index % 100)], Timing(index / 25, Fraction(25)))


def write_raster(side_length: int, path: Path) -> None:
    """Write a square GeoTIFF that repeats one scene at 12.5 cm per pixel."""
    bands = cv2.split(make_scene(3, (1500, 1500), pixels_per_metre=8).image)[::-1]
    georeference = dict(crs='EPSG:32633', transform=rasterio.Affine(0.125, 0, 500_000, 0, -0.125, 6_000_000))
    layout = dict(count=3, dtype='uint8', tiled=True, compress='jpeg', photometric='ycbcr')
    with rasterio.open(path, 'w', 'GTiff', side_length, side_length, **georeference, **layout) as file:
        for top in range(0, side_length, 768):
            rows = np.arange(top, min(top + 768, side_length)) % 1500
            file.write(
                np.array(bands)[:, rows][..., np.arange(side_length) % 1500],
                window=((top, top + len(rows)), (0, side_length)),
            )


# For each file name pattern, the function that generates the input from the number N.
GENERATORS: dict[str, Callable[[int, Path], None]] = {
    'files-N': write_image_directory,
    'frames-N.mp4': write_video,
    'map-N.tif': write_raster,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog='Other options are passed to aerial detect.')
    parser.add_argument(
        'inputs', nargs='+', type=Path, help=f'generated if missing; name patterns: {", ".join(GENERATORS)}'
    )
    args, detect_options = parser.parse_known_args()
    for path in args.inputs:
        size_text = path.stem.rpartition('-')[2]
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            GENERATORS[path.name.replace(size_text, 'N')](int(size_text), path)
        command = [sys.executable, '-m', 'aerial_cli', 'detect', str(path), '--out', f'{path}.out', *detect_options]
        start_time, process = time.perf_counter(), subprocess.Popen(command, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f'command failed with wait status {status}: {" ".join(command)}')
        print(f'{path.name}: {time.perf_counter() - start_time:.1f} s, {usage.ru_maxrss / 1024:.0f} MB', flush=True)


if __name__ == '__main__':
    main()
