"""UAVDT: ``<sequence>_gt_whole.txt``, with the ignored regions in ``<sequence>_gt_ignore.txt`` beside it."""

from __future__ import annotations

import os

from ..diagnostics import Diagnostics
from ..records import REGION_NAME, Annotation, ClassNames, build_objects, concat_objects, xywh_to_xyxy
from .text import FRAME_NUMBERS, read_table

CLASSES = ('car', 'truck', 'bus')
LABELS_SUFFIX, _REGIONS_SUFFIX = '_gt_whole.txt', '_gt_ignore.txt'
TEST_SEQUENCES = frozenset(
    f'm{number:04}'
    for number in (203, 205, 208, 209, 403, 601, 602, 606, 701, 801, 802)
    + (1001, 1004, 1007, 1009, 1101, 1301, 1302, 1303, 1401)
)
_SCHEMA = 'frame,id,left,top,width,height,out-of-view,occlusion,category'


def get_sequence_name(path: str) -> str:
    """Return the ``<sequence>`` in the name of a label file."""
    return os.path.basename(path)[: -len(LABELS_SUFFIX)]


def read_uavdt(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the objects and the ignored regions of one sequence."""
    names.declare_classes(CLASSES)
    table = read_table(path, _SCHEMA, diagnostics).require_integers(0, FRAME_NUMBERS, 'frame', diagnostics)
    table = table.require_integers(8, range(1, len(CLASSES) + 1), 'category', diagnostics)
    frame, track, *_, out_of_view, occlusion, category = table.values.T
    objects = build_objects(
        xywh_to_xyxy(table.values[:, 2:6]),
        name=names.encode_names(CLASSES)[category.astype(int) - 1],
        frame=frame - 1,
        track=track,
        truncation=out_of_view,
        occlusion=occlusion,
        line=table.lines,
    )
    directory, sequence = os.path.dirname(path), get_sequence_name(path)
    region_files = [name for name in os.listdir(directory or '.') if name.lower() == sequence.lower() + _REGIONS_SUFFIX]
    if region_files:
        table = read_table(os.path.join(directory, region_files[0]), _SCHEMA, diagnostics, num_optional=3)
        table = table.require_integers(0, FRAME_NUMBERS, 'frame', diagnostics)
        table = table.reject_rows((table.values[:, 4:6] < 0).any(1), 'the width or height is negative', diagnostics)
        boxes, frame = xywh_to_xyxy(table.values[:, 2:6]), table.values[:, 0] - 1
        objects = concat_objects([objects, build_objects(boxes, name=names.encode_name(REGION_NAME), frame=frame)])
    else:
        diagnostics.add_warning(path, 0, f'no {_REGIONS_SUFFIX} file in its directory, so no region is ignored')
    return [Annotation(objects, sequence, first_frame=1)]
