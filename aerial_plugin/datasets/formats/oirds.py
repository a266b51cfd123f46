"""OIRDS: one spreadsheet per image directory, with a row and a polygon per vehicle."""

from __future__ import annotations

import re

from ...utils.dependencies import import_extra
from ...utils.errors import InputError
from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames
from .shapes import fit_quad, stack_objects
from .text import MAX_TEXT_BYTES, check_file_size, parse_number

CLASSES = ('car', 'truck', 'pick-up', 'van', 'unknown')
_COLUMNS = ('Image Name', 'Intersection Polygon', 'Mode of Target Type')


def read_oirds(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read one annotation for each image that the spreadsheet names."""
    names.declare_classes(CLASSES)
    rows_by_image: dict[str, list[dict]] = {}
    for line, (image_name, polygon, target_type) in _read_columns(path):
        try:
            if not image_name:
                raise ValueError(f'{_COLUMNS[0]} is empty')
            rows = rows_by_image.setdefault(image_name, [])
            if polygon.strip('[] ') or target_type:  # otherwise the image has no vehicle
                name = target_type.lower().rpartition('/')[2].strip() or 'unknown'
                rows.append(dict(quad=_parse_polygon(polygon), name=names.encode_name(name), line=line))
        except ValueError as error:
            diagnostics.add_error(path, line, str(error))
    return [Annotation(stack_objects(rows), image_name) for image_name, rows in rows_by_image.items()]


def _read_columns(path: str) -> list[tuple[int, list[str]]]:
    """Return the row number and the ``_COLUMNS`` cells of each row, from the first sheet with that header."""
    calamine = import_extra('python_calamine', 'python-calamine', path)
    check_file_size(path, MAX_TEXT_BYTES)
    try:
        workbook = calamine.CalamineWorkbook.from_path(path)
        sheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in workbook.sheet_names
        ]
    except calamine.CalamineError as error:
        raise InputError(f'{path}: not a spreadsheet, or corrupt ({error})') from None
    for sheet in sheets:
        for header_line, row in enumerate(sheet, 1):
            header = [' '.join(str(cell).lower().split()) for cell in row]
            if all(column.lower() in header for column in _COLUMNS):
                indices = [header.index(column.lower()) for column in _COLUMNS]
                rows = ([str(row[index]).strip() for index in indices] for row in sheet[header_line:])
                return [(line, cells) for line, cells in enumerate(rows, header_line + 1) if any(cells)]
    raise InputError(f'{path}: unknown label format: no row has the OIRDS column names {", ".join(_COLUMNS)}')


def _parse_polygon(polygon: str) -> list[float]:
    points = [re.split(r'[\s,]+', point.strip()) for point in polygon.strip('[]; ').split(';')]
    if len(points) < 3 or any(len(point) != 2 for point in points):
        raise ValueError(f'{_COLUMNS[1]} must be [x y;x y;x y;...], got {polygon[:60]!r}')
    return fit_quad([parse_number(value, _COLUMNS[1]) for point in points for value in point])
