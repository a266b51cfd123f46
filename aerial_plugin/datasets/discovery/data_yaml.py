"""The directories and image lists that a YOLO ``data.yaml`` assigns to each split.

Paths resolve as in Ultralytics: relative to ``path``, or to the file if there is no ``path``; and if that fails,
without a leading ``../``. In addition, a dataset that was moved as a whole is found at its new location.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from ..diagnostics import Diagnostics
from ..formats.yolo import YAML_SUFFIXES, read_data_yaml
from .directories import parse_split
from .listing import File

_SPLIT_KEYS = ('train', 'val', 'valid', 'validation', 'trainval', 'test')


class SplitSource(NamedTuple):
    """A directory of images, or a text file that lists images, that belongs to a split."""

    split: str
    path: Path  # absolute; it may not exist
    origin: str  # the file and the key that state it, for messages
    base_directory: Path  # relative paths in a list may start here
    original_path: str = ''  # the stated path, if the source was found elsewhere


def find_data_yaml(files: list[File], max_depth: int) -> str:
    """Return the path of the topmost YAML file that defines splits, preferring ``data.yaml``; or ``''``.

    Args:
        files: The files to search.
        max_depth: The maximum number of separators in the path.
    """
    candidates = [file for file in files if file.suffix in YAML_SUFFIXES and file.path.count(os.sep) <= max_depth]
    candidates.sort(key=lambda file: (file.path.count(os.sep), file.stem.lower() != 'data'))
    configs = ((file.path, read_data_yaml(file.path)) for file in candidates)
    # A training run's args.yaml also has a val key.
    return next((path for path, config in configs if _read_entries(config) and config.keys() & {'train', 'names'}), '')


def defines_split(directory: Path, split: str) -> bool:
    """Return whether a YAML file in ``directory`` has a path for ``split``."""
    yaml_files = (path for path in directory.glob('[!.]*') if path.suffix.lower() in YAML_SUFFIXES)
    keys = (key for path in yaml_files for key, _ in _read_entries(read_data_yaml(str(path))))
    return split.lower() in _SPLIT_KEYS and parse_split(split) in map(parse_split, keys)


def resolve_sources(yaml_file: str, diagnostics: Diagnostics) -> list[SplitSource]:
    """Resolve the split keys of a ``data.yaml``, given by absolute path. Each assumption adds a warning."""
    config, yaml_directory = read_data_yaml(yaml_file), Path(yaml_file).parent
    entries = _read_entries(config)
    if not entries:
        return []
    first_entry = entries[0][1]
    stated_base = Path(str(config.get('path', '')).replace('\\', '/')).expanduser()
    bases = [yaml_directory / stated_base, *([stated_base.absolute()] if 'path' in config else [])]
    bases = sorted(filter(os.path.isdir, bases), key=lambda base: not _resolve_entry(first_entry, base).exists())
    if not bases:
        diagnostics.add_warning(yaml_file, 0, "path does not exist, so the file's directory is used", str(stated_base))
    base = _make_absolute(bases[0]) if bases else yaml_directory
    # If the first split is where the file says, a missing path is a mistake and not the result of a move.
    is_moved = not _resolve_entry(first_entry, base).exists()
    sources = []
    for key, entry in entries:
        path, original_path = _resolve_entry(entry, base), ''
        if is_moved and not path.exists():
            parts = [part for part in entry.split('/') if part not in ('', '.', '..')]
            candidates = (base.joinpath(*parts[start:]) for start in range(len(parts)))
            if new_path := next(filter(os.path.exists, candidates), None):
                path, original_path = new_path, entry
                diagnostics.add_warning(yaml_file, 0, f'{key}: {entry} does not exist, so {path} is used')
        sources.append(SplitSource(parse_split(key), path, f'{yaml_file}: {key}: {entry}', base, original_path))
    return sources


def _read_entries(config: dict) -> list[tuple[str, str]]:
    """Return the pairs of split key and path, ``train`` first."""
    values = ((key, config[key]) for key in _SPLIT_KEYS if key in config)
    return [
        (key, entry.replace('\\', '/'))
        for key, value in values
        for entry in (value if isinstance(value, list) else [value])
        if entry and isinstance(entry, str)
    ]


def _resolve_entry(entry: str, base: Path) -> Path:
    path = base / os.path.expanduser(entry)
    if not path.exists() and entry.startswith('../') and (base / entry[3:]).exists():  # Roboflow writes these
        path = base / entry[3:]
    return _make_absolute(path)


def _make_absolute(path: Path) -> Path:
    # ".." leaves the target of a link. Other links stay, so that labels are found beside a linked image directory.
    if '..' in path.parts:
        end = len(path.parts) - path.parts[::-1].index('..')
        path = Path(*path.parts[:end]).resolve().joinpath(*path.parts[end:])
    return Path(os.path.abspath(path))
