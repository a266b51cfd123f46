"""Reads the augmentation that a dataset's pipeline describes, so that it can be applied to whole batches."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

import numpy as np
from mmengine.dataset import ClassBalancedDataset, ConcatDataset, RepeatDataset

from ...fileio.video import is_video
from ...structures.ground_truth import GroundTruth
from ..aerial import AerialDataset
from ..transforms.crops import concat_tables, extract_objects
from ..transforms.photometric import RandomColour, RandomTone

_SUPPORTED_PIPELINE = re.compile(
    'LoadAerialImage LoadAnnotations (ConvertBoxType )?RotatedCropMosaic (RandomTone )?(RandomColour )?PackAerialInputs'
)


class CropSource:
    """One dataset with the transforms of its pipeline.

    Args:
        dataset: Its pipeline matches ``_SUPPORTED_PIPELINE``.
        repeats: The number of times that each image occurs in an epoch.
    """

    def __init__(self, dataset: AerialDataset, repeats: np.ndarray) -> None:
        self.dataset = dataset
        self.repeats = repeats
        transforms = {type(transform).__name__: transform for transform in dataset.pipeline.transforms}
        self.mosaic = transforms['RotatedCropMosaic']
        self.tone = transforms.get('RandomTone') or RandomTone(1, 1, 0, 0, 0)
        self.color = transforms.get('RandomColour') or RandomColour(0, 1, 1, 0, 0, 0)
        self.sizes_wh = np.array([record.size for record in dataset.data_list])

    @cached_property
    def object_table(self) -> tuple[GroundTruth, np.ndarray, np.ndarray]:
        """The objects of all images, each image's first row, and its number of rows."""
        load_annotations = self.dataset.pipeline.transforms[1]
        infos = map(self.dataset.get_data_info, range(len(self.dataset)))
        tables = [extract_objects(load_annotations(info)) for info in infos]
        counts = np.array([len(table.rboxes) for table in tables])
        return concat_tables(tables), counts.cumsum() - counts, counts

    @cached_property
    def image_weights(self) -> np.ndarray:
        """The relative probability that each image supplies a crop."""
        objects, starts, _ = self.object_table
        image_labels = np.split(objects.labels, starts[1:])
        return self.repeats * list(map(self.mosaic.compute_image_weight, self.sizes_wh.prod(1), image_labels))

    def read_image(self, index: int) -> np.ndarray:
        """Decode an image as the pipeline's first transform does."""
        return self.dataset.pipeline.transforms[0](self.dataset.get_data_info(index))['read_img']()


def find_crop_sources(dataset: Any) -> list[CropSource]:
    """Return the datasets inside mmengine's wrappers, or ``[]`` unless all can be cropped on the device."""
    leaves = _flatten_dataset(dataset, np.ones(len(dataset)))
    if not all(_is_supported(leaf) for leaf, _ in leaves):
        return []
    sources = [CropSource(leaf, repeats) for leaf, repeats in leaves if repeats.any()]
    return sources if len({source.mosaic.size for source in sources}) == 1 else []


def _flatten_dataset(dataset: Any, repeats: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    if isinstance(dataset, ConcatDataset):
        children = zip(dataset.datasets, np.split(repeats, dataset.cumulative_sizes[:-1]))
        return [leaf for child in children for leaf in _flatten_dataset(*child)]
    if isinstance(dataset, RepeatDataset):
        return _flatten_dataset(dataset.dataset, repeats.reshape(dataset.times, -1).sum(0))
    if isinstance(dataset, ClassBalancedDataset):
        return _flatten_dataset(dataset.dataset, np.bincount(dataset.repeat_indices, repeats, len(dataset.dataset)))
    return [(dataset, repeats)]


def _is_supported(dataset: Any) -> bool:
    if not isinstance(dataset, AerialDataset):
        return False
    transforms = dataset.pipeline.transforms
    return (
        _SUPPORTED_PIPELINE.fullmatch(' '.join(type(transform).__name__ for transform in transforms)) is not None
        and (transforms[0].lazy, transforms[0].color_type, transforms[0].to_float32) == (True, 'color', False)
        # A video reader holds one position, which decoding threads cannot share.
        and not any(map(is_video, {record.path for record in dataset.data_list}))
    )
