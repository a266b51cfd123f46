"""Reading the splits of a dataset into records."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..utils.errors import InputError
from .diagnostics import Diagnostics
from .discovery import DatasetIndex, File
from .formats import FORMATS, UNKNOWN_FORMAT, reject_unknown_format
from .formats.shapes import has_rotated_boxes
from .pairing import pair_by_content, pair_by_file_name, read_unlabeled_media
from .records import Annotation, ClassNames, Record
from .sequences import assign_sequences

# This many axis-aligned quads and no rotated one are horizontal labels that were written as corners.
_MIN_HORIZONTAL_QUADS = 100


class DatasetReader:
    """Reads records, and accumulates the class names and the diagnostics of all that it has read.

    Args:
        index: The files of the dataset.
        default_classes: The names of YOLO's class ids, if the dataset has no names file.
        sequences: Whether each image directory is a sequence. By default, if its files are named ``frame<n>``.
    """

    def __init__(self, index: DatasetIndex, default_classes: Sequence[str] = (), sequences: bool | None = None) -> None:
        self.index = index
        self.sequences = sequences
        self.diagnostics = index.diagnostics
        self.names = ClassNames()
        if index.format == 'yolo':
            self.names.declared = index.read_class_names() or list(default_classes)
        self.object_arrays: list[np.ndarray] = []
        self._read_paths: set[str] = set()
        for format, files in index.list_unused_label_sets():
            cause = f'{format} labels that are not read; select them with ann_file or format'
            self.diagnostics.add_warning(files[0].path, 0, cause)

    def read_split(self, split: str) -> list[Record]:
        """Return the records of one of the index's ``directory_splits``. An image with invalid labels has none."""
        files, format = self.index.get_split_files(split), self.index.format
        parsed_files = [(file, entry) for file in files.labels for entry in self._read_file(file, self.diagnostics)]
        if not files.labels:
            paired_records = read_unlabeled_media(files, self.diagnostics)
        elif format == UNKNOWN_FORMAT:
            return []
        elif FORMATS[format].is_per_image:
            paired_records = pair_by_file_name(files, parsed_files, format, self.diagnostics)
        else:
            paired_records = pair_by_content(files, parsed_files, self.diagnostics)
        records = assign_sequences(list(paired_records), self.sequences)
        _infer_horizontal_flags([record.objects for record in records], format)
        return records

    def read_remaining_names(self) -> None:
        """Read the other splits' label files for their class names, and discard their diagnostics."""
        for file in self.index.list_all_label_files():
            if file.path not in self._read_paths:
                self._read_file(file, Diagnostics())

    def _read_file(self, file: File, diagnostics: Diagnostics) -> Sequence[Annotation | None]:
        self._read_paths.add(file.path)
        num_errors, format = len(diagnostics.errors), self.index.format
        read = reject_unknown_format if format == UNKNOWN_FORMAT else FORMATS[format].read
        try:
            annotations = read(file.path, self.names, diagnostics)
        except (InputError, OSError) as error:
            diagnostics.add_exception(error)
            return [None]
        self.object_arrays += [annotation.objects for annotation in annotations]
        return annotations if len(diagnostics.errors) == num_errors else [None]


def _infer_horizontal_flags(object_arrays: list[np.ndarray], format: str) -> None:
    """Decide in place, from a whole split, whether its axis-aligned boxes are at 0° or have no angle."""
    if format == 'voc' and any(map(has_rotated_boxes, object_arrays)):
        for objects in object_arrays:
            objects['horizontal'] &= ~objects['default_angle']
    is_large = sum(map(len, object_arrays)) >= _MIN_HORIZONTAL_QUADS
    if format in ('dota', 'yolo', 'labelme') and is_large and not any(map(has_rotated_boxes, object_arrays)):
        for objects in object_arrays:
            objects['horizontal'] = True
