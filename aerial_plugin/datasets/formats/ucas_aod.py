"""UCAS-AOD: one file per image, with a row of 13 numbers per object.

The download has no class field: the directory, ``CAR`` or ``PLANE``, is the class. The common train, val and test
split of the dataset prepends the class name to each row.
"""

from __future__ import annotations

from pathlib import Path

from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames, build_objects
from .text import NUMBER_PATTERN, count_fields, describe_row_error, parse_numbers, parse_table, read_rows

_SCHEMA = '[class] x1 y1 x2 y2 x3 y3 x4 y4 angle left top width height'
_NUM_COLUMNS = 13
_DIRECTORY_CLASSES = ('car', 'plane')
_DEFAULT_CLASS = 'object'


def is_ucas_aod_row(fields: list[str]) -> bool:
    """Return whether ``fields`` have the schema, with a horizontal box that overlaps the corners' bounds."""
    values = parse_numbers(fields[_has_class(fields) :])
    if len(values) != _NUM_COLUMNS:
        return False
    return all(
        values[9 + axis] <= max(values[axis:8:2]) and values[9 + axis] + values[11 + axis] >= min(values[axis:8:2])
        for axis in (0, 1)
    )


def read_ucas_aod(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the objects of one image. The corners define the box; the other numbers are redundant."""
    rows, lines = read_rows(path, _SCHEMA, diagnostics)
    row_classes = {}
    for index, row in enumerate(rows):
        if _has_class(row.split()):
            row_classes[lines[index]], rows[index] = row.split(None, 1)
    table = parse_table(path, rows, lines, _NUM_COLUMNS, _describe_error, diagnostics)
    table = table.reject_rows(count_fields(table.rows) > _NUM_COLUMNS, _describe_error, diagnostics)
    directories = (name.lower() for name in Path(path).parts[-2:-5:-1])
    file_class = next((name for name in directories if name in _DIRECTORY_CLASSES), _DEFAULT_CLASS)
    if file_class == _DEFAULT_CLASS and len(row_classes) < len(rows):
        diagnostics.add_warning(path, 0, f'not in a CAR or PLANE directory, so the class is {_DEFAULT_CLASS!r}')
    codes = names.encode_names([row_classes.get(line, file_class) for line in table.lines.tolist()])
    return [Annotation(build_objects(table.values[:, :8], name=codes, line=table.lines))]


def _has_class(fields: list[str]) -> bool:
    return len(fields) == _NUM_COLUMNS + 1 and not NUMBER_PATTERN.match(fields[0])


def _describe_error(fields: list[str]) -> str:
    return describe_row_error(fields, _SCHEMA, len(fields) == _NUM_COLUMNS, _NUM_COLUMNS)
