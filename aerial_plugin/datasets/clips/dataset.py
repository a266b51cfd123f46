"""A dataset whose samples are clips."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import DATASETS

from ...ops import as_rboxes, regularize_rboxes
from ...utils.errors import InputError
from ...utils.seeding import use_temporary_seed
from .samples import assign_frame_indices, pack_clip
from .synthesis import synthesize_clip

# Empty samples are resampled: a clip costs as much as many images, and without objects gives little training signal.
_MAX_RETRIES = 3


@DATASETS.register_module()
class ClipDataset:
    """Each sample is a list of frames, which ``collate_fn=dict(type='stacking_collate')`` flattens into one batch.

    A frame of a sequence starts a clip of real frames, which the pipeline augments identically. A still image passes
    through the pipeline once, and a clip is synthesized from it: the camera moves, copies of its objects move, appear
    and disappear, and occluders cover them. The output of ``RotatedCropMosaic`` mixes images, so it counts as a still.

    Args:
        dataset: Any detection dataset, or its config.
        length: The number of frames in a clip. A real clip is shorter if its sequence ends.
        max_step: A real clip takes every n-th frame, for a random n up to this.
        view: The side length of a synthesized frame, as a fraction of the still's. The rest allows camera motion.

    Raises:
        InputError: If an argument is out of range.
    """

    def __init__(self, dataset: Any, length: int = 16, max_step: int = 3, view: float = 0.84) -> None:
        if length < 1 or max_step < 1 or not 0 < view <= 1:
            raise InputError(
                f'ClipDataset requires length >= 1, max_step >= 1, 0 < view <= 1, got {length=}, {max_step=}, {view=}'
            )
        self.dataset = DATASETS.build(dataset) if isinstance(dataset, dict) else dataset
        self.length = length
        self.max_step = max_step
        self.view = view

    @property
    def metainfo(self) -> dict:
        """The metainfo of the wrapped dataset."""
        return self.dataset.metainfo

    def full_init(self) -> None:
        """Do nothing: the wrapped dataset initializes itself."""

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> list[dict]:
        seed = np.random.randint(1 << 31)
        first_frame = self._load_frame(index, seed)
        for _ in range(_MAX_RETRIES):
            if not len(first_frame['data_samples'].gt_instances):
                index, seed = np.random.randint(len(self)), np.random.randint(1 << 31)
                first_frame = self._load_frame(index, seed)
        if first_frame['data_samples'].get('sequence'):
            next_frames = (self._load_frame(next_index, seed) for next_index in self._sample_next_indices(index))
            return assign_frame_indices([first_frame, *next_frames], f'clip{index}')
        return assign_frame_indices(self._synthesize_frames(first_frame, np.random.default_rng(seed)), f'clip{index}')

    def _load_frame(self, index: int, seed: int) -> dict:
        """Run the pipeline under ``seed``, so that every transform treats the frames of a clip identically."""
        with use_temporary_seed(seed):
            return self.dataset[index]

    def _sample_next_indices(self, start: int) -> list[int]:
        step, start_info, indices = np.random.randint(self.max_step) + 1, self.dataset.get_data_info(start), []
        for index in range(start + step, len(self), step)[: self.length - 1]:
            info, expected_frame = self.dataset.get_data_info(index), start_info['frame'] + index - start
            if (info.get('sequence'), info.get('frame')) != (start_info['sequence'], expected_frame):
                break
            indices.append(index)
        return indices

    def _synthesize_frames(self, packed: dict, rng: np.random.Generator) -> list[dict]:
        image, sample = np.ascontiguousarray(packed['inputs'].permute(1, 2, 0).numpy()), packed['data_samples']
        if image.dtype != np.uint8:
            raise InputError(f'ClipDataset requires a pipeline that returns uint8 images, got {image.dtype}')
        positives, ignored = sample.gt_instances, sample.ignored_instances
        boxes = torch.cat([get_box_tensor(positives.bboxes), get_box_tensor(ignored.bboxes)])
        is_positive = np.arange(len(boxes)) < len(positives)
        size_wh = [max(round(side * self.view), 1) for side in image.shape[1::-1]]
        rboxes = regularize_rboxes(as_rboxes(boxes)).double().numpy()
        clip, source_rows = synthesize_clip(image, rboxes, is_positive, self.length, size_wh, rng)
        fields = dict(labels=torch.cat([positives.labels, ignored.labels])[source_rows])
        if 'enclosing' in positives:
            fields['enclosing'] = torch.cat([positives.enclosing, torch.ones(len(ignored)).bool()])[source_rows]
        return pack_clip(clip, fields, ~is_positive[source_rows], horizontal=boxes.shape[1] == 4)
