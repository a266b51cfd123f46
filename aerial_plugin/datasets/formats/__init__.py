"""The label formats, their readers, and format recognition.

A reader takes a file path and the dataset's :class:`ClassNames` and :class:`Diagnostics`, and returns an
:class:`Annotation` for each image or sequence in the file. It adds each invalid row to the diagnostics, and raises
``InputError`` only if the whole file is unreadable.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ...utils.errors import InputError
from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames
from . import coco, cvat, dota, labelme, mot, oirds, uavdt, ucas_aod, vedai, visdrone, voc, yolo
from .text import parse_numbers, read_json, split_rows
from .xml_utils import get_line, read_xml


class Format(NamedTuple):
    """A label format."""

    read: Callable[[str, ClassNames, Diagnostics], list[Annotation]]
    suffixes: tuple[str, ...]  # of its file names, in lowercase
    is_per_image: bool  # each file is named after its image; otherwise its content names the images or sequences
    image_stem_suffixes: tuple[str, ...] = ()  # appended to a label file's stem, they name the images of one scene


FORMATS = {
    'dota': Format(dota.read_dota, ('.txt',), True),
    'yolo': Format(yolo.read_yolo, ('.txt',), True),
    'voc': Format(voc.read_voc, ('.xml',), True),
    'labelme': Format(labelme.read_labelme, ('.json',), True),
    'visdrone-det': Format(visdrone.read_visdrone_det, ('.txt',), True),
    'visdrone-vid': Format(visdrone.read_visdrone_vid, ('.txt',), False),
    'vedai': Format(vedai.read_vedai, ('.txt',), True, ('_co', '_ir')),
    'ucas-aod': Format(ucas_aod.read_ucas_aod, ('.txt',), True),
    'uavdt': Format(uavdt.read_uavdt, (uavdt.LABELS_SUFFIX,), False),
    'mot': Format(mot.read_mot, ('.txt',), False),
    'coco': Format(coco.read_coco, ('.json',), False),
    'cvat': Format(cvat.read_cvat, ('.xml',), False),
    'oirds': Format(oirds.read_oirds, ('.xls', '.xlsx', '.ods'), False),
}
ALIASES = {
    **dict.fromkeys(('rolabelimg', 'dior', 'dior-r', 'hrsc', 'hrsc2016', 'fair1m', 'dronevehicle'), 'voc'),
    'yolo-obb': 'yolo',
    'x-anylabeling': 'labelme',
    'motchallenge': 'mot',
    'visdrone': 'visdrone-det',
    'visdrone-mot': 'visdrone-vid',
}
UNKNOWN_FORMAT = 'unknown'
# No reader takes CSV, but such labels must be reported, not overlooked.
LABEL_SUFFIXES = frozenset({'.txt', '.xml', '.json', '.csv', *FORMATS['oirds'].suffixes})
_ROW_PREDICATES = {
    'yolo': yolo.is_yolo_row,
    'visdrone-det': visdrone.is_visdrone_det_row,
    'visdrone-vid': visdrone.is_visdrone_vid_row,
    'vedai': vedai.is_vedai_row,
    'ucas-aod': ucas_aod.is_ucas_aod_row,
    'dota': dota.is_dota_row,
}
_CONTENT_PATTERNS = {
    '.json': {
        'labelme': r'(?s)\A\s*\{.*"(shape_type|imagePath|imageData)"\s*:|\A\s*\{[^\[]*"shapes"\s*:\s*\[',
        'coco': r'(?s)\A\s*\{(?!.*"images"\s*:\s*\{).*"(images"\s*:\s*\[|(image_id|category_id|supercategory)"\s*:)',
    },
    '.xml': {
        'voc': r'(?i)\A[^<]*(<[?!][^<]*)*<(annotation|hrsc_image)[\s>/]',
        'cvat': r'(?i)\A[^<]*(<[?!][^<]*)*<annotations[\s>/]',
    },
}
# The lists of objects in the JSON of Label Studio, VIA, Supervisely, Create ML and others.
_OBJECT_LIST_KEY = re.compile(r'"(annotations|regions|objects|instances)"\s*:\s*[\[{]')
_HEAD_LENGTH = 1 << 16
_MAX_SAMPLED_ROWS = 20


def guess_format(path: str) -> str | None:
    """Return the name in ``FORMATS`` that the name or the start of a file indicates, or ``None``."""
    name = os.path.basename(path).lower()
    suffix = os.path.splitext(name)[1]
    if name.endswith(uavdt.LABELS_SUFFIX):
        return 'uavdt'
    if path.lower().endswith(os.path.join(os.sep, 'gt', mot.FILE_NAME)):
        return 'mot'
    if suffix in FORMATS['oirds'].suffixes:
        return 'oirds' if re.search(r'dataset[ _-]?\d+\.\w+$', name) else None
    head = _read_head(path)
    if suffix != '.txt':
        patterns = _CONTENT_PATTERNS.get(suffix, {})
        return next((format for format, pattern in patterns.items() if re.search(pattern, head)), None)
    predicates = {'mot': mot.is_mot_row, **_ROW_PREDICATES} if name == mot.FILE_NAME else _ROW_PREDICATES
    rows = (row.split() for row in split_rows(head)[0][:_MAX_SAMPLED_ROWS])
    # The rows vote, since one invalid row may match another format.
    guesses = (next((format for format, matches in predicates.items() if matches(fields)), None) for fields in rows)
    votes = Counter(filter(None, guesses))
    return max(votes, key=votes.__getitem__, default=None)


def has_content(path: str) -> bool:
    """Return whether a text file has more than blank lines, comments and header lines."""
    return any(split_rows(_read_head(path)))


def has_numeric_rows(path: str) -> bool:
    """Return whether a text file has a row of numbers near its start."""
    return any(parse_numbers(row.split()) for row in split_rows(_read_head(path))[0][:_MAX_SAMPLED_ROWS])


def has_object_list(path: str) -> bool:
    """Return whether the start of a JSON file has a key under which labeling tools list objects."""
    return bool(_OBJECT_LIST_KEY.search(_read_head(path)))


def reject_unknown_format(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Raise an ``InputError`` that describes a label file of no known format. The signature is a reader's."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix == '.xml':
        root = read_xml(path)
        line, description = get_line(root), f'root element <{root.tag}>'
    elif suffix == '.json':
        content = read_json(path)
        line = 1
        description = f'keys {list(content)[:8]}' if isinstance(content, dict) else f'a JSON {type(content).__name__}'
    else:
        head = _read_head(path)
        rows, lines, title_line = split_rows(head)
        line = lines[0] if rows else title_line or 1
        description = repr(head.split('\n')[line - 1].strip()[:120])
        if rows and len(parse_numbers(rows[0].split())) == 5:
            description += '; YOLO needs normalized coordinates, not pixels'
    raise InputError(
        f'{path}, line {line}: unknown label format ({description}). If it is one of {", ".join(FORMATS)}, set format'
    )


def _read_head(path: str) -> str:
    with open(path, encoding='utf-8-sig', errors='replace') as file:
        # Without its BOM and zero bytes UTF-16 is recognized too, and its reader can name the encoding.
        return file.read(_HEAD_LENGTH).replace('\0', '').lstrip('\ufffd')
