"""Recognizing which files are labels, their format, and the file with YOLO's class names."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from ...utils.errors import InputError
from ...utils.grouping import group_items
from ...utils.paths import MEDIA_SUFFIXES, normalize_name
from ..formats import (
    FORMATS,
    LABEL_SUFFIXES,
    UNKNOWN_FORMAT,
    guess_format,
    has_content,
    has_numeric_rows,
    has_object_list,
    mot,
    uavdt,
)
from ..formats.yolo import YAML_SUFFIXES, read_names
from .directories import LABEL_ROLES, parse_split
from .listing import File, strip_media_suffix
from .split_lists import LIST_STEMS

_NAMES_FILE = re.compile(r'(_?classes|labels|predefined_classes|names)\.txt$|.*\.(names|labels|ya?ml)$', re.IGNORECASE)
# Documentation, and VEDAI's cross-validation folds and concatenated labels.
_AUXILIARY_STEM = re.compile(r'readme|licen[cs]e|fold\d\d(test)?$|annotation(512|1024)$', re.IGNORECASE)
_LABEL_STEM = re.compile(r'annotation|instances|label', re.IGNORECASE)
_DOTA_ROLES = ('labeltxt', 'annfiles')
_NUM_VOTES = 5


class LabelSet(NamedTuple):
    """The label files in directories of one name. A converted dataset has several such sets."""

    format: str
    files: list[File]


def find_names_file(files: list[File], label_files: list[File]) -> str:
    """Find the file with YOLO's class names.

    Args:
        files: All files of the dataset.
        label_files: The search goes no deeper than these.

    Returns:
        The path of the file with most names, at the smallest depth that has any; or ``''``.

    Raises:
        InputError: If two files at that depth give one class id different names.
    """
    paths = [file.path for file in files if _NAMES_FILE.match(file.stem + file.suffix)]
    paths.sort(key=lambda path: not path.lower().endswith(YAML_SUFFIXES))
    max_depth = min((file.path.count(os.sep) for file in label_files), default=0)
    for depth in range(max_depth + 1):
        names_by_path = {path: read_names(path) for path in paths if path.count(os.sep) == depth}
        if any(names_by_path.values()):
            best_path = max(names_by_path, key=lambda path: len(names_by_path[path]))
            for path, names in names_by_path.items():
                # labelImg writes a classes.txt into each directory, with the classes in order of first use.
                if any(normalize_name(a) != normalize_name(b) for a, b in zip(names, names_by_path[best_path])):
                    raise InputError(f'{best_path} and {path} number the classes differently; keep the correct one')
            return best_path
    return ''


def find_label_sets(files: list[File], format: str | None) -> list[LabelSet]:
    """Group the label files among ``files``.

    Args:
        files: Files of any type.
        format: The format to read them as, or ``None`` to recognize it.

    Returns:
        The sets, the preferred one first: recognized before others, then rotated before horizontal, then by
        ``LABEL_ROLES`` and by descending size.
    """
    image_stems = {file.stem.lower() for file in files if file.suffix in MEDIA_SUFFIXES}
    candidates = (file for file in files if file.suffix in LABEL_SUFFIXES and not _is_auxiliary(file, image_stems))
    groups = group_items(candidates, lambda file: (file.info.variant, file.suffix))
    ranked_sets = []
    for (variant, suffix), group in groups.items():
        info, guess = group[0].info, _vote_on_format(group)
        if suffix == '.txt' and info.role in _DOTA_ROLES and not format and guess not in ('ucas-aod', 'vedai'):
            guess = 'dota'
        group_format = format or guess or _choose_fallback_format(group, image_stems, files)
        label_files = _select_label_files(group, group_format, image_stems) if group_format else []
        if label_files:
            role_rank = LABEL_ROLES.index(info.role) if info.role in LABEL_ROLES else len(LABEL_ROLES)
            rank = guess != group_format, info.is_horizontal, role_rank, -len(label_files), variant
            ranked_sets.append((rank, LabelSet(group_format, label_files)))
    return [label_set for _, label_set in sorted(ranked_sets, key=lambda pair: pair[0])]


def _choose_fallback_format(group: list[File], image_stems: set[str], dataset_files: list[File]) -> str:
    """Return the format for files whose content matches none, or ``''`` if nothing suggests that they are labels."""
    suffix, role = group[0].suffix, group[0].info.role
    has_label_name = suffix != '.txt' and any(_LABEL_STEM.search(file.stem) for file in group)
    # A CSV file named after an image or a video usually holds its detections or telemetry.
    has_image_name = suffix != '.csv' and any(strip_media_suffix(file.stem.lower()) in image_stems for file in group)
    if suffix == '.txt' and not has_image_name:  # the labels of a sequence are named after its frame directory
        directories = {
            file.info.parts[-1] for file in dataset_files if file.suffix in MEDIA_SUFFIXES and file.info.parts
        }
        has_image_name = any(file.stem in directories and has_numeric_rows(file.path) for file in group)
    has_objects = suffix == '.json' and any(has_object_list(file.path) for file in group[:_NUM_VOTES])
    if not (has_label_name or has_image_name or has_objects or role in LABEL_ROLES):
        return ''
    if suffix in FORMATS['oirds'].suffixes:  # only its reader opens spreadsheets
        return 'oirds'
    if suffix == '.txt' and not any(has_content(file.path) for file in group):  # only background images
        return 'visdrone-det' if role == 'annotations' else 'yolo'
    has_data_yaml = any(file.stem.lower() == 'data' and file.suffix in YAML_SUFFIXES for file in dataset_files)
    return 'yolo' if suffix == '.txt' and has_data_yaml else UNKNOWN_FORMAT


def _is_auxiliary(file: File, image_stems: set[str]) -> bool:
    """Return whether a file holds class names, documentation, metadata or a list of images, and no labels."""
    if file.suffix == '.txt' and 'meta' in file.info.parts:  # DOTA's are named after the images
        return True
    if file.stem.lower() in image_stems:
        return False
    is_list = file.suffix == '.txt' and (file.stem.lower() in LIST_STEMS or 'imagesets' in file.id.lower())
    return bool(is_list or _NAMES_FILE.match(file.stem + file.suffix) or _AUXILIARY_STEM.match(file.stem))


def _vote_on_format(files: list[File]) -> str | None:
    if any(file.path.lower().endswith(uavdt.LABELS_SUFFIX) for file in files):
        return 'uavdt'
    files = _prefer_files(files, _is_mot_file)  # converters leave subsets such as gt_train_half.txt beside it
    votes = Counter(islice(filter(None, (guess_format(file.path) for file in files)), _NUM_VOTES))
    return votes.most_common(1)[0][0] if votes else None


def _is_mot_file(file: File) -> bool:
    return file.stem.lower() + file.suffix == mot.FILE_NAME


def _select_label_files(files: list[File], format: str, image_stems: set[str]) -> list[File]:
    """Return the files that ``format`` reads, each with the split that the format assigns to it."""
    if format == UNKNOWN_FORMAT:
        return files
    files = [file for file in files if file.path.lower().endswith(FORMATS[format].suffixes)]
    if format == 'uavdt':
        sequences = (uavdt.get_sequence_name(file.path).lower() for file in files)
        splits = ['test' if sequence in uavdt.TEST_SEQUENCES else 'train' for sequence in sequences]
        return _assign_splits(files, splits) if len(set(splits)) > 1 else files
    if format == 'mot':
        return _prefer_files(files, _is_mot_file)
    if format == 'labelme':
        return _prefer_files(files, lambda file: file.stem.lower() in image_stems or guess_format(file.path) == format)
    if format == 'coco':  # the COCO download also has captions and keypoints
        files = _prefer_files(files, lambda file: file.stem.lower().startswith('instances'))
    if format in ('coco', 'oirds'):
        files = _prefer_files(files, lambda file: guess_format(file.path) == format or bool(parse_split(file.stem)))
    if format == 'coco':
        return _assign_splits(files, (parse_split(file.stem) for file in files))
    return files


def _prefer_files(files: list[File], predicate: Callable[[File], bool]) -> list[File]:
    """Return the files that satisfy ``predicate``, or all if none does."""
    return list(filter(predicate, files)) or files


def _assign_splits(files: list[File], splits: Iterable[str]) -> list[File]:
    return [file.replace_info(split=file.info.split or split) for file, split in zip(files, splits)]
