"""CVAT XML, for images or for video: boxes and ellipses, which may be rotated, polygons and masks."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ...utils.errors import InputError
from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames
from .shapes import fit_quad, has_rotated_boxes, rbox_to_quad, stack_objects, xyxy_to_quad
from .text import MAX_VALUE, parse_int, parse_number
from .xml_utils import find_text, get_line, read_xml


def read_cvat(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read the images of a task, job or project, or the tracks of one task or job."""
    root = read_xml(path, 'annotations')
    labels = (label for label in root.iterfind('meta/*/labels/label') if label.findtext('type') != 'tag')
    names.declare_classes(filter(None, (find_text(label, 'name') for label in labels)))
    annotations = [
        Annotation(
            _parse_shapes(path, ((shape, shape) for shape in image), names, diagnostics),
            f'{image.get("subset", "")}/{image.get("name", "")}',
            (parse_int(image.get('width')), parse_int(image.get('height'))),
            get_line(image),
        )
        for image in root.iterfind('image')
    ]
    if not annotations:
        annotations = [_parse_tracks(path, root, names, diagnostics)]
    elif (track := root.find('track')) is not None:
        raise InputError(f'{path}, line {get_line(track)}: a file must have either <image> or <track> elements')
    names.declare_classes(names.spellings)  # the list in <meta> may be out of date
    # A box without a rotation is at 0° only if other boxes are rotated.
    if not any(has_rotated_boxes(annotation.objects) for annotation in annotations):
        for annotation in annotations:
            annotation.objects['horizontal'] = True
    return annotations


def read_subsets(path: str) -> list[tuple[str, str]]:
    """Return the subset and the name of each image that has a subset, as in the export of a project."""
    images = read_xml(path, 'annotations').iterfind('image[@subset]')
    return [(image.get('subset', ''), image.get('name', '')) for image in images]


def _parse_tracks(path: str, root: Element, names: ClassNames, diagnostics: Diagnostics) -> Annotation:
    tracks, tasks = root.findall('track'), root.findall('meta/project/tasks/task')
    # A project export offsets the frame numbers of each task.
    if len(tasks) > 1 or len({track.get('task_id') for track in tracks}) > 1:
        line = get_line((tracks or tasks)[0])
        raise InputError(f'{path}, line {line}: tracks of several tasks are not supported; export each task separately')
    shapes = ((shape, track) for track in tracks for shape in track if not parse_int(shape.get('outside')))
    width, height = (parse_int(root.findtext(f'meta//original_size/{side}')) for side in ('width', 'height'))
    return Annotation(
        _parse_shapes(path, shapes, names, diagnostics),
        find_text(root, 'meta//source', 'meta/task/name') or Path(path).stem,
        (width, height),
        first_frame=0,
        frame_range=_parse_frame_range(path, root),
    )


def _parse_frame_range(path: str, root: Element) -> range | None:
    """Return the frames of the task or job. Like those of the shapes, they count from the start of the source."""
    task = root.find('meta//start_frame/..')
    if task is None:
        return None
    start, stop, frame_filter = (find_text(task, tag) for tag in ('start_frame', 'stop_frame', 'frame_filter'))
    step_match = re.fullmatch(r'step\s*=\s*([1-9]\d*)', (frame_filter or 'step=1').lower())
    first, last = parse_int(start, -1), parse_int(stop or MAX_VALUE // 10, -1)
    if not step_match or not 0 <= first <= last:
        raise InputError(
            f'{path}, line {get_line(task)}: expected integers start_frame <= stop_frame and frame_filter "step=N", '
            f'got {start!r}, {stop!r} and {frame_filter!r}'
        )
    return range(first, last + 1, int(step_match[1]))


def _parse_shapes(
    path: str, shapes: Iterable[tuple[Element, Element]], names: ClassNames, diagnostics: Diagnostics
) -> np.ndarray:
    """Parse pairs of a shape and the element with its label: its track, or the shape itself."""
    rows = []
    for shape, labeled_element in shapes:
        line = get_line(shape)
        if shape.tag not in ('box', 'polygon', 'ellipse', 'mask'):
            if shape.tag not in ('tag', 'attribute'):
                diagnostics.add_warning(path, line, 'a shape of an unsupported type is skipped', f'<{shape.tag}>')
            continue
        is_tracked = labeled_element is not shape
        try:
            name, quad = labeled_element.get('label', '').strip(), _parse_quad(shape)
            if not name:
                raise ValueError('the shape has no label')
            frame = parse_number(shape.get('frame'), 'frame') if is_tracked else 0
        except ValueError as error:
            diagnostics.add_error(path, line, str(error))
            continue
        rows.append(
            dict(
                quad=quad,
                name=names.encode_name(name),
                horizontal=shape.tag == 'mask',
                frame=frame,
                track=parse_int(labeled_element.get('id')) if is_tracked else -1,
                occlusion=parse_int(shape.get('occluded')),
                difficult=parse_int(shape.findtext("attribute[@name='difficult']")),
                line=line,
            )
        )
    return stack_objects(rows)


def _parse_quad(shape: Element) -> list[float]:
    if shape.tag == 'polygon':
        values = [parse_number(text, 'points') for text in shape.get('points', '').replace(';', ',').split(',')]
        if len(values) % 2:
            raise ValueError(f'points must be pairs, as in "x,y;x,y", got {len(values)} numbers')
        return fit_quad(values)
    if shape.tag == 'mask':  # its bounding box
        left, top, width, height = (parse_number(shape.get(key), key) for key in ('left', 'top', 'width', 'height'))
        return xyxy_to_quad(left, top, left + width, top + height)
    degrees = parse_number(shape.get('rotation', 0), 'rotation')
    if shape.tag == 'ellipse':
        cx, cy, rx, ry = (parse_number(shape.get(key), key) for key in ('cx', 'cy', 'rx', 'ry'))
        return rbox_to_quad(cx, cy, 2 * rx, 2 * ry, math.radians(degrees))
    x1, y1, x2, y2 = (parse_number(shape.get(key), key) for key in ('xtl', 'ytl', 'xbr', 'ybr'))
    return xyxy_to_quad(x1, y1, x2, y2, degrees)
