"""Conversion of the shapes that labeling tools draw to quads, here lists ``[x1, y1, ..., x4, y4]``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ...ops import rboxes_to_quads
from ..records import build_objects

# Rounding in a file may offset the ends of an axis-aligned edge by this many pixels.
_AXIS_TOLERANCE = 0.011


def rbox_to_quad(*rbox: float) -> list[float]:
    """Return the corners of the box ``cx, cy, w, h, radians``."""
    return rboxes_to_quads(np.array(rbox, float)).ravel().tolist()


def xyxy_to_quad(x1: float, y1: float, x2: float, y2: float, degrees: float = 0) -> list[float]:
    """Return the corners of the box with two opposite corners, rotated clockwise around its center."""
    left, top, right, bottom = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
    if degrees:
        return rbox_to_quad((x1 + x2) / 2, (y1 + y2) / 2, right - left, bottom - top, math.radians(degrees))
    return [left, top, right, top, right, bottom, left, bottom]


def fit_quad(points: Any) -> list[float]:
    """Return the corners of the minimum-area rectangle around ``(N, 2)`` points."""
    points = np.asarray(points, float).reshape(-1, 2)
    # OpenCV computes in float32, which is precise enough near the origin.
    (x, y), (width, height), degrees = cv2.minAreaRect((points - points[0]).astype(np.float32))
    return rbox_to_quad(x + points[0, 0], y + points[0, 1], width, height, math.radians(degrees))


def stack_objects(rows: Sequence[dict[str, Any]]) -> np.ndarray:
    """Build an object array from one dict per object. All have the same fields, including ``quad``."""
    columns = {field: [row[field] for row in rows] for field in (rows[0] if rows else ())}
    return build_objects(columns.pop('quad', []), **columns)


def has_rotated_boxes(objects: np.ndarray) -> bool:
    """Return whether any quad is not an axis-aligned rectangle. If none is, no angles were labeled."""
    if objects['horizontal'].all():
        return False
    quads = objects['quad']
    edges = np.abs(np.roll(quads, -2, 1) - quads)
    return bool((np.minimum(edges[:, ::2], edges[:, 1::2]) > _AXIS_TOLERANCE).any())
