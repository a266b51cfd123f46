"""Convex solids in the oblique projection of a tilted camera."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .canvas import Canvas, Color


class View(NamedTuple):
    """The directions of the camera and the sun."""

    parallax: np.ndarray  # (2,): the displacement of a point on the canvas per meter of height
    shadow: np.ndarray  # (2,): the displacement of its shadow
    shading: float  # the brightness contrast between faces toward and away from the sun


def draw_solid(
    canvas: Canvas,
    view: View,
    polygons: tuple[np.ndarray, np.ndarray],
    heights: tuple[float, float],
    side_colors: Color,
    top_color: Color | None = None,
) -> None:
    """Draw the camera-facing sides and the top of a solid.

    Args:
        canvas: Modified in place.
        view: The projection and the lighting.
        polygons: The lower and the upper ``(K, 2)`` cross section, convex and clockwise.
        heights: Their heights in meters.
        side_colors: One color, or ``(K, 3)`` for the face that follows each corner.
        top_color: ``None`` omits the top face.
    """
    lower, upper = (polygon + view.parallax * height for polygon, height in zip(polygons, heights))
    next_lower, next_upper = np.roll(lower, -1, 0), np.roll(upper, -1, 0)
    along, up = next_lower - lower + next_upper - upper, upper - lower + next_upper - next_lower
    is_visible = along[:, 0] * up[:, 1] > along[:, 1] * up[:, 0]
    normals = along[:, ::-1] * (1, -1) / (np.hypot(*along.T)[:, None] + 1e-9)
    brightness = 0.9 - view.shading * (normals @ view.shadow) / np.hypot(*view.shadow)
    colors = np.asarray(side_colors) * brightness[:, None]
    canvas.fill_polygons(np.stack([lower, next_lower, next_upper, upper], 1)[is_visible], colors[is_visible])
    if top_color is not None:
        canvas.fill_polygon(upper, top_color)


def build_rounded_rectangle(rear: float, front: float, width: float, bulge: float, chamfer: float) -> np.ndarray:
    """Return the ``(12, 2)`` corners of a chamfered rectangle with convex ends, clockwise from the front left."""
    half_width = width / 2
    end_corners = np.array([(-bulge - chamfer, -half_width), (-bulge, chamfer / 2 - half_width), (0, -half_width / 3)])
    end_corners = np.concatenate([end_corners, end_corners[::-1] * (1, -1)])
    return np.concatenate([end_corners + (front, 0), (rear, 0) - end_corners])
