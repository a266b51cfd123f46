"""Splits that files define: YOLO's ``data.yaml``, Darknet's ``train.txt``, VOC's ``ImageSets``, CVAT's XML."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...utils.errors import InputError
from ...utils.paths import MEDIA_SUFFIXES, normalize_name
from ..diagnostics import Diagnostics
from ..formats.cvat import read_subsets
from ..formats.text import read_text
from .data_yaml import SplitSource
from .directories import parse_split
from .listing import File, NameIndex

LIST_STEMS = ('train', 'training', 'val', 'valid', 'validation', 'trainval', 'test', 'testing')


class ListedSplit(NamedTuple):
    """The images of a split that a file defines."""

    paths: set[str]
    error: str = ''  # why the split cannot be used


def find_list_files(files: list[File]) -> list[SplitSource]:
    """Return the non-empty image lists, such as ``train.txt``, in the dataset root, ``ImageSets`` or ``Main``."""
    image_keys = {file.key for file in files if file.suffix in MEDIA_SUFFIXES and file.stem.lower() in LIST_STEMS}
    return [
        SplitSource(parse_split(file.stem), Path(file.path), file.path, Path(file.path).parent)
        for file in files
        if file.suffix == '.txt' and file.stem.lower() in LIST_STEMS and not file.info.role
        if not file.info.parts or file.info.parts[-1].lower() in ('imagesets', 'main')
        if file.key not in image_keys and read_text(file.path).strip()
    ]


def list_image_directories(source: SplitSource) -> set[Path]:
    """Return the existing directories that hold the images of ``source``."""
    if source.path.is_file():
        return {Path(path).parent for _, _, path in _read_list(source) if path}
    return {source.path} if source.path.is_dir() else set()


def read_splits(sources: list[SplitSource], media: list[File], diagnostics: Diagnostics) -> dict[str, ListedSplit]:
    """Match the sources of each split with ``media``.

    Args:
        sources: A split may have several.
        media: All images and videos of the dataset.
        diagnostics: Receives a warning for each listed image that is missing.

    Returns:
        The splits by name. One has an error if a source has no image, or if it would get a training image through
        a path other than the one that the training split states.
    """
    index, media_paths = NameIndex(media if sources else ()), {file.path for file in media}
    # For each split, the path of each image and the path that the source states for it.
    stated_paths: dict[str, dict[str, str]] = {}
    errors = {}
    for source in sources:
        if source.path.is_file():
            members = dict(_match_list(source, index, media_paths, diagnostics))
        else:
            prefix = normalize_name(os.path.join(source.path, ''))
            paths = (file.path for file in media if normalize_name(file.path).startswith(prefix))
            members = {path: source.original_path or path for path in paths}
        stated_paths.setdefault(source.split, {}).update(members)
        if not members:
            reason = 'no image found' if source.path.exists() else f'{source.path} does not exist'
            errors[source.split] = f'{source.origin}: {reason}'
    training_paths = stated_paths.get('train', {})
    for source in (source for source in sources if source.split in ('val', 'test')):
        for path, stated_path in stated_paths[source.split].items():
            if training_paths.get(path, stated_path) != stated_path:
                errors[source.split] = f'{source.origin}: its only match is the training image {path}; correct the path'
                break
    return {split: ListedSplit(set(members), errors.get(split, '')) for split, members in stated_paths.items()}


def read_cvat_splits(label_files: list[File], media: list[File]) -> dict[str, ListedSplit]:
    """Return the subsets that CVAT files assign to ``media``, or none unless one is named like a split."""
    index = NameIndex(media)
    splits: dict[str, ListedSplit] = {}
    for label_file in label_files:
        with suppress(InputError):  # the reader reports it
            for subset, name in read_subsets(label_file.path):
                if image := index.find_file(f'{subset}/{name}', label_file.path):
                    splits.setdefault(parse_split(subset) or subset, ListedSplit(set())).paths.add(image.path)
    return splits if any(map(parse_split, splits)) else {}


def _read_list(source: SplitSource) -> Iterator[tuple[int, str, str]]:
    """Yield the line number and the text of each entry, and its absolute path if that exists, or ``''``."""
    for line, text in enumerate(read_text(str(source.path)).split('\n'), 1):
        entry = text.strip().strip('"').replace('\\', '/')
        if entry and not entry.startswith('# '):
            paths = (os.path.abspath(os.path.join(base, entry)) for base in (source.path.parent, source.base_directory))
            yield line, entry, next(filter(os.path.isfile, paths), '')


def _match_list(
    source: SplitSource, index: NameIndex, media_paths: set[str], diagnostics: Diagnostics
) -> Iterator[tuple[str, str]]:
    for line, entry, path in _read_list(source):
        if path in media_paths:
            yield path, path
        elif file := index.find_file(entry, str(source.path)):
            yield file.path, normalize_name(entry)
        else:
            diagnostics.add_warning(str(source.path), line, 'a listed image is missing', entry[:120])
