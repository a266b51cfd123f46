"""COCO JSON. A polygon in ``segmentation`` or CVAT's ``rotation`` attribute gives a rotated box."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...utils.errors import InputError
from ...utils.paths import normalize_name
from ..diagnostics import Diagnostics
from ..records import Annotation, ClassNames, build_objects, select_objects, xywh_to_xyxy
from .shapes import fit_quad, has_rotated_boxes, xyxy_to_quad
from .text import MAX_VALUE, parse_int, parse_number, read_json

_COLUMNS = ('area', 'name', 'crowd', 'occlusion', 'track', 'difficult')
# Converters add these to a bbox. No convention defines their units or the order of their values.
_UNKNOWN_BOX_KEYS = ('angle', 'rotation', 'theta', 'rbox', 'rbbox', 'obb', 'rotated_box', 'rotated_bbox', 'poly')


def read_coco(path: str, names: ClassNames, diagnostics: Diagnostics) -> list[Annotation]:
    """Read one annotation for each entry of ``images``."""
    content = read_json(path)
    try:
        images, items = content['images'], list(content.get('annotations') or ())
        categories = content.get('categories', ())
        image_indices = {str(image['id']): index for index, image in enumerate(images)}
        headers = [
            (str(image['file_name']), (parse_int(image.get('width')), parse_int(image.get('height'))), image['id'])
            for image in images
        ]
        category_names = {category['id']: str(category['name']).strip() for category in categories}
        names.declare_classes(_list_classes(categories, items))
    except (KeyError, TypeError, AttributeError) as error:
        requirements = 'images with id and file_name, categories with id and name, and annotations'
        raise InputError(f'{path}: not COCO JSON, which needs {requirements} ({error!r})') from None
    if any(category['name'] in ('', None) for category in categories):
        raise InputError(f'{path}: a category has no name')
    if len(image_indices) < len(images):
        raise InputError(f'{path}: two images have the same id')
    if len({(category['id'], str(category['name'])) for category in categories}) > len(category_names):
        raise InputError(f'{path}: two categories have the same id')
    names.category_ids.update({normalize_name(name): category_id for category_id, name in category_names.items()})
    codes = {str(category_id): names.encode_name(name) for category_id, name in category_names.items()}

    rows: list[tuple] = []
    quads = {}
    for index, item in enumerate(items):
        try:
            row, quad = _parse_item(item, image_indices, codes)
        except (TypeError, ValueError) as error:
            # JSON is often a single line, so the error names the annotation instead.
            diagnostics.add_error(path, 0, f'annotations[{index}] with id {item.get("id")}', str(error))
            continue
        if quad:
            quads[len(rows)] = quad
        rows.append(row)

    table = np.array(rows, float).reshape(-1, 5 + len(_COLUMNS))
    objects = build_objects(xywh_to_xyxy(table[:, 1:5]), **dict(zip(_COLUMNS, table[:, 5:].T)))
    quad_objects = build_objects(list(quads.values()))
    if has_rotated_boxes(quad_objects):  # converters often repeat the bbox as a polygon, and CVAT writes rotation 0
        objects['quad'][list(quads)], objects['horizontal'][list(quads)] = quad_objects['quad'], False
    order = table[:, 0].argsort(kind='stable')
    image_objects = np.split(select_objects(objects, order), table[order, 0].searchsorted(np.arange(1, len(images))))
    return [
        Annotation(objects, name, size, coco_id=image_id)
        for objects, (name, size, image_id) in zip(image_objects, headers)
    ]


def _list_classes(categories: list[dict], items: list[dict]) -> list[str]:
    """Return the names by ascending id, without the unused parent category that Roboflow adds."""
    used_ids = {str(item.get('category_id')) for item in items}
    parents = {entry.get('supercategory') for entry in categories if entry.get('supercategory') != entry['name']}
    categories = [entry for entry in categories if str(entry['id']) in used_ids or entry['name'] not in parents]
    return [str(entry['name']).strip() for entry in sorted(categories, key=lambda entry: parse_int(entry['id']))]


def _parse_item(item: dict, image_indices: dict[str, int], codes: dict[str, int]) -> tuple[tuple, list[float] | None]:
    """Return ``(image_index, x, y, w, h, *_COLUMNS)``, and the quad if the item has a polygon or a rotation."""
    image_index, code = image_indices.get(str(item.get('image_id'))), codes.get(str(item.get('category_id')))
    if image_index is None or code is None:
        key, list_name = ('image_id', 'images') if image_index is None else ('category_id', 'categories')
        raise ValueError(f'{key} {item.get(key)} is not in {list_name}')
    points, bbox = _parse_points(item.get('segmentation')), item.get('bbox')
    if not bbox and points is not None:
        bbox = [*points.min(0), *np.ptp(points, axis=0)]
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError(f'bbox must be [x, y, width, height], got {str(bbox)[:60]}')
    x, y, width, height = (parse_number(value, 'bbox') for value in bbox)
    attributes = item['attributes'] if isinstance(item.get('attributes'), dict) else {}
    quad = None if points is None else fit_quad(points)
    if attributes.get('rotation') is not None and min(width, height) >= 0:
        # CVAT writes the box before its rotation.
        degrees = parse_number(attributes['rotation'], 'attributes.rotation')
        if degrees or not quad:
            quad = xyxy_to_quad(x, y, x + width, y + height, degrees)
            x, y = min(quad[::2]), min(quad[1::2])
            width, height = max(quad[::2]) - x, max(quad[1::2]) - y
    for key in () if quad else _UNKNOWN_BOX_KEYS:
        if item.get(key):
            raise ValueError(f'unknown box encoding: {key}={str(item[key])[:60]} with bbox has no defined unit')
    is_crowd = parse_int(item.get('iscrowd')) or parse_int(item.get('ignore'))
    occlusion, track = parse_int(attributes.get('occluded')), parse_int(attributes.get('track_id'), -1)
    area, difficult = float(item.get('area') or 0), parse_int(item.get('difficult', attributes.get('difficult')))
    return (image_index, x, y, width, height, area, code, is_crowd, occlusion, track, difficult), quad


def _parse_points(segmentation: Any) -> np.ndarray | None:
    if not isinstance(segmentation, list) or not segmentation:  # a mask is a dict
        return None
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    values = np.array([value for polygon in polygons for value in polygon], float)
    if len(values) % 2 or not (np.abs(values) < MAX_VALUE).all():
        raise ValueError('a polygon must be [x1, y1, x2, y2, ...]')
    return values.reshape(-1, 2) if len(values) >= 6 else None
