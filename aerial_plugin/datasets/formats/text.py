"""Text files and tables of numbers, as editors and spreadsheets save them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...utils.errors import InputError
from ..diagnostics import Diagnostics

# All 800,000 rows of UAVDT take 25 MB, and COCO's training file takes 450 MB.
MAX_TEXT_BYTES = 256 << 20
MAX_JSON_BYTES = 2 << 30
NUMBER_PATTERN = re.compile(r'[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?$', re.ASCII)
# A larger number is no coordinate, frame or id, and would overflow an int32 column.
MAX_VALUE = 2_000_000_000
FRAME_NUMBERS = range(1, MAX_VALUE)
_HEADER_PREFIXES = ('imagesource', 'gsd', 'acquisition', 'x1', 'class', 'frame', 'left', 'bbox_left', 'sep=')
_SEPARATORS_TO_SPACES = str.maketrans(';"|\t\xa0', '     ')
_SEPARATING_COMMA = re.compile(r',(?:(?<!\d,)|(?!\d)|\d+[,.])|\.\d+,')
# Three digits are excluded: "1,054" may also have a thousands separator.
_DECIMAL_COMMA = re.compile(r'\b0,\d|,(\d{1,2}|\d{4,}|\d+[eE][-+]?\d+)\b')
_THOUSANDS_POINT = re.compile(r'(?<![\d.])[1-9]\d{0,2}\.\d{3}(?![\d.])')


def check_file_size(path: str, max_bytes: int) -> None:
    """Raise ``InputError`` if a label file is larger than ``max_bytes``."""
    if (size := os.path.getsize(path)) > max_bytes:
        raise InputError(f'{path}: a label file of this type must be at most {max_bytes >> 20} MB, got {size:,} bytes')


def read_text(path: str, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read UTF-8 text with universal newlines. Raise ``InputError`` for another encoding or an oversized file."""
    check_file_size(path, max_bytes)
    try:
        with open(path, encoding='utf-8-sig') as file:
            return file.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b'\n', 0, error.start) + 1
        raise InputError(f'{path}, line {line}: not UTF-8 text; save the file as UTF-8') from None


def read_json(path: str) -> Any:
    """Parse a JSON file. Raise ``InputError`` with the line of a syntax error."""
    try:
        return json.loads(read_text(path, MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f'{path}, line {error.lineno}: invalid JSON: {error.msg}') from None
    except RecursionError:
        raise InputError(f'{path}: invalid JSON: nested too deeply') from None


def parse_number(value: Any, field_name: str) -> float:
    """Convert an XML or JSON field to a finite number, or raise a ``ValueError`` that names ``field_name``."""
    try:
        number = float(value.replace(',', '.') if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        number = float('nan')
    if not abs(number) < MAX_VALUE:
        reason = 'is missing' if value is None else f'must be a number, got {str(value)[:30]!r}'
        raise ValueError(f'{field_name} {reason}')
    return number


def parse_int(value: Any, default: int = 0) -> int:
    """Convert a non-negative integer or a true flag. Anything else, such as ``Unspecified``, gives ``default``."""
    word = str(value).strip().lower().removesuffix('.0')
    if word.isdecimal() and len(word) < 10:
        return int(word)
    return 1 if word in ('true', 'yes') else default


def parse_numbers(fields: Sequence[str]) -> list[float]:
    """Return the values of ``fields``, or an empty list unless all are numbers."""
    return [float(field.replace(',', '.')) for field in fields] if all(map(NUMBER_PATTERN.match, fields)) else []


def split_rows(text: str) -> tuple[list[str], list[int], int]:
    """Split text into data rows, skipping blank rows, ``# `` comments, header lines and a title above the data.

    Returns:
        The rows with space-separated fields, their 1-based line numbers, and the line number of the title or 0.
    """
    texts = text.translate(_SEPARATORS_TO_SPACES).split('\n')
    lines = [line for line, row in enumerate(texts, 1) if row[:1].isdigit() or not _is_comment_or_header(row)]
    num_titles = next((index for index, line in enumerate(lines) if not _is_title(texts[line - 1])), len(lines))
    title_line, lines = lines[0] if num_titles else 0, lines[num_titles:]
    rows = [texts[line - 1] for line in lines]
    if ',' in text and rows:
        joined_rows = '\n'.join(rows)
        if _SEPARATING_COMMA.search(joined_rows):
            rows = joined_rows.replace(',', ' ').split('\n')
        elif _DECIMAL_COMMA.search(joined_rows):
            rows = joined_rows.replace(',', '.').split('\n')
    return rows, lines, title_line


def _is_comment_or_header(row: str) -> bool:
    fields = row.replace(',', ' ').split()
    return not fields or fields[0] == '#' or (fields[0].lower().startswith(_HEADER_PREFIXES) and _is_title(row))


def _is_title(row: str) -> bool:
    is_number = [bool(NUMBER_PATTERN.match(field)) for field in row.replace(',', ' ').split()]
    return not is_number[0] and sum(is_number) < 4


class Table(NamedTuple):
    """Rows that start with the same number of numeric fields."""

    path: str
    values: np.ndarray  # (N, num_columns)
    rows: list[str]
    lines: np.ndarray  # (N,)

    def reject_rows(self, is_invalid: Any, cause: str | Callable[[list[str]], str], diagnostics: Diagnostics) -> Table:
        """Remove the rows in a ``(N,)`` mask and add an error for each. A callable ``cause`` takes the row's fields."""
        if not is_invalid.any():
            return self
        for index in is_invalid.nonzero()[0]:
            fields = self.rows[index].split()
            message = cause if isinstance(cause, str) else cause(fields)
            diagnostics.add_error(self.path, self.lines[index], message, repr(' '.join(fields)[:120]))
        rows = [row for row, is_rejected in zip(self.rows, is_invalid) if not is_rejected]
        return Table(self.path, self.values[~is_invalid], rows, self.lines[~is_invalid])

    def require_integers(self, column: int, allowed: range, field_name: str, diagnostics: Diagnostics) -> Table:
        """Reject the rows whose value in ``column`` is not in ``allowed``."""
        values = self.values[:, column]
        is_invalid = (values < allowed.start) | (values >= allowed.stop) | (values != np.floor(values))
        bounds = f'from {allowed.start} to {allowed.stop - 1}' if allowed.stop < MAX_VALUE else f'>= {allowed.start}'
        return self.reject_rows(is_invalid, f'{field_name} must be an integer {bounds}', diagnostics)


def read_rows(path: str, schema: str, diagnostics: Diagnostics) -> tuple[list[str], list[int]]:
    """Return the data rows of a file and their line numbers. Text without any row is an error that cites ``schema``."""
    text = read_text(path)
    rows, lines, title_line = split_rows(text)
    # Locales that separate fields with semicolons write one thousand as 1.000.
    if ';' in text and not any('.' in _THOUSANDS_POINT.sub('', row) for row in rows):
        for line, row in zip(lines, rows):
            if '.' in row:
                cause = 'a point may be a decimal or a thousands separator; remove thousands separators'
                diagnostics.add_error(path, line, cause, row)
    if title_line and not rows:
        diagnostics.add_error(path, title_line, f'text but no "{schema}" row; empty the file if it has no objects')
    return rows, lines


def parse_table(
    path: str,
    rows: list[str],
    lines: Sequence[int],
    num_columns: int,
    describe_error: Callable[[list[str]], str],
    diagnostics: Diagnostics,
) -> Table:
    """Parse the first ``num_columns`` numbers of each row. ``describe_error`` takes the fields of an invalid row."""
    try:
        values = np.loadtxt(rows, usecols=range(num_columns), comments=None, ndmin=2) if rows else np.zeros(0)
    except ValueError:  # loadtxt reports only the first invalid row
        values = np.array([_parse_leading_numbers(row, num_columns) for row in rows])
    table = Table(path, values.reshape(-1, num_columns), rows, np.array(lines, int))
    is_valid = np.abs(table.values) < MAX_VALUE
    return table if is_valid.all() else table.reject_rows(~is_valid.all(1), describe_error, diagnostics)


def read_table(path: str, schema: str, diagnostics: Diagnostics, num_optional: int = 0) -> Table:
    """Read one number per comma-separated name in ``schema``. The last ``num_optional`` fields are not parsed."""
    max_fields = schema.count(',') + 1
    min_fields = max_fields - num_optional

    def describe_error(fields: list[str]) -> str:
        return describe_row_error(fields, schema, min_fields <= len(fields) <= max_fields, min_fields)

    table = parse_table(path, *read_rows(path, schema, diagnostics), min_fields, describe_error, diagnostics)
    return table.reject_rows(count_fields(table.rows) > max_fields, describe_error, diagnostics)


def count_fields(rows: list[str]) -> np.ndarray:
    """Return the ``(N,)`` number of fields in each row."""
    return np.fromiter(map(len, map(str.split, rows)), int, len(rows))


def describe_row_error(fields: list[str], schema: str, has_valid_length: bool, num_numeric: int) -> str:
    """Return why a row that must start with ``num_numeric`` numbers does not match ``schema``."""
    if not has_valid_length:
        return f'expected "{schema}", got {len(fields)} fields'
    invalid_fields = (
        field for field in fields[:num_numeric] if not abs(_parse_leading_numbers(field, 1)[0]) < MAX_VALUE
    )
    field = next(invalid_fields, '')
    hint = ' (use a decimal point and no thousands separator)' if ',' in field else ''
    return f'expected "{schema}", but {field[:30]!r} is not a valid number{hint}'


def _parse_leading_numbers(row: str, num_columns: int) -> list[float]:
    try:
        values = [float(field) for field in row.split()[:num_columns]]
    except ValueError:
        values = []
    return values if len(values) == num_columns else [np.nan] * num_columns
