"""Buildings, street furniture and trees: the occluders and distractors. Lengths are in meters."""

from __future__ import annotations

import numpy as np

from .canvas import MASK_VALUE, Canvas, Pose2D
from .solids import View, draw_solid

_ROOF_COLORS = (
    (70, 85, 160),
    (120, 120, 125),
    (175, 178, 180),
    (85, 75, 70),
    (140, 110, 80),
    (90, 120, 150),
    (215, 215, 215),
)
_SOLAR_PANEL_COLOR = np.array([85, 50, 35])


def draw_building(
    canvas: Canvas, view: View, pose: Pose2D, size_lwh: tuple[float, float, float], rng: np.random.Generator
) -> None:
    """Draw a building with windows and roof fixtures. ``size_lwh`` is its length, width and height."""
    length, width, height = size_lwh
    footprint, wall_color = pose.build_rectangle(length, width), rng.uniform(110, 235) + rng.normal(0, 10, 3)
    roof_color = np.array(_ROOF_COLORS[rng.integers(len(_ROOF_COLORS))]) + rng.normal(0, 8, 3)
    draw_solid(canvas, view, (footprint, footprint), (0, height), wall_color, roof_color * 0.8)
    _draw_windows(canvas, view, footprint, height, rng)
    x, y = np.array(pose[:2]) + view.parallax * height
    roof = Pose2D(x, y, pose.angle)
    if rng.random() < 0.45:  # the sunlit half of a pitched roof
        canvas.fill_polygon(roof.build_rectangle(length, width / 2, 0, width / 4), roof_color)
    else:
        canvas.fill_polygon(roof.build_rectangle(length - 0.8, width - 0.8), roof_color)
    if rng.random() < 0.5:  # a row of skylights, dormers or solar panels
        (panel_length, panel_width), across = rng.uniform((0.8, 1), (2.4, 4.5)), rng.uniform(-0.15, 0.15) * width
        color = _SOLAR_PANEL_COLOR * rng.uniform(0.6, 1.4) if rng.random() < 0.4 else np.full(3, rng.uniform(40, 245))
        for along in np.arange(2 - length / 2, length / 2 - 2, panel_length + rng.uniform(0.15, 2)):
            canvas.fill_polygon(roof.build_rectangle(panel_length, panel_width, along, across), color)
    for _ in range(rng.integers(5)):
        along, across = rng.uniform(-0.3, 0.3, 2) * (length, width)
        draw_clutter(canvas, view, roof.offset_pose(along, across), (rng.uniform(1, 4), rng.uniform(1, 2.2), 1), rng)


def _draw_windows(canvas: Canvas, view: View, footprint: np.ndarray, height: float, rng: np.random.Generator) -> None:
    color, spacing, width_fraction = np.full(3, rng.uniform(30, 90)), rng.uniform(2, 4), rng.uniform(0.3, 0.7)
    for start, end in zip(footprint, np.roll(footprint, -1, 0)):
        edge = end - start
        if edge[0] * view.parallax[1] > edge[1] * view.parallax[0]:
            step = edge / np.hypot(*edge) * spacing
            along, up = step * width_fraction, view.parallax * 1.4
            offsets = [
                (column_index + 0.3) * step + view.parallax * sill_height
                for column_index in range(int(np.hypot(*edge) / spacing))
                for sill_height in np.arange(1, height - 1.5, 3)
            ]
            windows = start + np.array([(0, 0), along, along + up, up]) + np.reshape(offsets, (-1, 1, 2))
            canvas.fill_polygons(windows, np.tile(color, (len(windows), 1)))


def draw_clutter(
    canvas: Canvas, view: View, pose: Pose2D, size_lwh: tuple[float, float, float], rng: np.random.Generator
) -> None:
    """Draw a car-sized distractor, such as a shed, a dumpster or a machine."""
    length, width, height = size_lwh
    footprint, color = pose.build_rectangle(length, width), rng.uniform(40, 235) + rng.normal(0, 22, 3)
    draw_solid(canvas, view, (footprint, footprint), (0, height), color * 0.8, color)
    top_offset, pattern, pattern_color = view.parallax * height, rng.integers(4), color * rng.uniform(0.2, 0.8)
    if pattern == 0:
        canvas.fill_polygon(pose.build_rectangle(0.85 * length, 0.8 * width) + top_offset, pattern_color)
    for along in np.linspace(-0.5, 0.5, rng.integers(4, 9))[1:-1] * length if pattern == 1 else ():
        canvas.fill_polygon(pose.build_rectangle(0.06 * length, width, along) + top_offset, pattern_color)
    for along in (-length / 4, length / 4) if pattern == 2 else ():
        center = pose.transform_points([(along, 0)])[0] + top_offset
        canvas.fill_circle(center, 0.3 * min(width, length / 2), pattern_color)


def draw_small_distractors(canvas: Canvas, view: View, pose: Pose2D, rng: np.random.Generator) -> None:
    """Draw a row of drains, bollards, people or dashes. At a large scale each has the pixel size of a distant car."""
    length, width, height = rng.uniform((0.25, 0.1, -1.5), (1.3, 0.6, 1.7))
    color, spacing = rng.uniform(20, 250) + rng.normal(0, rng.choice([3, 30]), 3), length + rng.uniform(0.1, 1.5)
    for index in range(rng.choice([1, 1, 1, 2, 5, 12])):
        footprint = pose.build_rectangle(length, width, index * spacing)
        if height > 0:
            canvas.fill_hull(np.concatenate([footprint, footprint + view.shadow * height / 2]), (45, 42, 40))
        draw_solid(canvas, view, (footprint, footprint), (0, max(height, 0)), color * 0.7, color)


def draw_tree(canvas: Canvas, mask: Canvas, center: np.ndarray, radius: float, rng: np.random.Generator) -> None:
    """Draw a tree crown on ``canvas``, and set its pixels in ``mask``."""
    color = np.array([40, 88, 52]) * rng.uniform(0.6, 1.5) + rng.normal(0, 8, 3)
    circles = [(center, radius * 0.8, 0.65)]
    for offset in rng.uniform(-0.62, 0.62, (28, 2)):
        circles.append((center + offset * radius, radius * rng.uniform(0.08, 0.3), rng.uniform(0.7, 1.4)))
    for circle_center, circle_radius, brightness in circles:
        canvas.fill_circle(circle_center, circle_radius, color * brightness)
        mask.fill_circle(circle_center, circle_radius, MASK_VALUE)
