"""Frame directories and videos as records with frame indices."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..fileio.images import read_image_size
from ..fileio.video import open_video
from ..utils.errors import InputError
from ..utils.grouping import group_items
from ..utils.paths import IMAGE_SUFFIXES, VIDEO_SUFFIXES, normalize_name, parse_frame_numbers
from .diagnostics import Diagnostics
from .discovery import File
from .discovery.listing import NameIndex
from .records import Annotation, Record, view_as_bytes
from .validation import validate_objects

type ParsedFiles = Sequence[tuple[File, Annotation | None]]  # None if the file has errors
_CVAT_FRAME_STEM = re.compile(r'frame_\d{6}$')
_FRAME_STEM = re.compile(r'frame[-_ ]?\d+$', re.IGNORECASE)


def find_sequences(media: list[File]) -> dict[File, list[File]]:
    """Map each image directory, as a ``File``, to its frames, and each video without such a directory to ``[]``."""
    images, sequences = (file for file in media if file.suffix in IMAGE_SUFFIXES), {}
    for directory, frames in group_items(images, lambda file: file.path.rpartition(os.sep)[0]).items():
        *parents, name = frames[0].info.parts or [os.path.basename(directory)]
        sequences[File(directory, name, '', frames[0].info._replace(parts=tuple(parents)))] = frames
    names = {normalize_name(sequence.stem) for sequence in sequences}
    videos = (file for file in media if file.suffix in VIDEO_SUFFIXES and normalize_name(file.stem) not in names)
    return {**sequences, **{video: [] for video in videos}}


def build_sequence_records(
    sequence: File, images: list[File], file: File | None, annotation: Annotation, diagnostics: Diagnostics
) -> Iterator[Record]:
    """Yield the annotated frames of a sequence in order. All get the size of the first.

    Args:
        sequence: A frame directory or a video.
        images: The files of the directory; empty for a video.
        file: The label file, if there is one.
        annotation: The objects of all frames.
        diagnostics: Receives unreadable media, and labels whose frame is missing.
    """
    label_file, frame_range = file.path if file else '', annotation.frame_range
    try:
        if images:
            size = read_image_size(images[0].path)
            frame_indices = _compute_frame_indices(images, annotation, label_file)
            sources = {frame: (image.id, image.path) for frame, image in zip(frame_indices, images)}
        else:
            video = open_video(sequence.path)
            size = video.size
            sources = {frame: (f'{sequence.id}/{frame}', sequence.path) for frame in range(len(video))}
    except InputError as error:
        diagnostics.add_exception(error)
        return
    frames = sorted(frame for frame in sources if frame_range is None or frame in frame_range)
    objects = validate_objects(annotation, label_file, size, diagnostics)
    frame_objects = split_by_frame(objects, frames)
    if sum(map(len, frame_objects)) < len(objects):
        unused = objects[~np.isin(objects['frame'], frames)]
        detail = f'{len(np.unique(unused["frame"]))} frames are not among the annotated ones of {sequence.path}'
        diagnostics.add_warning(label_file, unused['line'][0], 'labels without an image are not used', detail)
    name = sequence.id
    for frame, objects in zip(frames, frame_objects):
        yield Record(*sources[frame], size, objects, label_file, name, frame)


def pair_video_frames(videos: list[File], parsed_files: ParsedFiles, diagnostics: Diagnostics) -> Iterator[Record]:
    """Yield the video frames that have a label file, in a directory named after the video or beside the only video."""
    directories = group_items(parsed_files, lambda pair: '/'.join(pair[0].info.parts))
    index = NameIndex(videos)
    for name, pairs in directories.items():
        first_path, stems = pairs[0][0].path, [file.stem for file, _ in pairs]
        video = videos[0] if len(videos) == len(directories) == 1 else index.find_file(name, first_path)
        numbers = parse_frame_numbers(stems)
        if not video or not numbers:
            diagnostics.add_error(first_path, 0, 'no image, and not a numbered file in a directory named after a video')
            continue
        try:
            reader = open_video(video.path)
        except InputError as error:
            diagnostics.add_exception(error)
            continue
        first_number = int(max(numbers) == len(reader))
        if max(numbers) - min(min(numbers), 1) >= len(reader):
            cause = f'the labels go up to frame {max(numbers)}, but {video.path} has {len(reader)} frames'
            diagnostics.add_error(first_path, 0, cause)
        elif not (first_number or min(numbers) == 0 or _CVAT_FRAME_STEM.match(stems[0])):
            cause = 'the frames may be numbered from 0 or from 1; add the label file of frame 0 or of the last frame'
            diagnostics.add_error(first_path, 0, cause)
        for number, (file, annotation) in sorted(zip(numbers, pairs), key=lambda pair: pair[0]):
            if annotation:
                frame = number - first_number
                objects = validate_objects(annotation, file.path, reader.size, diagnostics)
                yield Record(f'{video.id}/{frame}', video.path, reader.size, objects, file.path, video.id, frame)


def _compute_frame_indices(images: list[File], annotation: Annotation, label_file: str) -> Iterable[int]:
    """Return the 0-based frame index of each image. Raise ``InputError`` if that is ambiguous."""
    numbers, frame_range = parse_frame_numbers([image.stem for image in images]), annotation.frame_range
    if annotation.first_frame:
        first_number = min(annotation.first_frame, *numbers) if numbers else 0
        return [number - first_number for number in numbers or range(len(images))]
    # CVAT names the frames of a video after their absolute index. FFmpeg may use the same pattern, from 1.
    if numbers and all(_CVAT_FRAME_STEM.match(image.stem) for image in images):
        if min(numbers) != 1:
            return numbers
        if frame_range and (frame_range.start == 1 or all(number in frame_range for number in numbers)):
            return numbers
    if frame_range is None:
        return range(len(images))
    # Otherwise CVAT counts files in order, and the directory has either the annotated frames or the whole source.
    if len(images) == len(frame_range):
        return frame_range
    is_source_prefix = numbers and numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    if len(images) > frame_range[-1] or is_source_prefix:
        return range(len(images))
    raise InputError(
        f'{label_file}: the task has {len(frame_range)} frames, from {frame_range[0]} to {frame_range[-1]}, but '
        f'{os.path.dirname(images[0].path)} has {len(images)} images; export it as "CVAT for images"'
    )


def split_by_frame(objects: np.ndarray, frames: list[int]) -> list[np.ndarray]:
    """Sort ``objects`` by frame in place, and return a view for each of ``frames``."""
    # A new allocation would cost more than the sort.
    view_as_bytes(objects)[:] = view_as_bytes(objects)[objects['frame'].argsort(kind='stable')]
    object_frames = objects['frame'].copy()
    starts, ends = (object_frames.searchsorted(frames, side).tolist() for side in ('left', 'right'))
    return [objects[start:end] for start, end in zip(starts, ends)]


def assign_sequences(records: list[Record], sequences: bool | None) -> list[Record]:
    """Number and sort the images of each frame directory. ``sequences`` is as in ``AerialDataset``."""
    directories = group_items(records, lambda record: record.id.rpartition('/')[0])
    return [record for name, group in directories.items() for record in _number_frames(name, group, sequences)]


def _number_frames(name: str, records: list[Record], sequences: bool | None) -> Iterable[Record]:
    stems = [record.id.rpartition('/')[2] for record in records]
    if records[0].sequence or not (all(map(_FRAME_STEM.match, stems)) if sequences is None else sequences):
        return records
    name = name or os.path.basename(os.path.dirname(records[0].path or records[0].label_file))
    pairs = sorted(zip(parse_frame_numbers(stems) or range(len(records)), records), key=lambda pair: pair[0])
    return (record._replace(sequence=name, frame=number) for number, record in pairs)
