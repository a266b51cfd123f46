"""Expansion of paths and glob patterns to input sources, and the naming of their output files."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..fileio.images import is_geotiff
from ..fileio.video import StreamAddress, VideoReader, is_video, parse_stream_address
from ..utils.errors import InputError
from ..utils.paths import (
    IMAGE_SUFFIXES,
    MEDIA_SUFFIXES,
    VISUALIZATION_SUFFIX,
    find_files,
    get_natural_sort_key,
    is_visualization,
)


class InputSource(NamedTuple):
    """An image, a video, a stream, or a directory with its ``frame_paths``."""

    location: Path | StreamAddress
    visualization_path: Path
    frame_paths: Sequence[Path] = ()
    is_raster: bool = False  # a GeoTIFF, which is read by window

    @property
    def is_sequence(self) -> bool:
        """Whether it is a video, a stream or a directory of frames, rather than a still image."""
        return bool(self.frame_paths) or self.is_stream or is_video(self.path)

    @property
    def is_stream(self) -> bool:
        """Whether it is a URL or a camera."""
        return isinstance(self.location, StreamAddress)

    @property
    def path(self) -> Path:
        """The ``location`` of a source that is no stream."""
        assert isinstance(self.location, Path)
        return self.location

    def get_output_path(self, suffix: str) -> Path:
        """Return ``visualization_path`` with ``suffix`` instead of, for example, ``.boxes.jpg``."""
        path = self.visualization_path
        return path.with_name(path.stem.removesuffix(VISUALIZATION_SUFFIX) + suffix)


def find_sources(
    patterns: Sequence[str], output_directory: Path, as_sequences: bool = False, read_rasters: bool = True
) -> list[InputSource]:
    """Return the source for one URL or camera index, or else :func:`plan_sources` of :func:`find_media`.

    Raises:
        InputError: As those do, or if a stream is one of several ``patterns``.
    """
    addresses = list(filter(None, map(parse_stream_address, patterns)))
    if not addresses:
        return plan_sources(find_media(patterns), output_directory, as_sequences, read_rasters)
    if len(patterns) > 1:
        raise InputError(f'{addresses[0]}: a stream must be the only source, got {len(patterns)} sources')
    name = f'{addresses[0].stem}{VISUALIZATION_SUFFIX}.mp4'
    return [InputSource(addresses[0], _resolve_output_directory(output_directory) / name)]


def find_media(patterns: Sequence[str]) -> list[Path]:
    """Return the unique images and videos of each file, directory tree or glob pattern, in natural order.

    Visualizations from earlier runs are excluded, unless ``patterns`` names only such files.

    Raises:
        InputError: If one of ``patterns`` matches no image or video.
    """
    media_paths: list[Path] = []
    for pattern in map(os.path.expanduser, patterns):
        # An existing name takes precedence over a glob: "flight [2].jpg" is both.
        if Path(pattern).is_file():
            media_paths.append(Path(pattern))
            continue
        matches = [pattern] if Path(pattern).is_dir() else glob.glob(pattern, recursive=True)
        paths = []
        for path in sorted(map(Path, matches), key=get_natural_sort_key):
            if path.is_dir():
                paths += find_files(path, MEDIA_SUFFIXES)
            elif path.suffix.lower() in MEDIA_SUFFIXES:
                paths.append(path)
        if not matches:
            raise InputError(f'{pattern}: no such file or directory')
        if not paths:
            raise InputError(f'{pattern}: no images or videos ({", ".join(sorted(MEDIA_SUFFIXES))})')
        if all(map(is_visualization, paths)):
            raise InputError(f'{pattern}: no images or videos except earlier outputs (*{VISUALIZATION_SUFFIX}.*)')
        media_paths += paths
    # A pattern that the shell has expanded arrives as file names, so those are filtered too.
    return list(dict.fromkeys([path for path in media_paths if not is_visualization(path)] or media_paths))


def plan_sources(
    media_paths: Sequence[Path], output_directory: Path, as_sequences: bool = False, read_rasters: bool = True
) -> list[InputSource]:
    """Group ``media_paths`` into sources, and name their visualizations.

    Args:
        media_paths: Images and videos.
        output_directory: It mirrors the subdirectories below the sources' common parent.
        as_sequences: Treat the images of each directory as the frames of one source.
        read_rasters: If false, treat a GeoTIFF as a plain image.

    Raises:
        InputError: If ``output_directory`` is a file.
    """
    output_directory = _resolve_output_directory(output_directory)
    frames_by_location: dict[Path, list[Path]] = {}
    for path in media_paths:
        is_frame = as_sequences and not is_video(path)
        frames_by_location.setdefault(path.parent if is_frame else path, []).extend([path] * is_frame)
    absolute_paths = [Path(os.path.abspath(path)) for path in frames_by_location]
    common_parent = os.path.commonpath([path.parent for path in absolute_paths])
    return [
        InputSource(
            location,
            output_directory / path.relative_to(common_parent).with_name(_name_visualization(path, bool(frame_paths))),
            sorted(frame_paths, key=get_natural_sort_key),
            read_rasters and not frame_paths and is_geotiff(location),
        )
        for (location, frame_paths), path in zip(frames_by_location.items(), absolute_paths)
    ]


def count_frames(source: InputSource) -> int:
    """Return the number of images or frames in ``source``. For a video it is the header's estimate, or 0."""
    if source.is_stream:
        return 0
    if source.frame_paths or not source.is_sequence:
        return len(source.frame_paths) or 1
    try:
        return VideoReader(str(source.path)).frame_count
    except InputError:  # it is reported when the video is read
        return 1


def _resolve_output_directory(path: Path) -> Path:
    if path.exists() and not path.is_dir():
        raise InputError(f'--out must be a directory, got file {str(path)!r}')
    return path.resolve()


def _name_visualization(path: Path, is_directory: bool) -> str:
    image_suffix = path.suffix if path.suffix.lower() in IMAGE_SUFFIXES else '.png'
    suffix = '.mp4' if is_directory or is_video(path) else image_suffix
    keeps_suffix = not is_directory and suffix.lower() == path.suffix.lower()
    return f'{path.stem if keeps_suffix else path.name}{VISUALIZATION_SUFFIX}{suffix}'
