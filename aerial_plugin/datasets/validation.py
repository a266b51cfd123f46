"""The checks that labels of every format pass once their image size is known."""

from __future__ import annotations

import math

import numpy as np

from .diagnostics import Diagnostics
from .formats.shapes import fit_quad
from .records import Annotation, select_objects

_MIN_AREA = 1e-6  # square pixels


def validate_objects(
    annotation: Annotation, label_file: str, size: tuple[int, int], diagnostics: Diagnostics
) -> np.ndarray:
    """Convert objects to pixels, and remove those that are degenerate, outside the image or duplicates.

    Args:
        annotation: Its objects are scaled in place if they are normalized.
        label_file: The path for ``diagnostics``.
        size: The width and height of the image, or zeros if they are unknown.
        diagnostics: Receives an entry for each removed object.

    Returns:
        The remaining objects.
    """
    objects = annotation.objects
    if not len(objects):
        return objects
    if all(annotation.size) and annotation.size != size:
        expected, actual = ('x'.join(map(str, size_wh)) for size_wh in (annotation.size, size))
        cause = f'the labels are for {expected} pixels, but the image has {actual}; it may be resized or rotated'
        diagnostics.add_error(label_file, annotation.line, cause, annotation.name)
    if annotation.is_normalized:
        objects['quad'] *= size * 4
        objects['xyxy'] *= size * 2
        for line, points in annotation.polygons.items():
            objects['quad'][objects['line'] == line] = fit_quad(points * size)

    # With the objects on the last axis, the arithmetic runs on contiguous memory.
    left, top, right, bottom = np.ascontiguousarray(objects['xyxy'].T)
    is_negative = (right < left) | (bottom < top)
    is_degenerate = (right - left) * (bottom - top) < _MIN_AREA
    if not objects['horizontal'].all():
        is_degenerate |= _is_collinear(objects['quad'])
    is_outside = (right <= 0) | (bottom <= 0) | (left >= (size[0] or np.inf)) | (top >= (size[1] or np.inf))
    is_removed = is_negative | is_degenerate | is_outside
    # Equal objects have equal hashes, so only objects that share a hash need the exact comparison.
    hashes = left + math.e * top + math.pi * right + math.sqrt(2) * bottom + math.sqrt(3e6) * objects['frame']
    if len(set(hashes.tolist())) < len(objects):
        _, hash_indices, hash_counts = np.unique(hashes, return_inverse=True, return_counts=True)
        is_candidate = hash_counts[hash_indices] > 1
        is_removed[is_candidate] |= _find_duplicates(objects[is_candidate])
    if not is_removed.any():
        return objects
    for index in is_removed.nonzero()[0]:
        location = label_file, objects['line'][index]
        if is_negative[index]:
            diagnostics.add_error(*location, 'the width or height is negative', annotation.name)
        elif is_degenerate[index] or is_outside[index]:
            reason = 'with zero area' if is_degenerate[index] else 'outside the image'
            diagnostics.add_warning(*location, f'a box {reason} is skipped', annotation.name)
        else:
            diagnostics.add_warning(*location, 'a duplicate label is skipped', annotation.name)
    return select_objects(objects, ~is_removed)


def _find_duplicates(objects: np.ndarray) -> np.ndarray:
    """Return the mask of the objects that repeat an earlier one, with their corners in any order."""
    corners = np.sort(objects['quad'][:, ::2] + 1j * objects['quad'][:, 1::2])
    fields = (objects[field] for field in ('name', 'frame', 'track', 'crowd'))
    keys = np.column_stack([corners.real, corners.imag, *fields])
    is_duplicate = np.ones(len(objects), bool)
    is_duplicate[np.unique(keys, axis=0, return_index=True)[1]] = False
    return is_duplicate


def _is_collinear(quads: np.ndarray) -> np.ndarray:
    """Return the mask of the ``(N, 8)`` quads whose corners lie on one line, in any order."""
    corners = np.ascontiguousarray(quads.T)
    x, y = corners[2::2] - corners[0], corners[3::2] - corners[1]
    return np.abs(x * y[[1, 2, 0]] - y * x[[1, 2, 0]]).max(0) < _MIN_AREA
