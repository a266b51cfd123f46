"""The predictions and the ground truth of a data set as columns, in source pixels and float64.

Shapes: D predictions, G ground truth boxes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor

from ..datasets.classes import REGION
from ..datasets.records import build_objects, concat_objects
from ..ops import as_rboxes, rboxes_to_quads, rboxes_to_xyxy


class PredictionTable(NamedTuple):
    """The D predictions of a data set."""

    rboxes: np.ndarray  # (D, 5)
    xyxy: np.ndarray  # (D, 4)
    labels: np.ndarray
    image_indices: np.ndarray
    scores: np.ndarray


class GroundTruthTable(NamedTuple):
    """The G ground truth boxes of a data set."""

    quads: np.ndarray  # (G, 4, 2)
    xyxy: np.ndarray  # (G, 4)
    horizontal: np.ndarray  # it is compared with the axis-aligned box that encloses a prediction
    labels: np.ndarray  # a class index, REGION or UNCLASSED
    image_indices: np.ndarray
    ignored: np.ndarray  # a prediction that matches it is neither a true nor a false positive
    crowd: np.ndarray  # it is ignored, and matches any prediction inside it
    difficult: np.ndarray
    annotated_areas: np.ndarray  # as the label file states them, or 0

    @property
    def crowd_or_region(self) -> np.ndarray:
        """The mask of the boxes that match any number of the predictions inside them."""
        return self.crowd | (self.labels == REGION)


def select_rows[Table: tuple[np.ndarray, ...]](table: Table, rows: np.ndarray) -> Table:
    """Return the rows of a named tuple of columns that indices or a mask select."""
    indices = rows.nonzero()[0] if rows.dtype == bool else rows
    return type(table)(*(column.take(indices, 0) for column in table))


@dataclass
class ImageResult:
    """The predictions and the ground truth of one image."""

    name: str  # its id in the data set, which may include directories
    coco_id: Any
    size_wh: tuple[float, float]
    sequence: str
    frame: int
    # The predictions. The boxes have the model's own type.
    boxes: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    # The ground truth. The objects are records of ``datasets.records``.
    objects: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray

    @classmethod
    def from_sample(cls, sample: Mapping[str, Any]) -> ImageResult:
        """Convert the dict form of a ``DetDataSample``."""
        instances = sample.get('pred_instances') or {}
        source = sample.get('source_labels') or _convert_gt_instances(sample)
        name = source.get('id') or Path(str(sample.get('img_path') or f'{sample.get("img_id")}.jpg')).stem
        height, width = sample.get('ori_shape') or (np.inf, np.inf)
        scores = instances.get('scores', torch.zeros(0)).detach().cpu().double().numpy()
        fields = name, sample.get('img_id', name), (width, height), sample.get('sequence', ''), sample.get('frame', 0)
        return cls(
            *fields, *_convert_instances(instances), scores, source['objects'], source['labels'], source['ignored']
        )


def build_tables(images: Sequence[ImageResult]) -> tuple[PredictionTable, GroundTruthTable]:
    """Concatenate the rows of all images. The ``image_indices`` of both tables index ``images``."""

    def concat_field(field: str, dtype: type) -> np.ndarray:
        return np.concatenate([np.zeros(0, dtype), *(getattr(image, field) for image in images)])

    def build_image_indices(field: str) -> np.ndarray:
        return np.repeat(np.arange(len(images)), [len(getattr(image, field)) for image in images])

    # torch converts this many boxes faster than NumPy does.
    boxes = torch.from_numpy(
        np.concatenate([image.boxes for image in images if len(image.boxes)] or [np.zeros((0, 5))])
    )
    rboxes, is_axis_aligned = as_rboxes(boxes), boxes.shape[1] == 4
    predictions = PredictionTable(
        rboxes.numpy(),
        (boxes if is_axis_aligned else rboxes_to_xyxy(rboxes)).numpy(),
        concat_field('classes', int),
        build_image_indices('classes'),
        concat_field('scores', float),
    )
    objects = concat_objects(image.objects for image in images)
    ground_truth = GroundTruthTable(
        objects['quad'].reshape(-1, 4, 2).copy(),
        objects['xyxy'].copy(),
        objects['horizontal'] | is_axis_aligned,
        concat_field('labels', int),
        build_image_indices('labels'),
        concat_field('ignored', bool),
        objects['crowd'].copy(),
        objects['difficult'] > 0,
        objects['area'].copy(),
    )
    return predictions, ground_truth


def _convert_instances(instances: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the boxes and the labels as arrays."""
    if 'bboxes' not in instances or not len(instances['bboxes']):
        return np.zeros((0, 4)), np.zeros(0, np.int64)
    boxes = get_box_tensor(instances['bboxes']).detach().cpu().double()
    return boxes.numpy(), instances['labels'].cpu().long().numpy()


def _convert_gt_instances(sample: Mapping[str, Any]) -> dict[str, Any]:
    """Build ``source_labels`` from the packed instances, for a data set other than ``AerialDataset``."""
    box_sets, labels = zip(
        *(_convert_instances(sample.get(key) or {}) for key in ('gt_instances', 'ignored_instances'))
    )
    outlines = (rboxes_to_quads(boxes).reshape(-1, 8) if boxes.shape[1] == 5 else boxes for boxes in box_sets)
    return dict(
        objects=concat_objects(map(build_objects, outlines)),
        labels=np.concatenate(labels),
        ignored=np.repeat([False, True], list(map(len, labels))),
    )
