"""VEDAI: one file per image, with a row of 14 numbers per object."""

from __future__ import annotations

import numpy as np

from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames, build_objects
from .text import parse_numbers, read_table

CLASSES = {
    1: 'car',
    2: 'truck',
    4: 'tractor',
    5: 'camper',
    7: 'motorcycle',
    8: 'bus',
    9: 'van',
    10: 'other',
    11: 'pickup',
    23: 'boat',
    31: 'plane',
    201: 'other',  # undocumented, but the dataset's public converters handle it
}
_SCHEMA = 'cx,cy,angle,class,contained,occluded,x1,x2,x3,x4,y1,y2,y3,y4'


def is_vedai_row(fields: list[str]) -> bool:
    """Return whether ``fields`` are 14 numbers with a class id in the fourth."""
    values = parse_numbers(fields)
    return len(values) == 14 and values[3] in CLASSES


def read_vedai(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the objects of one image. The corners define the box; the center and the angle are redundant."""
    names.declare_classes(CLASSES.values())
    table = read_table(path, _SCHEMA, diagnostics)
    table = table.reject_rows(
        ~np.isin(table.values[:, 3], list(CLASSES)), f'class must be in {list(CLASSES)}', diagnostics
    )
    objects = build_objects(
        table.values[:, 6:].reshape(-1, 2, 4).swapaxes(1, 2).reshape(-1, 8),
        name=names.encode_names([CLASSES[int(class_id)] for class_id in table.values[:, 3]]),
        truncation=table.values[:, 4] == 0,
        occlusion=table.values[:, 5],
        line=table.lines,
    )
    return [Annotation(objects)]
