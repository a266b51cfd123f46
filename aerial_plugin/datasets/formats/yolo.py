"""YOLO: one file per image, with rows ``class cx cy w h``, ``class x1 y1 … x4 y4`` or ``class`` and a polygon.

Coordinates are fractions of the image size, and stay normalized until the image is known. Saved predictions have one
more field: a confidence or a track id.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import yaml

from ...utils.errors import InputError
from ..diagnostics import Diagnostics
from ..records import XYXY_CORNERS, Annotation, ClassNames, build_objects, concat_objects
from .text import Table, count_fields, describe_row_error, parse_int, parse_numbers, parse_table, read_rows, read_text

YAML_SUFFIXES = ('.yaml', '.yml')
_SCHEMA = 'class cx cy w h" or "class x1 y1 x2 y2 x3 y3 ...'
_MIN_FIELDS = 5
# Corners may lie outside the image, but less than one image size away. This excludes a keypoint's visibility flag 2.
_MIN_COORDINATE, _MAX_COORDINATE = -1, 2
_MAX_CLASSES = 100_000


def is_yolo_row(fields: list[str]) -> bool:
    """Return whether ``fields`` are a class and at least four normalized coordinates, and at most one more number."""
    values = parse_numbers(fields)
    coordinates = values[1 : 1 + _count_coordinates(len(values))]
    return len(values) >= _MIN_FIELDS and all(_MIN_COORDINATE <= value <= _MAX_COORDINATE for value in coordinates)


def read_yolo(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the objects of one image. Class ids index ``names.declared``; if that is empty, they are the names."""
    rows, lines = read_rows(path, _SCHEMA, diagnostics)
    field_counts = count_fields(rows)
    object_arrays = []
    polygons: dict[int, np.ndarray] = {}
    for num_fields in set(field_counts.tolist()):
        indices = (field_counts == num_fields).nonzero()[0].tolist()
        group_rows, group_lines = [rows[index] for index in indices], [lines[index] for index in indices]
        table = parse_table(path, group_rows, group_lines, max(num_fields, _MIN_FIELDS), _describe_error, diagnostics)
        object_arrays.append(_parse_objects(table, polygons, names, diagnostics))
    objects = object_arrays[0] if len(object_arrays) == 1 else concat_objects(object_arrays)
    if len(object_arrays) > 1:
        objects = objects[objects['line'].argsort()]
    return [Annotation(objects, is_normalized=True, polygons=polygons)]


def _count_coordinates(num_fields: int) -> int:
    return (num_fields - 1) // 2 * 2


def _parse_objects(
    table: Table, polygons: dict[int, np.ndarray], names: ClassNames, diagnostics: Diagnostics
) -> np.ndarray:
    """Convert rows of equal length to objects, and add their points to ``polygons`` unless they are boxes."""
    num_coordinates = _count_coordinates(table.values.shape[1])
    table = table.require_integers(0, range(len(names.declared) or _MAX_CLASSES), 'class', diagnostics)
    boxes = table.values[:, 1 : 1 + num_coordinates]
    is_outside = ((boxes < _MIN_COORDINATE) | (boxes >= _MAX_COORDINATE)).any(1)
    cause = 'coordinates must be normalized to the image size, not pixels, keypoint flags or ids'
    table = table.reject_rows(is_outside, cause, diagnostics)
    if table.values.shape[1] == 7:  # Ultralytics' tracker writes such rows
        cause = 'the row may be a triangle, or a box with a confidence and track id 1; remove the confidence'
        table = table.reject_rows(table.values[:, -1] == 1, cause, diagnostics)
    table, tracks = _parse_last_field(table, diagnostics)
    class_ids, boxes = table.values[:, 0].astype(int), table.values[:, 1 : 1 + num_coordinates]
    if num_coordinates == 4:
        boxes = np.concatenate([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], 1)
    elif num_coordinates != 8:
        points = boxes.reshape(-1, num_coordinates // 2, 2)
        polygons.update(zip(table.lines.tolist(), points))
        boxes = np.concatenate([points.min(1), points.max(1)], 1)[:, XYXY_CORNERS]
    codes = np.zeros(class_ids.max(initial=0) + 1, int)
    for class_id in set(class_ids.tolist()):
        codes[class_id] = names.encode_name(names.declared[class_id] if names.declared else str(class_id))
    return build_objects(boxes, name=codes[class_ids], track=tracks, line=table.lines)


def _parse_last_field(table: Table, diagnostics: Diagnostics) -> tuple[Table, np.ndarray | int]:
    """Validate the field after the coordinates, if there is one. Return the valid rows and their track ids."""
    if table.values.shape[1] % 2:
        return table, -1
    values = table.values[:, -1]
    is_track = not (values % 1).any()
    cause = 'the last field must be a confidence from 0 to 1 or an integer track id; write a rotated box as 4 corners'
    table = table.reject_rows(values < -1 if is_track else (values < 0) | (values > 1), cause, diagnostics)
    if table.rows:
        meaning = 'a track id' if is_track else 'a confidence, which is not used'
        diagnostics.add_warning(table.path, table.lines[0], f'the last field is read as {meaning}; it is not an angle')
    return table, table.values[:, -1] if is_track else -1


def _describe_error(fields: list[str]) -> str:
    return describe_row_error(fields, _SCHEMA, len(fields) >= _MIN_FIELDS, len(fields))


def read_data_yaml(path: str) -> dict[str, Any]:
    """Read a ``data.yaml`` with lowercase keys. Scalars stay strings, since a class may be named ``no`` or ``007``."""
    try:
        config = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        line = getattr(getattr(error, 'problem_mark', None), 'line', 0) + 1
        raise InputError(f'{path}, line {line}: invalid YAML: {getattr(error, "problem", error)}') from None
    items = config.items() if isinstance(config, dict) else ()
    return {key.lower(): value for key, value in items if value not in ('', '~', 'null')}


def read_names(path: str) -> list[str]:
    """Read class names.

    Args:
        path: A ``data.yaml``, or a text file with one name per line.

    Returns:
        The names by class id. In a ``data.yaml``, a class without a name is named after its id.

    Raises:
        InputError: If the ids are ambiguous, as with a blank line between names, or the labels have keypoints.
    """
    if not path.lower().endswith(YAML_SUFFIXES):
        lines = [line.strip() for line in read_text(path).rstrip().split('\n')]
        if '' in lines[:-1]:
            raise InputError(
                f'{path}, line {lines.index("") + 1}: a blank line makes the following class ids ambiguous; '
                'delete it or name the class'
            )
        return list(filter(None, lines))
    config = read_data_yaml(path)
    names = config.get('names', [])
    if 'kpt_shape' in config:
        raise InputError(f'{path}: kpt_shape declares keypoint labels, which are not supported; export boxes')
    if isinstance(names, dict):
        if not all(key.isdecimal() and int(key) < _MAX_CLASSES for key in names):
            raise InputError(f'{path}: names must be a list, or map class ids to names, got the keys {list(names)[:8]}')
        names_by_id = {int(key): name for key, name in names.items()}
        names = [names_by_id.get(class_id, '') for class_id in range(max(names_by_id, default=-1) + 1)]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: names must be a list of strings, such as ['car'], got {str(names)[:60]}")
    if names and parse_int(config.get('nc'), len(names)) not in (len(names), len(config['names'])):
        raise InputError(f'{path}: nc must equal the number of names, {len(names)}, got {config["nc"]}')
    return [name.strip() or str(class_id) for class_id, name in enumerate(names)]
