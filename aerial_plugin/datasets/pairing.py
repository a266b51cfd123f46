"""Pairing annotations with the images and videos that they describe."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..fileio.images import read_image_size
from ..utils.errors import InputError
from ..utils.paths import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from .diagnostics import Diagnostics
from .discovery import NO_LABELS, File, SplitFiles
from .discovery.directories import IMAGE_ROLES, parse_directories
from .discovery.listing import NameIndex, strip_media_suffix
from .formats import FORMATS
from .records import Annotation, Record, build_objects
from .sequences import ParsedFiles, build_sequence_records, find_sequences, pair_video_frames, split_by_frame
from .validation import validate_objects

_NO_OBJECTS = build_objects([])


def pair_by_file_name(
    files: SplitFiles, parsed_files: ParsedFiles, format: str, diagnostics: Diagnostics
) -> Iterator[Record]:
    """Yield the records of a split whose ``format`` has one label file per image."""
    parsed_files, scenes = _expand_scenes(parsed_files, files.media, format)
    keys = [strip_media_suffix(file.key) for file, _ in parsed_files]  # some tools write a.jpg.txt
    images = _index_by_key(_select_images(files.media, set(keys)), diagnostics)
    videos = [file for file in files.media if file.suffix in VIDEO_SUFFIXES]
    if parsed_files and videos and not images:
        yield from pair_video_frames(videos, parsed_files, diagnostics)
        return
    if parsed_files and images and images.keys().isdisjoint(keys):  # directories with arbitrary names
        keys = [key.rpartition('/')[2] for key in keys]
        images = _index_by_key([image.replace_info(parts=()) for image in images.values()], diagnostics)
    labels_by_key: dict[str, tuple[File, Annotation | None]] = {}
    unmatched = []
    for key, (file, annotation) in zip(keys, parsed_files):
        if key in labels_by_key:
            diagnostics.add_error(file.path, 0, f'{labels_by_key[key][0].path} labels the same image; remove one')
        elif key in images:
            labels_by_key[key] = file, annotation
        else:
            unmatched.append((file, annotation))
    # The images may be in subdirectories that the labels lack, as in DOTA, or named only inside the label file.
    index = NameIndex([image for key, image in images.items() if key not in labels_by_key] if unmatched else ())
    orphans = []
    for file, annotation in unmatched:
        image = index.find_file(file.id, file.path)
        if not image and annotation and annotation.name:
            image = index.find_file(annotation.name, file.path)
        if image and image.key not in labels_by_key:
            labels_by_key[image.key] = file, annotation
        elif annotation and not files.shares_labels:
            orphans.append((file, annotation))

    unlabeled = [] if files.shares_media else [image for key, image in images.items() if key not in labels_by_key]
    # A misspelled name would turn a labeled image into background. In YOLO, background images need no label file.
    if orphans and unlabeled and format != 'yolo':
        cause = f'no label file, while there is no image for {orphans[0][0].path}; rename or remove one'
        diagnostics.add_error(unlabeled[0].path, 0, cause)
    for image in unlabeled if parsed_files else ():
        diagnostics.add_warning(image.path, 0, 'no label file, so the image is background')
    for key, image in images.items():
        label_file, annotation = labels_by_key.get(key, (None, Annotation(_NO_OBJECTS)))
        if annotation and (label_file or not files.shares_media):
            scene = scenes.get(label_file.path, '') if label_file else ''
            yield from _build_image_record(image, label_file, annotation, diagnostics, scene)
    for file, annotation in orphans:
        yield from _build_orphan_records(file.id, file, annotation, diagnostics)


def pair_by_content(files: SplitFiles, parsed_files: ParsedFiles, diagnostics: Diagnostics) -> Iterator[Record]:
    """Yield the records of a split whose label files name their images or sequences. Other media are skipped."""
    images = [file for file in files.media if file.suffix in IMAGE_SUFFIXES]
    has_stills = any(annotation and annotation.first_frame is None for _, annotation in parsed_files)
    image_index = NameIndex(images if has_stills else ())
    sequences = find_sequences(files.media)
    sequence_index = NameIndex(sequences)
    label_paths: dict[str, str] = {}  # by media path
    for file, annotation in parsed_files:
        if annotation is None:
            continue
        stated_split = parse_directories(annotation.name.split('/')[:-1]).split if files.shares_labels else ''
        if stated_split not in ('', files.split):
            continue
        is_still = annotation.first_frame is None
        media = (image_index if is_still else sequence_index).find_file(annotation.name, file.path)
        if media is None and not is_still and (file.suffix == '.xml' or file.stem.lower() == 'gt'):
            media = sequence_index.find_file(file.stem, file.path)
            media = media or _find_adjacent_sequence(file, list(sequences), parsed_files)
        if media and media.path in label_paths:
            cause = f'{media.path} is also labeled in {label_paths[media.path]}; remove one, or select with ann_file'
            diagnostics.add_error(file.path, annotation.line, cause)
        elif media:
            label_paths[media.path] = file.path
            if is_still:
                yield from _build_image_record(media, file, annotation, diagnostics)
            else:
                yield from build_sequence_records(media, sequences[media], file, annotation, diagnostics)
        elif not files.shares_labels:
            record_id = os.path.splitext(annotation.name.strip('/'))[0]
            yield from _build_orphan_records(record_id, file, annotation, diagnostics)
    if not files.shares_media and not diagnostics.errors:
        for file in images if has_stills else sequences:
            if file.path not in label_paths:
                diagnostics.add_warning(file.path, 0, 'not named in any label file, so it is skipped')


def read_unlabeled_media(files: SplitFiles, diagnostics: Diagnostics) -> Iterator[Record]:
    """Yield a record without objects for each image and each video frame."""
    yield from pair_by_file_name(files, [], NO_LABELS, diagnostics)
    for video in (file for file in files.media if file.suffix in VIDEO_SUFFIXES):
        yield from build_sequence_records(video, [], None, Annotation(_NO_OBJECTS, first_frame=0), diagnostics)


def _expand_scenes(parsed_files: ParsedFiles, media: list[File], format: str) -> tuple[ParsedFiles, dict[str, str]]:
    """Repeat each label file under the stem of each image of its scene. Also return the scenes by label path."""
    stem_suffixes = FORMATS[format].image_stem_suffixes if parsed_files else ()
    if not stem_suffixes:
        return parsed_files, {}
    image_stems = {file.stem.lower() for file in media}
    expanded_files = []
    for file, annotation in parsed_files:
        stems = [file.stem + suffix for suffix in ('', *stem_suffixes) if file.stem.lower() + suffix in image_stems]
        expanded_files += [(file._replace(stem=stem), annotation) for stem in stems or [file.stem]]
    return expanded_files, {file.path: file.stem for file, _ in parsed_files}


def _select_images(media: list[File], label_keys: set[str]) -> list[File]:
    """Return the images with the role that matches most labels, and others unless they are previews or masks."""
    images = [file for file in media if file.suffix in IMAGE_SUFFIXES]
    roles = {file.info.role for file in images}
    if len(roles) < 2:
        return images
    match_counts = Counter(file.info.role for file in images if file.key in label_keys)
    best_role = max((role for role in (*IMAGE_ROLES, *sorted(roles)) if role in roles), key=match_counts.__getitem__)
    best_images = [file for file in images if file.info.role == best_role]
    best_keys = {file.key for file in best_images}
    others = [file for file in images if file.key not in best_keys]
    labeled_directories = {file.info for file in others if file.key in label_keys}
    return best_images + [file for file in others if file.info in labeled_directories]


def _index_by_key(images: list[File], diagnostics: Diagnostics) -> dict[str, File]:
    images_by_key: dict[str, File] = {}
    for image in images:
        first = images_by_key.setdefault(image.key, image)
        if first is not image:
            cause = f'{first.path} has the same name, so their labels are ambiguous; rename one'
            diagnostics.add_error(image.path, 0, cause)
    return images_by_key


def _build_image_record(
    image: File, file: File | None, annotation: Annotation, diagnostics: Diagnostics, scene: str = ''
) -> Iterator[Record]:
    """Yield the record of an image, or nothing if the image is unreadable."""
    label_file = file.path if file else ''
    try:
        size = read_image_size(image.path)
    except InputError as error:
        diagnostics.add_exception(error)
        return
    objects = validate_objects(annotation, label_file, size, diagnostics)
    yield Record(image.id, image.path, size, objects, label_file, coco_id=annotation.coco_id, scene=scene)


def _build_orphan_records(name: str, file: File, annotation: Annotation, diagnostics: Diagnostics) -> Iterator[Record]:
    """Yield records without a path for labels that have no image."""
    diagnostics.add_warning(file.path, annotation.line, 'labels without an image are not used', name)
    if annotation.is_normalized:  # pixel coordinates need the image size
        return
    objects = validate_objects(annotation, file.path, annotation.size, diagnostics)
    if annotation.first_frame is None:
        yield Record(name, '', annotation.size, objects, file.path, coco_id=annotation.coco_id)
        return
    frames = np.unique(objects['frame']).tolist()
    for frame, frame_objects in zip(frames, split_by_frame(objects, frames)):
        yield Record(f'{name}/{frame}', '', annotation.size, frame_objects, file.path, name, frame)


def _find_adjacent_sequence(file: File, sequences: list[File], parsed_files: ParsedFiles) -> File | None:
    """Return the only sequence beside the only label file: CVAT exports frames as ``images``, and MOT as ``img1``."""
    label_directory = os.path.dirname(file.path)
    directory = os.path.dirname(label_directory) if file.info.role == 'gt' else label_directory
    candidates = [sequence for sequence in sequences if (sequence.path + os.sep).startswith(directory + os.sep)]
    num_label_files = sum(os.path.dirname(other.path) == label_directory for other, _ in parsed_files)
    return candidates[0] if len(candidates) == num_label_files == 1 else None
