"""Discovery of input files, and atomic writing of output files."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

IMAGE_SUFFIXES = frozenset({'.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp'})
VIDEO_SUFFIXES = frozenset(
    {'.mp4', '.m4v', '.mov', '.3gp', '.mkv', '.webm', '.avi', '.wmv', '.asf', '.flv', '.mxf', '.ogv'}
    | {'.mpg', '.mpeg', '.vob', '.ts', '.mts', '.m2ts', '.m2t'}  # MPEG program and transport streams
    | {'.h264', '.h265', '.hevc', '.mjpeg', '.mjpg', '.y4m'}  # elementary streams
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
# The visualization of "a.jpg" is "a.boxes.jpg", so the output directory may also hold the inputs.
VISUALIZATION_SUFFIX = '.boxes'
# Ten times the frames and label files of the largest drone datasets.
MAX_FILES = 5_000_000
_HIDDEN_PREFIXES = ('.', '__MACOSX', 'lost+found', '$RECYCLE.BIN', 'System Volume Information')
_LAST_NUMBER = re.compile(r'(\d{1,9})\D*$')
_DIGITS = re.compile(r'(\d+)')


def get_natural_sort_key(path: str | Path) -> tuple[list[str | int], str]:
    """Return a key that sorts ``frame2`` before ``frame10``."""
    tokens: list = _DIGITS.split(str(path).lower())
    tokens[1::2] = map(int, tokens[1::2])
    return tokens, str(path)


def parse_frame_numbers(stems: Sequence[str]) -> list[int] | None:
    """Return the last number in each of ``stems``, or ``None`` unless each has a unique one."""
    numbers = [int(match[1]) for match in map(_LAST_NUMBER.search, stems) if match]
    return numbers if len(set(numbers)) == len(stems) else None


def normalize_name(name: str) -> str:
    """Return ``name`` in lowercase NFC, since macOS and Windows may change its case or the encoding of accents."""
    return unicodedata.normalize('NFC', name).lower()


def is_visualization(path: Path) -> bool:
    """Return whether ``path`` is named like an image or video that ``aerial detect`` writes."""
    return path.stem.endswith(VISUALIZATION_SUFFIX)


def walk_directories(root_directory: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each directory of a tree with its file names. Hidden entries are skipped, and symlinks followed.

    Raises:
        InputError: If the tree has more than ``MAX_FILES`` entries.
    """
    entry_count = 0
    pending: list[tuple[str, tuple[str, ...]]] = [(str(root_directory), ())]
    while pending:
        directory, ancestors = pending.pop()
        real_path = os.path.realpath(directory)
        if any(os.path.join(ancestor, '').startswith(os.path.join(real_path, '')) for ancestor in ancestors):
            continue  # a symlink cycle
        entries = [entry for entry in os.scandir(directory) if not entry.name.startswith(_HIDDEN_PREFIXES)]
        entry_count += len(entries)
        if entry_count > MAX_FILES:
            raise InputError(f'{root_directory}: more than {MAX_FILES:,} files; specify a subdirectory')
        pending += [(entry.path, (*ancestors, real_path)) for entry in entries if entry.is_dir()]
        yield directory, [entry.name for entry in entries if not entry.is_dir()]


def find_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the non-hidden files under ``directory`` whose lowercase suffix is in ``suffixes``, in natural order."""
    paths = (Path(parent, name) for parent, names in walk_directories(directory) for name in names)
    return sorted((path for path in paths if path.suffix.lower() in suffixes), key=get_natural_sort_key)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces ``path`` if the block succeeds and is deleted otherwise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f'.{os.getpid()}-{abs(hash(path.name))}{path.suffix}')
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    """Write ``content`` atomically; text in UTF-8, with its newlines unchanged."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode(errors='backslashreplace') if isinstance(content, str) else content)
