"""Training clips sampled from synthetic videos."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import mmcv
import numpy as np
import torch
from mmengine.registry import DATASETS

from ..clips.renderer import Clip
from ..clips.samples import assign_frame_indices, pack_clip
from .video import make_video

_MIN_VIDEO_LENGTH = 60


@DATASETS.register_module()
class SyntheticClipDataset:
    """Clips of ``length`` frames, in the format of ``ClipDataset``, from videos that are rendered on first access.

    The only class is ``vehicle``. Each process caches its videos in memory, about 3 MB each at the default ``size``.
    ``pixels_per_metre`` and ``max_tilt`` are as for :func:`.write_scenes`.
    """

    metainfo = dict(classes=('vehicle',))

    def __init__(
        self,
        num_videos: int,
        length: int = 16,
        first_seed: int = 0,
        size: Sequence[int] = (320, 320),
        pixels_per_metre: Sequence[float] = (4.5, 10),
        max_tilt: float = 50,
    ) -> None:
        self.seeds = range(first_seed, first_seed + num_videos)
        self.length = length
        self.size_wh = size[0], size[1]
        self.log_scale_range = np.log(pixels_per_metre)
        self.max_tilt = max_tilt
        self._video_cache: dict[int, Clip] = {}

    def full_init(self) -> None:
        """Do nothing: there are no annotations to load."""

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, index: int) -> list[dict]:
        video = self._get_encoded_video(self.seeds[index])
        step = np.random.randint(len(video.frames) // self.length) % 2 + 1
        start = np.random.randint(len(video.frames) - step * (self.length - 1))
        rows = slice(start, start + step * self.length, step)
        frames = [mmcv.imfrombytes(frame.tobytes()) for frame in video.frames[rows]]
        clip = Clip(frames, *(column[rows] for column in video[1:]))
        return assign_frame_indices(
            pack_clip(clip, dict(labels=torch.zeros(clip.rboxes.shape[1], dtype=torch.long))), f'video{index}'
        )

    def _get_encoded_video(self, seed: int) -> Clip:
        """Return the video of ``seed`` with JPEG-encoded frames."""
        if seed not in self._video_cache:
            rng = np.random.default_rng([seed, 1])
            scale, tilt = math.exp(rng.uniform(*self.log_scale_range)), max(rng.uniform(-1, 1), 0) * self.max_tilt
            video = make_video(seed, max(_MIN_VIDEO_LENGTH, self.length), self.size_wh, scale, math.radians(tilt))
            self._video_cache[seed] = video._replace(frames=[cv2.imencode('.jpg', frame)[1] for frame in video.frames])
        return self._video_cache[seed]
