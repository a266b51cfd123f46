"""PASCAL VOC and its dialects: one XML file per image, with one element per object.

The dialects are roLabelImg, CVAT's VOC export, DIOR-R, DroneVehicle, FAIR1M and HRSC2016. They differ mainly in how
they encode a box; ``_BOX_ENCODINGS`` has a row for each encoding.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count, takewhile
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames
from .shapes import fit_quad, rbox_to_quad, stack_objects, xyxy_to_quad
from .text import parse_int, parse_number
from .xml_utils import find_text, get_line, read_xml

_FLAG_TAGS = dict(difficult='difficult', occlusion='occluded', truncation='truncated')
_MAX_RADIANS = 6.3


def _parse_fields(element: Element, tags: tuple[str, ...]) -> list[float]:
    return [parse_number(element.findtext(tag), f'<{tag}>') for tag in tags]


def _parse_xyxy(element: Element, tags: tuple[str, ...]) -> list[float]:
    return xyxy_to_quad(*_parse_fields(element, tags))


def _parse_rbox(element: Element, tags: tuple[str, ...]) -> list[float]:
    rbox = _parse_fields(element, tags)
    if abs(rbox[4]) > _MAX_RADIANS:
        raise ValueError(f'<{tags[4]}> must be in radians, got {rbox[4]}')
    if min(rbox[2:4]) < 0:
        raise ValueError(f'<{tags[2]}> and <{tags[3]}> must be >= 0, got {rbox[2]} and {rbox[3]}')
    return rbox_to_quad(*rbox)


def _parse_numbered_points(element: Element, tags: tuple[str, ...]) -> list[float]:
    first_extra_number = int(tags[-1][1:]) + 1
    extra_numbers = takewhile(lambda number: element.find(f'x{number}') is not None, count(first_extra_number))
    values = _parse_fields(element, (*tags, *(f'{axis}{number}' for number in extra_numbers for axis in 'xy')))
    return values if len(values) == 8 else fit_quad(values)


def _parse_point_list(element: Element, tags: tuple[str, ...]) -> list[float]:
    points = [(point.text or '').split(',') for point in element.findall(tags[0])]
    if len(points) < 3 or any(len(point) != 2 for point in points):
        raise ValueError(f'<{element.tag}> must have at least 3 <point> elements, each "x,y"')
    values = [parse_number(value, '<point>') for point in points for value in point]
    values = values[:-2] if values[:2] == values[-2:] else values  # a closed polygon repeats its first point
    return values if len(values) == 8 else fit_quad(values)


class BoxEncoding(NamedTuple):
    """One way to write a box in XML."""

    tags: tuple[str, ...]  # the first two identify the encoding
    parse: Callable[[Element, tuple[str, ...]], list[float]]  # takes the parent of the tags, and returns a quad
    is_horizontal: bool = False


_DIOR_CORNERS = ('left_top', 'right_top', 'right_bottom', 'left_bottom')
# An object may have several encodings, so the rotated ones come first.
_BOX_ENCODINGS = (
    BoxEncoding(('cx', 'cy', 'w', 'h', 'angle'), _parse_rbox),  # roLabelImg
    BoxEncoding(('mbox_cx', 'mbox_cy', 'mbox_w', 'mbox_h', 'mbox_ang'), _parse_rbox),  # HRSC2016
    BoxEncoding(tuple(f'{axis}_{corner}' for corner in _DIOR_CORNERS for axis in 'xy'), _parse_fields),  # DIOR-R
    BoxEncoding(('x0', 'y0', 'x1', 'y1', 'x2', 'y2', 'x3', 'y3'), _parse_numbered_points),  # roLabelImg's converters
    BoxEncoding(('x1', 'y1', 'x2', 'y2', 'x3', 'y3', 'x4', 'y4'), _parse_numbered_points),  # DroneVehicle
    BoxEncoding(('point',), _parse_point_list),  # FAIR1M
    BoxEncoding(('xmin', 'ymin', 'xmax', 'ymax'), _parse_xyxy, is_horizontal=True),  # PASCAL VOC
    BoxEncoding(('box_xmin', 'box_ymin', 'box_xmax', 'box_ymax'), _parse_xyxy, is_horizontal=True),  # HRSC2016
)


def read_voc(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the objects of one image."""
    root = read_xml(path, 'annotation', 'hrsc_image')
    rows = []
    for element in root.iter('object' if root.tag == 'annotation' else 'hrsc_object'):
        try:
            row = _parse_object(element, names)
        except ValueError as error:
            diagnostics.add_error(path, get_line(element), str(error))
            continue
        if row:
            rows.append(row)
        else:
            diagnostics.add_warning(path, get_line(element), 'an object with only a <point> is skipped')
    width, height = (parse_int(find_text(root, f'size/{side}', f'img_size{side}')) for side in ('width', 'height'))
    image_name = find_text(root, 'filename', 'source/filename', 'img_filename')
    return [Annotation(stack_objects(rows), image_name, (width, height), get_line(root))]


def _parse_object(element: Element, names: ClassNames) -> dict[str, Any] | None:
    """Return the fields of an object, or ``None`` for one of DroneVehicle's single points."""
    name = find_text(element, 'name', 'possibleresult/name', 'class_id')
    if not name:
        raise ValueError('the object has no <name>')
    if (unit := find_text(element, 'coordinate').lower()) not in ('', 'pixel'):
        raise ValueError(f"<coordinate> must be 'pixel', got {unit!r}")
    parents = {child.tag: parent for parent in (element, *element) for child in parent if not len(child)}
    matches = ((encoding, parents[tag]) for encoding in _BOX_ENCODINGS for tag in encoding.tags[:2] if tag in parents)
    encoding, parent = next(matches, (None, element))
    if encoding is None:
        if element.find('point') is not None:
            return None
        raise ValueError(f'unknown box encoding: the object has only the elements {[child.tag for child in element]}')
    if parent is not element and (num_boxes := len(element.findall(parent.tag))) > 1:
        raise ValueError(f'an object must have one <{parent.tag}>, got {num_boxes}; write an object for each')
    quad, degrees = encoding.parse(parent, encoding.tags), None
    # CVAT writes the box before its rotation, and the rotation among the attributes.
    attributes = {find_text(item, 'name'): item.findtext('value') for item in element.iter('attribute')}
    if encoding.is_horizontal and 'rotation' in attributes:
        degrees = parse_number(attributes['rotation'], 'the rotation attribute')
        quad = xyxy_to_quad(quad[0], quad[1], quad[4], quad[5], degrees)
    elif encoding.is_horizontal:
        for tag in parents.keys() & {'angle', 'rotation', 'theta'}:
            if parse_number(find_text(parents[tag], tag) or 0, f'<{tag}>'):
                raise ValueError(f'unknown box encoding: <{tag}> with <{encoding.tags[0]}> has no defined unit')
    return dict(
        quad=quad,
        name=names.encode_name(name),
        horizontal=encoding.is_horizontal and not degrees,
        default_angle=degrees == 0,
        track=parse_int(attributes.get('track_id'), -1),
        line=get_line(element),
        **{field: parse_int(element.findtext(tag)) for field, tag in _FLAG_TAGS.items()},
    )
