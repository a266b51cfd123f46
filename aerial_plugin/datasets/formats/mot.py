"""MOTChallenge: ``<sequence>/gt/gt.txt``, with one row per object and frame."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...utils.errors import InputError
from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames, build_objects, xywh_to_xyxy
from .text import MAX_VALUE, count_fields, parse_numbers, read_table
from .yolo import read_names

FILE_NAME = 'gt.txt'
CLASSES = (
    'pedestrian',
    'person on vehicle',
    'car',
    'bicycle',
    'motorbike',
    'non-motorized vehicle',
    'static person',
    'distractor',
    'occluder',
    'occluder on the ground',
    'occluder full',
    'reflection',
    'crowd',
)
_SCHEMA = 'frame,id,left,top,width,height,flag,class,visibility[,z]'


def is_mot_row(fields: list[str]) -> bool:
    """Return whether ``fields`` are 9 or 10 numbers that start with a frame number and an id."""
    values = parse_numbers(fields)
    return len(values) in (9, 10) and values[0] % 1 == values[1] % 1 == 0


def read_mot(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read one sequence. Rows with flag 0 are ignored objects, and ``occlusion`` is the hidden percentage."""
    file = Path(path)
    # CVAT adds the class names, and writes its 0-based pixels unchanged where the benchmark counts from 1.
    names_file = file.with_name('labels.txt')
    classes, pixel_origin = (read_names(str(names_file)), 0) if names_file.is_file() else (list(CLASSES), 1)
    if not pixel_origin:
        names.declare_classes(classes)
    directory = file.parent.parent if file.parent.name.lower() == 'gt' else file.parent
    # If an image's name is a number, CVAT writes that as the frame and as the exported name, even if it is 0.
    first_frame = 0 if not pixel_origin and any(directory.glob('img1/000000.*')) else 1
    table = read_table(path, _SCHEMA, diagnostics, num_optional=1)
    table = table.require_integers(0, range(first_frame, MAX_VALUE), 'frame', diagnostics)
    # MOT15 has one class, and its rows end in the world position x, y, z or in -1, -1, -1.
    if (count_fields(table.rows) == 10).all() and (table.values[:, 7] % 1).any():
        table.values[:, 7:] = -1
    if (table.values[:, 7] == -1).all():
        table.values[:, 7] = 1
    elif pixel_origin and (table.values[:, 7] > 1).any() and all(map(_has_visdrone_flags, table.rows)):
        raise InputError(
            f'{path}, line {table.lines[0]}: the rows end in a class and two flags as in VisDrone, whose class ids '
            'differ; set format to "visdrone-vid", or remove the last field'
        )
    table = table.require_integers(7, range(1, len(classes) + 1), 'class', diagnostics)
    frame, track, *_, flag, class_id, visibility = table.values.T
    objects = build_objects(
        xywh_to_xyxy(table.values[:, 2:6]) - pixel_origin,
        name=names.encode_names(classes)[class_id.astype(int) - 1],
        frame=frame - first_frame,
        track=track,
        crowd=flag == 0,
        occlusion=np.where(visibility < 0, 0, 100 * (1 - visibility.clip(0, 1))).round(),
        line=table.lines,
    )
    name = directory.name if file.name.lower() == FILE_NAME else file.stem
    return [Annotation(objects, name, first_frame=1)]


def _has_visdrone_flags(row: str) -> bool:
    """Return whether ``row`` has a truncation and an occlusion level in place of the visibility."""
    flags = parse_numbers(row.split()[8:])
    return len(flags) == 2 and set(flags) <= {0, 1, 2}
