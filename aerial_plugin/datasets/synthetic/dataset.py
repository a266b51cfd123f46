"""Synthetic scenes as a dataset on disk."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import barrier, get_local_rank
from mmengine.registry import DATASETS

from ...fileio.images import write_image
from ...ops import rboxes_to_quads
from ...utils.paths import write_file
from ..aerial import AerialDataset
from ..records import Record
from .scene import make_scene

# A vehicle with a lower visible fraction is labeled difficult.
MIN_VISIBILITY = 0.7
# Part of the directory name. Increment it when the rendering changes, so that stale scenes are not reused.
_RENDERER_VERSION = 2


def write_scenes(
    output_directory: Path,
    seeds: Iterable[int],
    size: tuple[int, int] = (640, 512),
    pixels_per_metre: Sequence[float] | None = None,
    max_tilt: float = 0.0,
    night_share: float = 0.0,
    max_vehicles: int | None = None,
) -> None:
    """Write one scene per seed in the DOTA layout. Scenes that already exist are skipped.

    Args:
        output_directory: Receives ``images/`` and ``labelTxt/``.
        seeds: One per scene. They are also the file names.
        size: Image width and height.
        pixels_per_metre: The range of the log-uniform scale. By default that of :func:`.make_scene`.
        max_tilt: Half of the scenes have a camera tilt of up to this many degrees.
        night_share: The probability of a night scene.
        max_vehicles: As for :func:`.make_scene`.
    """
    for seed in seeds:
        image_path, label_path = output_directory / f'images/{seed}.jpg', output_directory / f'labelTxt/{seed}.txt'
        if image_path.exists() and label_path.exists():
            continue
        rng = np.random.default_rng([seed, 1])
        scale = math.exp(rng.uniform(*np.log(pixels_per_metre))) if pixels_per_metre else None
        tilt = math.radians(max(rng.uniform(-max_tilt, max_tilt), 0))
        scene = make_scene(seed, size, scale, tilt, rng.random() < night_share, max_vehicles)
        quads = rboxes_to_quads(torch.from_numpy(scene.rboxes)).flatten(1).tolist()
        lines = [
            ' '.join(f'{value:.1f}' for value in quad) + f' vehicle {int(visibility < MIN_VISIBILITY)}\n'
            for quad, visibility in zip(quads, scene.visibility)
        ]
        write_image(image_path, scene.image)
        write_file(label_path, ''.join(lines))


@DATASETS.register_module()
class SyntheticAerialDataset(AerialDataset):
    """The scenes of ``num_images`` consecutive seeds from ``first_seed``, rendered into ``data_root`` on first use.

    The only class is ``vehicle``. Heavily occluded or truncated vehicles are ignored. :func:`write_scenes` documents
    the scene parameters.
    """

    METAINFO = dict(classes=('vehicle',))

    def __init__(
        self,
        data_root: str | Path,
        num_images: int,
        first_seed: int = 0,
        size: Sequence[int] = (640, 512),
        diff_thr: int = 0,
        pixels_per_metre: Sequence[float] | None = None,
        max_tilt: float = 0.0,
        night_share: float = 0.0,
        max_vehicles: int | None = None,
        **kwargs: Any,
    ) -> None:
        (width, height), seeds = size, range(first_seed, first_seed + num_images)
        tag = f'v{_RENDERER_VERSION}_{width}x{height}_' + ''.join(f'{scale:g}ppm_' for scale in pixels_per_metre or ())
        tag += f'tilt{max_tilt:g}_night{night_share:g}' + f'_max{max_vehicles}' * (max_vehicles is not None)
        directory = Path(data_root, f'{tag}_seeds{seeds.start}-{seeds.stop - 1}')
        self._scene_settings = seeds, (width, height), pixels_per_metre, max_tilt, night_share, max_vehicles
        # A gray patch over each partly occluded vehicle would be a feature that real images lack.
        kwargs.setdefault('blank_ignored', False)
        super().__init__(directory, diff_thr=diff_thr, **kwargs)

    def load_data_list(self) -> list[Record]:
        """Render the scenes that are missing, and read all."""
        if get_local_rank() == 0:
            write_scenes(Path(self.data_root), *self._scene_settings)
        barrier()
        records = super().load_data_list()
        self.is_unsplit = False  # the config selects the scenes by their seeds
        return records
