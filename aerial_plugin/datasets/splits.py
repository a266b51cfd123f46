"""Selecting the records of the split that a config requests."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial

from mmengine.logging import print_log

from ..utils.errors import InputError
from .discovery.directories import parse_split
from .reader import DatasetReader
from .records import Record

_TRAIN_SPLITS, _TEST_SPLITS = ('train', 'trainval'), ('val', 'test')


def read_selected_records(
    reader: DatasetReader,
    split: str | None,
    test_mode: bool,
    val_share: float,
    include: Sequence[str],
    exclude: Sequence[str],
) -> list[Record]:
    """Return the selected records that have an image. ``AerialDataset`` documents the arguments.

    Raises:
        InputError: If the selection is missing or empty, or ``reader`` has errors.
    """
    index = reader.index
    default_splits = _TEST_SPLITS if test_mode else _TRAIN_SPLITS
    candidates = [parse_split(split) or split] if split else [*default_splits, '']
    has_val = 'val' in (*index.listed_splits, *index.directory_splits)
    can_hold_out = not has_val and index.selected_split in ('', *_TRAIN_SPLITS)
    holds_out = val_share and candidates[0] in ('train', 'val') and can_hold_out
    all_records = _read_first_split(reader, [*_TRAIN_SPLITS, ''] if holds_out else candidates)
    records = all_records = [record for record in all_records if record.path]
    reader.diagnostics.raise_errors()
    if include or exclude:
        records = [record for record in all_records if _is_included(record.id, include or ['*'], exclude)]
    if all_records and not records:
        raise InputError(f'{index.root}: include and exclude leave no image; the first id is {all_records[0].id!r}')
    if not holds_out:
        return records
    if len(records) == 1:
        raise InputError(f'{index.root}: val_share={val_share} needs at least 2 images, got 1')
    is_held_out = _select_holdout(records, val_share)
    print_log(f'{index.root}: {sum(is_held_out)} of {len(records)} images are held out for validation', 'current')
    return [record for record, is_val in zip(records, is_held_out) if is_val == (candidates[0] == 'val')]


def _is_included(image_id: str, include: Sequence[str], exclude: Sequence[str]) -> bool:
    matches_pattern = partial(fnmatchcase, image_id)
    return any(map(matches_pattern, include)) and not any(map(matches_pattern, exclude))


def _read_first_split(reader: DatasetReader, candidates: Sequence[str]) -> list[Record]:
    """Read the first of ``candidates`` that the dataset has."""
    index = reader.index
    if index.is_explicit and '' in candidates:
        return reader.read_split(index.selected_split)
    for split in candidates:
        if split in index.listed_splits:
            paths, error = index.listed_splits[split]
            if error:
                raise InputError(error)
            return [
                record
                for name in index.directory_splits
                if any(file.path in paths for file in index.get_split_files(name).media)
                for record in reader.read_split(name)
                if record.path in paths
            ]
        # If lists define the splits, the directory of all images is not one.
        if split in index.directory_splits and (split or not index.listed_splits):
            return reader.read_split(split)
    if not index.directory_splits:
        return []
    available_splits = ', '.join(sorted({*index.listed_splits, *index.directory_splits} - {''}))
    alternatives = f'only {available_splits}' if available_splits else 'no splits'
    raise InputError(
        f'{index.root} has no {candidates[0]} split, {alternatives}. '
        'Select one with split=..., or hold out images for validation with val_share=0.2'
    )


def _select_holdout(records: Sequence[Record], fraction: float) -> list[bool]:
    """Mark whole sequences, scenes or images for validation, by a hash of their name. Of one sequence, mark the end."""
    groups = [record.sequence or record.scene or record.id for record in records]
    unique_groups = set(groups)
    num_units = len(unique_groups) if len(unique_groups) > 1 else len(records)
    num_held_out = min(max(1, round(fraction * num_units)), num_units - 1)
    if len(unique_groups) == 1:
        return [index >= num_units - num_held_out for index in range(num_units)]
    shuffled_groups = sorted(unique_groups, key=lambda name: (zlib.crc32(name.encode(errors='replace')), name))
    held_out_groups = set(shuffled_groups[:num_held_out])
    return [group in held_out_groups for group in groups]
