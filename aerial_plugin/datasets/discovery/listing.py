"""Listing the files of a dataset, and looking up an image by the name that a label file gives it."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from ...utils.errors import InputError
from ...utils.grouping import group_items
from ...utils.paths import (
    MEDIA_SUFFIXES,
    VISUALIZATION_SUFFIX,
    get_natural_sort_key,
    normalize_name,
    walk_directories,
)
from .directories import PathInfo, is_structural, parse_directories

_MAX_STRUCTURAL_DEPTH = 2


class File(NamedTuple):
    """A file of a dataset."""

    path: str
    stem: str
    suffix: str  # in lowercase
    info: PathInfo

    @property
    def id(self) -> str:
        """The path without the suffix and the structural directories."""
        return '/'.join((*self.info.parts, self.stem))

    @property
    def key(self) -> str:
        """The normalized ``id``, which is equal for an image and its label file."""
        return normalize_name(self.id)

    def replace_info(self, **fields: str | tuple[str, ...]) -> File:
        """Return a copy with these fields of ``info`` replaced."""
        return self._replace(info=self.info._replace(**fields))  # type: ignore[arg-type]


class Listing(NamedTuple):
    """The files at a path, and those of the whole dataset if the path is only a part of one."""

    selected_files: list[File]
    dataset_files: list[File]  # includes selected_files
    split: str  # that the path itself names


def find_dataset_root(directory: Path) -> Path:
    """Return the ancestor above the structural directories at the end of an absolute path."""
    root = directory
    while is_structural(root.name) and len(directory.parts) - len(root.parts) < _MAX_STRUCTURAL_DEPTH:
        root = root.parent
    return root


def list_files(path: Path) -> Listing:
    """List a file or a directory tree.

    For ``data/train/images``, ``dataset_files`` has the files in ``data`` and below its structural directories.
    """
    if not path.exists():
        return Listing([], [], '')
    directory = Path(os.path.abspath(path if path.is_dir() else path.parent))
    root = find_dataset_root(directory)
    if root == directory:
        files = _list_tree(root, root)
    else:
        entries = sorted(entry for entry in root.iterdir() if not entry.name.startswith('.'))
        files = _build_files(str(root), [entry.name for entry in entries if entry.is_file()], PathInfo())
        subdirectories = (entry for entry in entries if entry.is_dir() and is_structural(entry.name))
        files += [file for subdirectory in subdirectories for file in _list_tree(subdirectory, root)]
    prefix = os.path.join(directory, '')
    if path.is_dir():
        selected_files = [file for file in files if file.path.startswith(prefix)]
    else:
        selected_files = [file for file in files if file.path == prefix + path.name]
    return Listing(selected_files, files, parse_directories(directory.relative_to(root).parts).split)


def list_datasets(directories: Sequence[Path]) -> Listing:
    """List the datasets that absolute ``directories`` belong to as one. If there are several, ids start with theirs."""
    roots = [find_dataset_root(directory) for directory in directories]
    common_root, files = os.path.commonpath(roots), {}
    # Directories of one dataset have the same listing, unless one of them is its root.
    for (root, _), directory in {(root, root == path): path for root, path in zip(roots, directories)}.items():
        prefix = root.relative_to(common_root).parts
        for file in list_files(directory).dataset_files:
            files[file.path] = file.replace_info(parts=(*prefix, *file.info.parts))
    return Listing(list(files.values()), list(files.values()), '')


def _list_tree(directory: Path, root: Path) -> list[File]:
    tree = sorted(walk_directories(directory), key=lambda pair: get_natural_sort_key(pair[0]))
    return [
        file
        for parent, names in tree
        for file in _build_files(parent, names, parse_directories(Path(parent).relative_to(root).parts))
    ]


def _build_files(directory: str, names: list[str], info: PathInfo) -> list[File]:
    prefix = os.path.join(directory, '')
    split_names = ((name, *name.rpartition('.')) for name in sorted(names, key=get_natural_sort_key))
    return [
        File(prefix + name, stem, dot + suffix.lower(), info)
        for name, stem, dot, suffix in split_names
        if stem and not stem.endswith(VISUALIZATION_SUFFIX)
    ]


def strip_media_suffix(normalized_name: str) -> str:
    """Remove the suffix of an image or a video from a name, if it has one."""
    stem, _, suffix = normalized_name.rpartition('.')
    return stem if f'.{suffix}' in MEDIA_SUFFIXES and stem else normalized_name


class NameIndex:
    """Finds files by names that may lack the suffix, or have the directories of another machine."""

    def __init__(self, files: Collection[File]) -> None:
        self._by_key = group_items(files, lambda file: file.key)
        self._by_stem = group_items(files, lambda file: normalize_name(file.stem))

    def find_file(self, name: str, referrer: str) -> File | None:
        """Find the file that matches most of ``name``; on a tie, the one nearest to ``referrer``.

        Args:
            name: A stem, file name or path, with either kind of slash.
            referrer: The path of the file that contains ``name``.

        Returns:
            The file, or ``None`` if none matches.

        Raises:
            InputError: If two files match equally well.
        """
        *directories, file_name = (
            part for part in f'/{normalize_name(name)}'.replace('\\', '/').split('/') if part not in ('.', '..')
        )
        directories = list(filter(None, directories))
        stem, parts = strip_media_suffix(file_name), parse_directories(directories).parts
        # Thousands of sequences may each have a frame1.jpg, so the full path is looked up first.
        exact_matches = self._by_key.get('/'.join((*parts, stem))) if parts else None
        candidates = exact_matches or [
            file
            for file in self._by_stem.get(stem, ())
            if all(normalize_name(actual) == part for actual, part in zip(file.info.parts[::-1], parts[::-1]))
        ]
        if len(candidates) < 2:
            return candidates[0] if candidates else None

        def compute_rank(file: File) -> tuple[int, ...]:
            file_directories = normalize_name(file.path).split(os.sep)[:-1]
            return (
                _count_common_prefix(file_directories[::-1], directories[::-1]),
                _count_common_prefix(file_directories, normalize_name(referrer).split(os.sep)),
                # CVAT pairs annotations/instances_<subset>.json with images/<subset>.
                any(normalize_name(referrer).endswith(f'_{part}.json') for part in file_directories),
                -len(file.info.parts),
                file_name.endswith(file.suffix),
            )

        second, best = sorted(candidates, key=compute_rank)[-2:]
        if compute_rank(second) == compute_rank(best):
            raise InputError(f'{referrer}: {name!r} matches both {second.path} and {best.path}; rename one')
        return best


def _count_common_prefix(a: list[str], b: list[str]) -> int:
    return next((index for index, pair in enumerate(zip(a, b)) if pair[0] != pair[1]), min(len(a), len(b)))
