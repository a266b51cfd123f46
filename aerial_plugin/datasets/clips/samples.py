"""Packs a rendered clip into training samples."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.structures import InstanceData
from mmrotate.structures.bbox import RotatedBoxes
from torch import Tensor

from ...ops import rboxes_to_xyxy, regularize_rboxes
from .renderer import Clip

# As in a crop, an object with a smaller fraction inside the frame is ignored.
MIN_IN_FRAME_FRACTION = 0.6
# An object with a lower visibility is ignored, unless it was observed earlier in the clip.
_MIN_VISIBILITY = 0.25


def pack_clip(
    clip: Clip, fields: dict[str, Tensor], ignored: np.ndarray | None = None, horizontal: bool = False
) -> list[dict]:
    """Convert a clip of N objects to the output format of ``PackDetInputs``.

    Args:
        clip: The frames and their boxes.
        fields: The ``(N,)`` ``labels``, and any other field of ``gt_instances``.
        ignored: ``(N,)`` mask of the objects that are ignored in all frames.
        horizontal: Whether to return ``HorizontalBoxes`` instead of ``RotatedBoxes``.

    Returns:
        One dict of ``inputs`` and ``data_samples`` per frame.
    """
    is_positive = (clip.in_frame >= MIN_IN_FRAME_FRACTION) & (clip.is_known | (clip.visibility >= _MIN_VISIBILITY))
    is_positive = is_positive if ignored is None else is_positive & ~ignored
    packed_frames = []
    for index, frame in enumerate(clip.frames):
        rboxes, shape = torch.from_numpy(clip.rboxes[index]), frame.shape[:2]
        boxes = HorizontalBoxes(rboxes_to_xyxy(rboxes)) if horizontal else RotatedBoxes(regularize_rboxes(rboxes))
        visibility = torch.from_numpy(clip.visibility[index] * clip.in_frame[index]).float()
        columns = dict(fields, visibility=visibility, bboxes=boxes)
        sample = DetDataSample(metainfo=dict(img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0)))
        sample.gt_instances, sample.ignored_instances = (
            InstanceData(**{name: column[torch.from_numpy(mask)] for name, column in columns.items()})
            for mask in (is_positive[index], ~is_positive[index] & (clip.in_frame[index] > 0))
        )
        packed_frames.append(dict(inputs=torch.from_numpy(frame).permute(2, 0, 1), data_samples=sample))
    return packed_frames


class PackedClip(list):
    """Packed frames. A string key reads the middle frame, since ``browse_dataset.py`` expects one image."""

    def __getitem__(self, key: Any) -> Any:
        return self[len(self) // 2][key] if isinstance(key, str) else super().__getitem__(key)


def assign_frame_indices(packed_frames: list[dict], name: str) -> PackedClip:
    """Index the frames from 0 in place, so that no clip in a batch continues another.

    ``name`` is the stem of the ``img_path`` of frames that have none.
    """
    for index, packed in enumerate(packed_frames):
        sample = packed['data_samples']
        sample.set_metainfo(dict(sequence='clip', frame=index, img_path=sample.get('img_path', f'{name}.jpg')))
    return PackedClip(packed_frames)
