"""VisDrone: DET has one file per image, and VID and MOT have one file per sequence."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..diagnostics import Diagnostics
from ..records import REGION_NAME, Annotation, ClassNames, build_objects, xywh_to_xyxy
from .text import FRAME_NUMBERS, Table, parse_numbers, read_table

CLASSES = (
    'pedestrian',
    'people',
    'bicycle',
    'car',
    'van',
    'truck',
    'tricycle',
    'awning-tricycle',
    'bus',
    'motor',
)
CATEGORIES = (REGION_NAME, *CLASSES, 'others')
_DET_SCHEMA = 'left,top,width,height,score,category,truncation,occlusion'
_VID_SCHEMA = f'frame,id,{_DET_SCHEMA}'


def is_visdrone_det_row(fields: list[str]) -> bool:
    """Return whether ``fields`` are 8 numbers with a valid score and category."""
    values = parse_numbers(fields)
    return len(values) == 8 and 0 <= values[4] <= 1 and values[5] in range(len(CATEGORIES))


def is_visdrone_vid_row(fields: list[str]) -> bool:
    """Return whether ``fields`` are a frame number, an id and a DET row."""
    return bool(parse_numbers(fields[:2])) and is_visdrone_det_row(fields[2:])


def read_visdrone_det(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the objects of one image."""
    return [Annotation(_parse_objects(read_table(path, _DET_SCHEMA, diagnostics), 0, names, diagnostics))]


def read_visdrone_vid(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the objects of one sequence."""
    table = read_table(path, _VID_SCHEMA, diagnostics).require_integers(0, FRAME_NUMBERS, 'frame', diagnostics)
    return [Annotation(_parse_objects(table, 2, names, diagnostics), Path(path).stem, first_frame=1)]


def _parse_objects(table: Table, left_column: int, names: ClassNames, diagnostics: Diagnostics) -> np.ndarray:
    names.declare_classes(CLASSES)
    table = table.require_integers(left_column + 5, range(len(CATEGORIES)), 'category', diagnostics)
    score, category, truncation, occlusion = table.values[:, left_column + 4 :].T
    sequence_columns = dict(frame=table.values[:, 0] - 1, track=table.values[:, 1]) if left_column else {}
    return build_objects(
        xywh_to_xyxy(table.values[:, left_column : left_column + 4]),
        name=names.encode_names(CATEGORIES)[category.astype(int)],
        crowd=(score == 0) | (category > len(CLASSES)),
        truncation=truncation,
        occlusion=occlusion,
        line=table.lines,
        **sequence_columns,
    )
