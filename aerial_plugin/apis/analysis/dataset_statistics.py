"""Reading and summarizing all splits of a dataset."""

from __future__ import annotations

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ...datasets.classes import ClassMap
from ...datasets.discovery import NO_LABELS, DatasetIndex
from ...datasets.reader import DatasetReader
from ...datasets.records import Record, concat_objects
from ...fileio.video import is_video, read_image_or_frame
from ...ops import as_rboxes
from ...structures.detections import format_shape_fields
from ...utils.errors import InputError

# Each thread holds a decoded image.
_MAX_THREADS = 8


class ClassSummary(NamedTuple):
    """The statistics of one class."""

    name: str
    counts: dict[str, int]  # by split
    lengths: tuple[float, ...]  # of the long side in pixels: minimum, median and maximum; empty without objects


class DatasetStatistics:
    """The records of all splits. Invalid labels are collected in ``diagnostics``, not raised.

    The arguments are those of :class:`DatasetIndex`.

    Raises:
        InputError: If a path does not exist, or no record can be read from it.
    """

    def __init__(
        self, root: Path, labels: Path | None = None, images: Path | None = None, format: str | None = None
    ) -> None:
        for path in filter(None, (root, labels, images)):
            if not path.exists():
                raise InputError(f'{path}: no such file or directory')
        self.index = DatasetIndex(root, labels, images, format)
        reader = DatasetReader(self.index)
        self.splits = {split: reader.read_split(split) for split in self.index.directory_splits}
        self.names, self.diagnostics = reader.names, reader.diagnostics
        for name, (_, error) in self.index.listed_splits.items():
            if error:  # exports often name a test split that they lack
                (self.diagnostics.add_warning if name == 'test' else self.diagnostics.add_error)('', 0, error)
        self.records = [record for records in self.splits.values() for record in records]
        if not self.records and not self.diagnostics.errors:
            content = 'no images and no labels' if self.index.format == NO_LABELS else 'labels, but not their images'
            raise InputError(f'{root}: found {content}; docs/data.md lists the layouts')
        self.objects = concat_objects(record.objects for record in self.records)
        self.classes = ClassMap().infer_classes(self.names, reader.object_arrays)
        self._label_table = ClassMap().build_label_table(self.names, self.classes)
        self.rboxes = as_rboxes(self.objects['quad'])

    def get_labels(self, objects: np.ndarray) -> np.ndarray:
        """Return the ``(N,)`` index of each object in ``classes``, or -1 if it is ignored."""
        return np.where(objects['crowd'], -1, self._label_table[objects['name']].clip(-1))

    def decode_images(self) -> None:
        """Decode each image and the last frame of each video, and add the failures to ``diagnostics``."""
        last_frames = {record.path: record for record in self.records if record.path}
        stills = [record for record in last_frames.values() if not is_video(record.path)]
        with ThreadPoolExecutor(min(torch.get_num_threads(), _MAX_THREADS)) as executor:
            errors = list(executor.map(_find_decoding_error, stills))
        errors += [_find_decoding_error(record) for record in last_frames.values() if is_video(record.path)]
        for error in filter(None, errors):
            self.diagnostics.add_exception(error)

    def summarize_classes(self) -> list[ClassSummary]:
        """Return a summary for each class, followed by one for the ignored objects."""
        labels = self.get_labels(self.objects)
        split_sizes = [sum(len(record.objects) for record in records) for records in self.splits.values()]
        split_indices = np.repeat(np.arange(len(split_sizes)), split_sizes)
        summaries = []
        for label, name in [*enumerate(self.classes), *([(-1, '(ignored)')] if (labels < 0).any() else [])]:
            mask = labels == label
            counts = dict(zip(self.splits, np.bincount(split_indices[mask], minlength=len(split_sizes)).tolist()))
            lengths = np.percentile(self.rboxes[mask, 2], (0, 50, 100)).tolist() if mask.any() else []
            summaries.append(ClassSummary(name, counts, tuple(lengths)))
        return summaries

    def iter_jsonl_rows(self, root: Path) -> Iterator[dict[str, Any]]:
        """Yield a ``detections.jsonl`` row per record. Labels without an image have their own file as ``source``."""
        start, root_prefix = 0, os.path.join(os.path.abspath(root), '')
        for record in self.records:
            objects, path = record.objects, record.path or record.label_file
            shapes = format_shape_fields(self.rboxes[start : start + len(objects)], objects['quad'].reshape(-1, 4, 2))
            start += len(objects)
            columns = objects['name'].tolist(), self.get_labels(objects).tolist(), shapes
            labels = [
                dict(label=self.classes[label] if label >= 0 else self.names.spellings[code], **shape, ignore=label < 0)
                for code, label, shape in zip(*columns)
            ]
            source = str(root / path[len(root_prefix) :]) if path.startswith(root_prefix) else path
            yield dict(source=source, frame=record.frame, detections=labels)


def _find_decoding_error(record: Record) -> InputError | None:
    try:
        height, width = read_image_or_frame(record.path, record.frame).shape[:2]
    except InputError as error:
        return error
    if (width, height) != record.size:
        return InputError(f'{record.path}: size {(width, height)} differs from {record.size}, that of its first frame')
    return None
