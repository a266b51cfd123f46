"""Drawing primitives in ground coordinates, in meters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...visualization.drawing import SUBPIXEL_BITS, convert_to_fixed_point

type Color = Sequence[float] | np.ndarray

MASK_VALUE = (255,)


class Pose2D(NamedTuple):
    """A position and a heading in radians. The local x axis points along the heading, and y to its right."""

    x: float
    y: float
    angle: float

    def transform_points(self, local_points: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
        """Convert ``(N, 2)`` points from local to ground coordinates."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.asarray(local_points, float) @ np.array([[cos, sin], [-sin, cos]]) + (self.x, self.y)

    def offset_pose(self, along: float, across: float, rotation: float = 0.0) -> Pose2D:
        """Return the pose at the local point ``(along, across)``, rotated by ``rotation`` radians."""
        x, y = self.transform_points([(along, across)])[0]
        return Pose2D(x, y, self.angle + rotation)

    def build_rectangle(self, length: float, width: float, along: float = 0.0, across: float = 0.0) -> np.ndarray:
        """Return the ``(4, 2)`` ground corners of a rectangle centered at the local point ``(along, across)``."""
        signs = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        return self.transform_points(signs * (length / 2, width / 2) + (along, across))


class Canvas:
    """A uint8 image of the ground, at ``scale`` pixels per meter."""

    def __init__(self, pixels: np.ndarray, scale: float) -> None:
        self.pixels = pixels
        self.scale = scale

    def create_mask(self) -> Canvas:
        """Return a zeroed single-channel canvas of the same size and scale."""
        return Canvas(np.zeros(self.pixels.shape[:2], np.uint8), self.scale)

    def fill_polygon(self, polygon: np.ndarray, color: Color) -> None:
        """Fill a ``(K, 2)`` convex polygon."""
        cv2.fillConvexPoly(self.pixels, self._convert_points(polygon), _clip_color(color), cv2.LINE_8, SUBPIXEL_BITS)

    def fill_polygons(self, polygons: np.ndarray, colors: np.ndarray) -> None:
        """Fill ``(N, K, 2)`` convex polygons with ``(N, 3)`` colors."""
        for polygon, color in zip(self._convert_points(polygons), colors.clip(0, 255).tolist()):
            cv2.fillConvexPoly(self.pixels, polygon, color, cv2.LINE_8, SUBPIXEL_BITS)

    def fill_hull(self, points: np.ndarray, color: Color) -> None:
        """Fill the convex hull of ``(N, 2)`` points."""
        self.fill_polygon(compute_convex_hull(points), color)

    def fill_circle(self, center: np.ndarray, radius: float, color: Color) -> None:
        """Fill a circle around the ``(2,)`` point ``center``."""
        center_xy, radius = self._convert_points(center).tolist(), round(radius * self.scale * (1 << SUBPIXEL_BITS))
        cv2.circle(self.pixels, center_xy, radius, _clip_color(color), -1, cv2.LINE_8, SUBPIXEL_BITS)

    def compute_coverage(self, polygon: np.ndarray) -> float:
        """Return the fraction of a convex polygon that is set in this mask. Area outside the canvas is unset."""
        left, top, width, height = cv2.boundingRect((polygon * self.scale).astype(np.float32))
        right, bottom = left + width, top + height
        left, top = max(left, 0), max(top, 0)
        window = self.pixels[top : max(bottom, 0), left : max(right, 0)]
        if not window.any():
            return 0.0
        polygon_mask = Canvas(np.zeros_like(window), self.scale)
        polygon_mask.fill_polygon(polygon - np.array([left, top]) / self.scale, MASK_VALUE)
        area = cv2.contourArea(polygon.astype(np.float32)) * self.scale**2
        return min(1.0, np.count_nonzero(polygon_mask.pixels & window) / area)

    def _convert_points(self, points: np.ndarray) -> np.ndarray:
        return convert_to_fixed_point(points * self.scale)


def compute_convex_hull(points: np.ndarray) -> np.ndarray:
    """Return the ``(K, 2)`` float32 convex hull of ``(N, 2)`` points."""
    return cv2.convexHull(points.astype(np.float32))[:, 0]


def _clip_color(color: Color) -> list[float]:
    return [min(max(float(value), 0.0), 255.0) for value in color]
