"""Result files in the formats of the benchmarks' servers and toolkits."""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ..datasets.formats.visdrone import CATEGORIES
from ..ops import rboxes_to_quads
from ..utils.errors import InputError
from ..utils.paths import write_atomically, write_file
from .tables import ImageResult, PredictionTable, select_rows

type Metainfo = Mapping[str, Any]
# It takes the output directory, the predictions, the images and the data set's metainfo.
type SubmissionWriter = Callable[[Path, PredictionTable, Sequence[ImageResult], Metainfo], None]
_ARCHIVE_NAME = 'submission.zip'
_VISDRONE_FRAME_STEM = re.compile(r'\d{7}')


def write_dota(directory: Path, predictions: PredictionTable, images: Sequence[ImageResult], meta: Metainfo) -> None:
    """Write ``Task1_<class>.txt`` for every class, with rows of ``stem score x1 y1 … x4 y4``.

    Raises:
        InputError: If two images have the same stem, or a stem has whitespace, at which the devkit splits a row.
    """
    stems = _get_unique_stems([image.name for image in images], 'images')
    for image, stem in zip(images, stems):
        if stem.split() != [stem]:
            raise InputError(f'a DOTA submission requires image stems without whitespace, got {image.name!r}')
    quads = rboxes_to_quads(predictions.rboxes).reshape(-1, 8)
    row_format = '{} {:.5f}' + ' {:.2f}' * 8 + '\n'
    contents = []
    for label in range(len(meta['classes'])):
        is_in_class = predictions.labels == label
        rows = zip(*(column[is_in_class].tolist() for column in (predictions.image_indices, predictions.scores, quads)))
        contents.append(''.join(row_format.format(stems[index], score, *quad) for index, score, quad in rows))
    # A class name must not form a path outside the directory.
    file_stems = ['Task1_' + re.sub(r'[/\\:]', '_', class_name) for class_name in meta['classes']]
    _check_unique(file_stems, meta['classes'], 'classes', 'file name')
    _write_text_files(directory, file_stems, contents)


def write_visdrone_det(
    directory: Path, predictions: PredictionTable, images: Sequence[ImageResult], meta: Metainfo
) -> None:
    """Write ``<stem>.txt`` for every image, even one with no prediction.

    Raises:
        InputError: If two images have the same stem, or a class is not one of VisDrone's.
    """
    stems = _get_unique_stems([image.name for image in images], 'images')
    image_rows = _format_visdrone_rows(predictions, len(images), meta['classes'])
    _write_text_files(directory, stems, map(''.join, image_rows))


def write_visdrone_vid(
    directory: Path, predictions: PredictionTable, images: Sequence[ImageResult], meta: Metainfo
) -> None:
    """Write ``<sequence>.txt`` for every sequence. Frames count from 1, and the track id is -1.

    Raises:
        InputError: If an image is in no sequence, two frames or two sequences have the same name, or a class is not
            one of VisDrone's.
    """
    frames = list(map(_get_visdrone_frame, images))
    _check_unique(frames, [image.name for image in images], 'images', 'sequence and frame')
    zero_based_sequences = {sequence for sequence, frame_number in frames if frame_number == 0}
    files: dict[str, list[str]] = {}
    for (sequence, frame_number), rows in zip(frames, _format_visdrone_rows(predictions, len(images), meta['classes'])):
        frame_number += sequence in zero_based_sequences
        files.setdefault(sequence, []).extend(f'{frame_number},-1,{row}' for row in rows)
    _write_text_files(directory, _get_unique_stems(list(files), 'sequences'), map(''.join, files.values()))


def write_coco(directory: Path, predictions: PredictionTable, images: Sequence[ImageResult], meta: Metainfo) -> None:
    """Write ``results.json``, with the ids of the data set's own file if that is COCO JSON.

    Raises:
        InputError: If two images have the same id, or the COCO file lacks a class.
    """
    _check_unique([image.coco_id for image in images], [image.name for image in images], 'images', 'id')
    category_ids = meta.get('category_ids') or range(len(meta['classes']))
    if missing := [name for name, category_id in zip(meta['classes'], category_ids) if category_id is None]:
        raise InputError(f'the COCO file has no category id for the classes {missing}')
    columns = predictions.image_indices, predictions.labels, _convert_to_xywh(predictions.xyxy), predictions.scores
    rows = [
        dict(image_id=images[index].coco_id, category_id=category_ids[label], bbox=box, score=score)
        for index, label, box, score in zip(*(column.tolist() for column in columns))
    ]
    write_file(directory / 'results.json', json.dumps(rows))


def _check_unique(keys: Sequence[Hashable], names: Sequence[str], subject: str, key_name: str) -> None:
    first_names: dict[Hashable, str] = {}
    for key, name in zip(keys, names):
        if key in first_names:
            raise InputError(
                f'a submission requires a unique {key_name}, got {key!r} for both {subject} '
                f'{first_names[key]!r} and {name!r}'
            )
        first_names[key] = name


def _get_unique_stems(ids: Sequence[str], subject: str) -> list[str]:
    """Drop the directories from data set ids, which have no suffix. The toolkits know only the stem."""
    stems = [PurePath(name).name for name in ids]
    _check_unique(stems, ids, subject, 'stem')
    return stems


def _get_visdrone_frame(image: ImageResult) -> tuple[str, int]:
    """Return the sequence and the frame number of an image."""
    parent, _, stem = image.name.rpartition('/')
    # A split without labels is read as stills, but VisDrone's layout, <sequence>/0000001.jpg, states both.
    if (image.sequence or parent) and _VISDRONE_FRAME_STEM.fullmatch(stem):
        return image.sequence or parent, int(stem)
    if not image.sequence:
        raise InputError(f'a VisDrone VID submission requires frames of a sequence, got the still image {image.name!r}')
    return image.sequence, image.frame + 1


def _format_visdrone_rows(predictions: PredictionTable, num_images: int, class_names: Sequence[str]) -> list[list[str]]:
    """Return each image's rows by descending score: the toolkit keeps the first 500 in file order."""
    if unknown := [name for name in class_names if name.lower() not in CATEGORIES]:
        raise InputError(f'the classes of a VisDrone submission must be among {CATEGORIES[1:]}, got {unknown[0]!r}')
    category_ids = [CATEGORIES.index(name.lower()) for name in class_names]
    predictions = select_rows(predictions, np.lexsort((-predictions.scores, predictions.image_indices)))
    columns = _convert_to_xywh(predictions.xyxy), predictions.scores, predictions.labels
    rows = [
        '{:.2f},{:.2f},{:.2f},{:.2f},{:.5f},{},-1,-1\n'.format(*box, score, category_ids[label])
        for box, score, label in zip(*(column.tolist() for column in columns))
    ]
    starts = predictions.image_indices.searchsorted(np.arange(num_images + 1))
    return [rows[start:end] for start, end in zip(starts, starts[1:])]


def _convert_to_xywh(xyxy: np.ndarray) -> np.ndarray:
    return np.concatenate([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]], 1)


def _write_text_files(directory: Path, stems: Sequence[str], contents: Iterable[str]) -> None:
    """Write each of ``contents`` as ``<stem>.txt``, and all of them as the archive that the servers take."""
    texts = {f'{stem}.txt': text for stem, text in zip(stems, contents)}
    # A directory of labels has files with exactly these names.
    if not (directory / _ARCHIVE_NAME).exists() and any((directory / name).exists() for name in texts):
        raise InputError(f'{directory} has files that the submission would overwrite; choose an empty directory')
    with (
        write_atomically(directory / _ARCHIVE_NAME) as temporary_path,
        zipfile.ZipFile(temporary_path, 'w', zipfile.ZIP_DEFLATED) as archive,
    ):
        for name, text in texts.items():
            archive.writestr(name, text)
    for name, text in texts.items():
        write_file(directory / name, text)
