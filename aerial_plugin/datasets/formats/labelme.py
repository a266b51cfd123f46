"""labelme and X-AnyLabeling: one JSON file per image, with a list of ``shapes``."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...utils.errors import InputError
from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames
from .shapes import fit_quad, stack_objects, xyxy_to_quad
from .text import parse_int, parse_number, read_json

# The valid numbers of points by shape type. The points of a mask are its bounding box.
_POINT_COUNTS = {
    'rectangle': (2, 4),
    'mask': (2,),
    'circle': (2,),
    'rotation': (4,),
    'oriented_rectangle': (4,),
    'quadrilateral': (4,),
    'polygon': range(3, 1 << 30),
}
_HORIZONTAL_TYPES = ('rectangle', 'mask', 'circle')
_AXIS_TOLERANCE = 0.5  # pixels
_TYPES_WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')


def read_labelme(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the objects of one image. Polygons with the same label and ``group_id`` are one object."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get('shapes'), list):
        raise InputError(f'{path}: not labelme JSON, which needs a list of shapes')
    rows: list[dict[str, Any]] = []
    polygon_groups: dict[tuple[str, int], tuple[int, list[float]]] = {}
    for index, shape in enumerate(content['shapes']):
        try:
            if not isinstance(shape, dict):
                raise ValueError(f'a shape must be a JSON object, got {str(shape)[:60]}')
            shape_type = str(shape.get('shape_type') or 'polygon').strip().lower()
            if shape_type in _TYPES_WITHOUT_AREA:
                cause = 'a shape of an unsupported type is skipped'
                diagnostics.add_warning(path, 0, cause, f'shapes[{index}] is a {shape_type}')
                continue
            name, values = _parse_shape(shape, shape_type)
        except ValueError as error:
            diagnostics.add_error(path, 0, f'shapes[{index}]', str(error))
            continue
        if shape_type == 'rectangle' and len(values) == 8 and _is_rotated(values):
            shape_type = 'rotation'
        group_id = parse_int(shape.get('group_id'), -1)
        if shape_type == 'polygon' and group_id >= 0:
            row_index, group_values = polygon_groups.setdefault((name, group_id), (len(rows), []))
            group_values += values
            if row_index < len(rows):
                rows[row_index]['quad'] = fit_quad(group_values)
                continue
        quad = _convert_to_quad(shape_type, values)
        flags = shape['flags'] if isinstance(shape.get('flags'), dict) else {}
        difficult = parse_int(shape.get('difficult') or flags.get('difficult'))
        is_horizontal = shape_type in _HORIZONTAL_TYPES
        rows.append(
            dict(quad=quad, name=names.encode_name(name), horizontal=is_horizontal, difficult=difficult, track=group_id)
        )
    size = parse_int(content.get('imageWidth')), parse_int(content.get('imageHeight'))
    return [Annotation(stack_objects(rows), str(content.get('imagePath') or ''), size)]


def _parse_shape(shape: dict, shape_type: str) -> tuple[str, list[float]]:
    """Return the label and the flat coordinates of a shape."""
    label, points = shape.get('label'), shape.get('points')
    name = '' if label is None else str(label).strip()
    if not name:
        raise ValueError('the shape has no label')
    if shape_type not in _POINT_COUNTS:
        raise ValueError(f'shape_type must be one of {", ".join(_POINT_COUNTS)}, got {shape_type!r}')
    if not isinstance(points, list) or not all(isinstance(point, list) and len(point) == 2 for point in points):
        raise ValueError(f'points must be [[x, y], ...], got {str(points)[:60]}')
    if len(points) not in _POINT_COUNTS[shape_type]:
        raise ValueError(f'a {shape_type} cannot have {len(points)} points')
    return name, [parse_number(value, 'points') for point in points for value in point]


def _is_rotated(quad: list[float]) -> bool:
    """Return whether the corners, in any order, have more than two distinct values on an axis."""
    corners = np.sort(np.reshape(quad, (4, 2)), axis=0)
    return bool((corners[1::2] - corners[::2] > _AXIS_TOLERANCE).any())


def _convert_to_quad(shape_type: str, values: list[float]) -> list[float]:
    if shape_type == 'circle':  # the center and a point on the circle
        (x, y), radius = values[:2], math.dist(values[:2], values[2:])
        return xyxy_to_quad(x - radius, y - radius, x + radius, y + radius)
    if shape_type in _HORIZONTAL_TYPES:
        points = np.reshape(values, (-1, 2))
        return xyxy_to_quad(*points.min(0), *points.max(0))
    return fit_quad(values) if shape_type == 'polygon' else values
