"""Road markings. Many are distractors with the brightness and size of a car."""

from __future__ import annotations

import math

import numpy as np

from .canvas import Canvas, Color, Pose2D

LANE_WIDTH = 3.5
_LANE_COLORS = ((70, 70, 165), (90, 140, 70), (170, 120, 60))


def draw_markings(canvas: Canvas, road: Pose2D, num_lanes: int, half_length: float, rng: np.random.Generator) -> None:
    """Draw lane lines, symbols and crosswalks up to ``half_length`` meters along ``road`` in each direction."""
    white, yellow = np.full(3, rng.uniform(170, 245)), np.array([60, 185, 220]) * rng.uniform(0.8, 1.1)
    dash_period, half_width = rng.uniform(5, 12), num_lanes * LANE_WIDTH / 2
    dash_length = dash_period * rng.uniform(0.3, 0.6)
    for line_index in range(num_lanes + 1):
        across = (line_index - num_lanes / 2) * LANE_WIDTH
        if line_index in (0, num_lanes / 2, num_lanes) and rng.random() < 0.6:
            color = yellow if rng.random() < 0.4 else white
            canvas.fill_polygon(road.build_rectangle(2 * half_length, 0.15, 0, across), color)
        elif 0 < line_index < num_lanes:
            positions = np.arange(-half_length, half_length, dash_period)
            dashes = [road.build_rectangle(dash_length, 0.13, along, across) for along in positions]
            canvas.fill_polygons(np.array(dashes), np.tile(white, (len(dashes), 1)))
    for _ in range(rng.poisson(half_length * num_lanes / 14)):
        across = (rng.integers(num_lanes) + 0.5 - num_lanes / 2) * LANE_WIDTH
        pose = road.offset_pose(rng.uniform(-half_length, half_length), across, math.pi * (across < 0))
        draw_symbol = _SYMBOL_FUNCTIONS[rng.integers(len(_SYMBOL_FUNCTIONS))]
        draw_symbol(canvas, pose, white if rng.random() < 0.85 else yellow, rng)
    for _ in range(rng.poisson(half_length / 50)):  # crosswalks with stop lines
        along, length = rng.uniform(-half_length, half_length), rng.uniform(2.5, 6)
        for across in np.arange(0.5 - half_width, half_width, rng.uniform(0.9, 1.3)):
            canvas.fill_polygon(road.build_rectangle(length, 0.5, along, across), white)
        canvas.fill_polygon(road.build_rectangle(0.4, half_width, along - length / 2 - 2, half_width / 2), white)


def _draw_arrow(canvas: Canvas, pose: Pose2D, color: Color, rng: np.random.Generator) -> None:
    length = rng.uniform(2, 4)
    canvas.fill_polygon(pose.build_rectangle(length, 0.2), color)
    tip_pose = pose.offset_pose(length / 2, 0, float(rng.choice([0, 0, -0.9, 0.9])))
    canvas.fill_polygon(tip_pose.transform_points([(-0.2, -0.45), (1.6, 0), (-0.2, 0.45)]), color)


def _draw_letters(canvas: Canvas, pose: Pose2D, color: Color, rng: np.random.Generator) -> None:
    for letter_across in (-0.9, 0, 0.9):
        for _ in range(4):
            length, width = (2.4, 0.15) if rng.random() < 0.5 else (0.3, 0.7)
            along, across = rng.uniform(-1.2, 1.2) * (length < 1), letter_across + rng.uniform(-0.3, 0.3) * (length > 1)
            canvas.fill_polygon(pose.build_rectangle(length, width, along, across), color)


def _draw_hatching(canvas: Canvas, pose: Pose2D, color: Color, rng: np.random.Generator) -> None:
    for along in np.arange(0, rng.uniform(3, 12), rng.uniform(0.9, 1.6)):
        canvas.fill_polygon(pose.offset_pose(along, 0, 0.8).build_rectangle(3, 0.35), color)


def _draw_patch(canvas: Canvas, pose: Pose2D, color: Color, rng: np.random.Generator) -> None:
    patch_color = _LANE_COLORS[rng.integers(3)] if rng.random() < 0.25 else np.full(3, rng.uniform(45, 140))
    canvas.fill_polygon(pose.build_rectangle(rng.uniform(1.5, 9), rng.uniform(1, 3)), patch_color)


def _draw_manhole(canvas: Canvas, pose: Pose2D, color: Color, rng: np.random.Generator) -> None:
    for radius in (0.55, 0.35):
        canvas.fill_circle(np.array(pose[:2]), radius, np.full(3, rng.uniform(40, 150)))


_SYMBOL_FUNCTIONS = (_draw_arrow, _draw_arrow, _draw_letters, _draw_hatching, _draw_patch, _draw_patch, _draw_manhole)
