"""Resolving the paths that a user gives to the files of each split."""

from __future__ import annotations

import os
from collections.abc import Container
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ...utils.errors import InputError
from ...utils.paths import MEDIA_SUFFIXES
from ..diagnostics import Diagnostics
from ..formats import ALIASES, FORMATS, UNKNOWN_FORMAT
from ..formats.yolo import YAML_SUFFIXES, read_names
from .data_yaml import SplitSource, find_data_yaml, resolve_sources
from .directories import parse_directories
from .listing import File, Listing, list_datasets, list_files
from .recognition import LabelSet, find_label_sets, find_names_file
from .split_lists import ListedSplit, find_list_files, list_image_directories, read_cvat_splits, read_splits

# The format of images and videos without labels.
NO_LABELS = 'frames'


class SplitFiles(NamedTuple):
    """The label files of a split, and the images and videos to pair them with."""

    split: str
    labels: list[File]
    media: list[File]
    # Whether the list also serves other splits, so that some of its files have no counterpart in this one.
    shares_labels: bool = False
    shares_media: bool = False


class DatasetIndex:
    """The files of a dataset.

    Args:
        root: The directory of the dataset or of one split, or a file that describes it, such as ``data.yaml``.
        labels: The label directory or file. By default, it is searched for.
        images: The image directory. By default, it is searched for.
        format: A name in ``FORMATS`` or ``ALIASES``, or ``NO_LABELS``. By default, it is recognized.

    Attributes:
        diagnostics: Warnings about paths. ``listed_splits`` adds to them.
        selected_split: The split that the arguments themselves select, or ``''``.
        is_explicit: Whether the arguments select the files, so that split lists do not apply.

    Raises:
        InputError: If ``format`` is unknown or a ``data.yaml`` is malformed.
    """

    def __init__(
        self, root: Path, labels: Path | None = None, images: Path | None = None, format: str | None = None
    ) -> None:
        format = format and ALIASES.get(format.lower(), format.lower())
        if format and format not in (*FORMATS, NO_LABELS):
            raise InputError(f'format must be one of {", ".join((*FORMATS, NO_LABELS))}, got {format!r}')
        if root.is_file():
            root, labels = root.parent, labels or root
        self._yaml_file = ''
        if labels and labels.suffix.lower() in YAML_SUFFIXES:
            self._yaml_file = os.path.abspath(labels)
            root, labels = Path(self._yaml_file).parent, None
        self.root, self.diagnostics = root, Diagnostics()
        get_listing = cache(list_files)
        # Without a data_root, a path that is not given is searched for beside the one that is.
        base = root if root != Path() else labels or images or root
        base = base.parent if base.is_file() else base

        is_yaml_given = bool(self._yaml_file)
        if not is_yaml_given:
            label_listing = get_listing(labels or base)
            self._recognize_labels(label_listing, labels, format)
            if self.format in ('yolo', NO_LABELS) and not (labels or images or label_listing.split):
                depths = (file.path.count(os.sep) for file in self._label_files)
                max_depth = min(depths, default=os.path.abspath(base).count(os.sep) + 1)
                self._yaml_file = find_data_yaml(label_listing.dataset_files, max_depth)
        self._yaml_sources = resolve_sources(self._yaml_file, self.diagnostics) if self._yaml_file else []
        external_listing = _list_external_sources(self._yaml_sources, base)
        list_paths = {str(source.path) for source in self._yaml_sources if source.path.is_file()}
        if external_listing or is_yaml_given or list_paths:
            label_listing = external_listing or get_listing(base)
            self._recognize_labels(label_listing, labels, format, list_paths)
        media_listing = get_listing(images) if images else external_listing or get_listing(base)
        self._dataset_files = label_listing.dataset_files
        self._media = _select_media(media_listing.selected_files)
        if not self._media and not images:
            self._media = _select_media(media_listing.dataset_files)

        # A given directory is read completely, and determines the split of the files that are searched for.
        file_splits = {file.info.split for file in self._label_files} if labels and labels.is_file() else ()
        path_splits = (_parse_relative_split(root, path) for path in (labels, images) if path)
        listing_splits = () if self._yaml_sources and not images else (label_listing.split, media_listing.split)
        self.selected_split = next(filter(None, (*file_splits, *path_splits, *listing_splits)), '')
        self.is_explicit = bool(self.selected_split or (labels and images))
        self._uses_all_labels, self._uses_all_media = (bool(self.is_explicit and path) for path in (labels, images))

    @cached_property
    def directory_splits(self) -> list[str]:
        """The splits that directories or label files are named after. ``''`` stands for the files in none."""
        if self.is_explicit:
            return [self.selected_split]
        label_splits, media_splits = ({file.info.split for file in files} for files in (self._label_files, self._media))
        splits = label_splits | media_splits
        # Otherwise, files in no split serve all splits, such as one label directory for train/ and val/.
        has_unsplit_part = '' in media_splits and (not label_splits or '' in label_splits or self._yaml_sources)
        if splits - {''} and not has_unsplit_part:
            splits.discard('')
        return sorted(splits)

    @cached_property
    def listed_splits(self) -> dict[str, ListedSplit]:
        """The splits that a ``data.yaml``, image lists or CVAT's subsets define."""
        if self.is_explicit:
            return {}
        yaml_splits = {source.split for source in self._yaml_sources}
        list_sources = [source for source in find_list_files(self._dataset_files) if source.split not in yaml_splits]
        splits = read_splits([*self._yaml_sources, *list_sources], self._media, self.diagnostics)
        if self.format == 'cvat' and not splits and not any(self.directory_splits):
            return read_cvat_splits(self._label_files, self._media)
        # A list that names no image is not needed if a directory defines its split.
        return {
            name: split
            for name, split in splits.items()
            if split.paths or name in yaml_splits or name not in self.directory_splits
        }

    def get_split_files(self, split: str) -> SplitFiles:
        """Return the files of one of ``directory_splits``. If it has no labels or no media, those in no split serve."""
        label_sets = (label_set.files for label_set in self._label_sets if label_set.format == self.format)
        split_labels = ([file for file in files if file.info.split == split] for files in label_sets)
        labels = next(split_labels if self._yaml_sources else filter(None, split_labels), [])
        labels = self._label_files if self._uses_all_labels else labels
        media = self._media if self._uses_all_media else [file for file in self._media if file.info.split == split]
        if self._yaml_sources:  # some of its directories may have labels beside the images, and others in labels/
            media_keys = {file.key for file in media}
            for files in split_labels:
                covered_parts = {file.info.parts for file in labels}
                labels = labels + [
                    file for file in files if file.key in media_keys and file.info.parts not in covered_parts
                ]
        shared_labels = []
        if not labels and '' not in self.directory_splits:
            shared_labels = [file for file in self._label_files if not file.info.split]
        shared_media = [] if media else [file for file in self._media if not file.info.split]
        return SplitFiles(split, labels or shared_labels, media or shared_media, bool(shared_labels), not media)

    def list_all_label_files(self) -> list[File]:
        """Return the label files of all splits, including those outside the given paths. They define the classes."""
        variants = {file.info.variant for file in self._label_files[:1]}
        label_sets = (files for format, files in self._dataset_label_sets if format == self.format)
        return next((files for files in label_sets if files[0].info.variant in variants), [])

    def list_unused_label_sets(self) -> list[LabelSet]:
        """Return the label sets of which no file is read."""
        used_paths = {file.path for split in self.directory_splits for file in self.get_split_files(split).labels}
        return [entry for entry in self._label_sets if used_paths.isdisjoint(file.path for file in entry.files)]

    def read_class_names(self) -> list[str]:
        """Return the names of YOLO's class ids, or an empty list if no file has them."""
        if self._yaml_file and (names := read_names(self._yaml_file)):
            return names
        names_file = find_names_file(self._dataset_files, self._label_files)
        return read_names(names_file) if names_file else []

    def _recognize_labels(
        self, listing: Listing, labels: Path | None, format: str | None, excluded_paths: Container[str] = ()
    ) -> None:
        self._label_sets: list[LabelSet] = []
        self._dataset_label_sets: list[LabelSet] = []
        if format != NO_LABELS:
            dataset_files = [file for file in listing.dataset_files if file.path not in excluded_paths]
            self._label_sets = self._dataset_label_sets = find_label_sets(dataset_files, format)
            if len(listing.selected_files) < len(listing.dataset_files):
                self._label_sets = find_label_sets(listing.selected_files, format) or (
                    [] if labels else self._label_sets
                )
            is_label_file = labels and labels.is_file() and labels.suffix.lower() not in MEDIA_SUFFIXES
            if is_label_file and listing.selected_files and not self._label_sets:
                self._label_sets = [LabelSet(format or UNKNOWN_FORMAT, listing.selected_files)]
        self.format, self._label_files = self._label_sets[0] if self._label_sets else (NO_LABELS, [])


def _list_external_sources(sources: list[SplitSource], base: Path) -> Listing | None:
    """List the datasets that ``sources`` refer to, or return ``None`` if all their images are below ``base``."""
    base = Path(os.path.abspath(base))
    directories = {directory for source in sources for directory in list_image_directories(source)}
    if all(directory.is_relative_to(base) for directory in directories):
        return None
    # YOLO keeps labels in the sibling of the last directory named images, or else beside the images.
    image_roots = (
        next((path for path in (leaf, *leaf.parents) if path.name == 'images'), leaf) for leaf in directories
    )
    return list_datasets(sorted(set(image_roots)))


def _select_media(files: list[File]) -> list[File]:
    return [file for file in files if file.suffix in MEDIA_SUFFIXES]


def _parse_relative_split(root: Path, path: Path) -> str:
    parts = Path(os.path.relpath(path if path.is_dir() else path.parent, root)).parts
    return '' if '..' in parts or root == Path() else parse_directories(parts).split
