"""DOTA: one file per image, with a row ``x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]`` per object."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames, build_objects
from .text import MAX_VALUE, NUMBER_PATTERN, describe_row_error, parse_numbers, parse_table, read_rows
from .yolo import is_yolo_row

_SCHEMA = 'x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]'


def is_dota_row(fields: list[str]) -> bool:
    """Return whether ``fields`` are 8 numbers, a class and an optional difficult flag."""
    if len(fields) < 9 or not parse_numbers(fields[:8]):
        return False
    name, difficult, error = _parse_tail(' '.join(fields[8:]))
    # Many other formats have ten numbers, so a numeric class must be an index.
    return not error and (not NUMBER_PATTERN.match(name) or (name.isdecimal() and 0 <= difficult <= 2))


def read_dota(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the objects of one image."""
    table = parse_table(path, *read_rows(path, _SCHEMA, diagnostics), 8, _describe_error, diagnostics)
    # The text after the corners repeats, so each distinct tail is parsed once.
    unique_tails: dict[str, int] = {}
    tail_indices = np.array(
        [unique_tails.setdefault(''.join(row.split(None, 8)[8:]), len(unique_tails)) for row in table.rows], int
    )
    tails = [_parse_tail(tail) for tail in unique_tails]
    if any(error for _, _, error in tails):
        is_invalid = np.array([bool(error) for _, _, error in tails])[tail_indices]
        table, tail_indices = table.reject_rows(is_invalid, _describe_error, diagnostics), tail_indices[~is_invalid]
    tail_values = np.array([(names.encode_name(name) if name else 0, difficult) for name, difficult, _ in tails])
    codes, difficult = tail_values.reshape(-1, 2)[tail_indices].T
    return [Annotation(build_objects(table.values, name=codes, difficult=difficult, line=table.lines))]


@lru_cache(maxsize=1024)
def _parse_tail(text: str) -> tuple[str, int, str]:
    """Parse the text after the corners into the class, the difficult flag and an error message or ``''``."""
    words, difficult = text.split(), 0.0
    if len(words) > 1 and NUMBER_PATTERN.match(words[-1]):
        words, difficult = words[:-1], parse_numbers(words[-1:])[0]
    elif not words or NUMBER_PATTERN.match(words[-1]):
        return '', 0, 'no class name (a numeric class must be followed by the difficult flag)'
    if difficult % 1 != 0 or abs(difficult) >= MAX_VALUE:
        return '', 0, 'the difficult flag must be an integer'
    if len(words) > 1 and any(map(NUMBER_PATTERN.match, words)):
        return '', 0, f'expected "{_SCHEMA}", got more numbers (decimals need a point, not a comma)'
    return ' '.join(words), int(difficult), ''


def _describe_error(fields: list[str]) -> str:
    if is_yolo_row(fields):
        format = 'YOLO' if len(fields) < 7 else 'YOLO-OBB'
        return f'this looks like a {format} row (class first, normalized coordinates); set format to "yolo"'
    tail_error = _parse_tail(' '.join(fields[8:]))[2] if len(fields) > 8 else ''
    return tail_error or describe_row_error(fields, _SCHEMA, len(fields) > 8, 8)
