"""Night lighting from street lamps and vehicle lights."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from .canvas import Canvas
from .vehicles import Vehicle

_LAMP_COLORS = ((0.35, 0.75, 1.0), (0.6, 0.9, 1.0), (1.0, 0.95, 0.85))
_HEADLIGHT_COLORS = ((255, 250, 235), (190, 240, 255))
_LAMPS_PER_HECTARE = 14
# In pixels per meter. Illumination is smooth, so a low resolution is sufficient.
_LIGHT_MAP_SCALE = 2


def apply_night_lighting(
    canvas: Canvas, moving_vehicles: Sequence[Vehicle], parallax: np.ndarray, rng: np.random.Generator
) -> None:
    """Relight a daylight ``canvas`` in place, with the lights of ``moving_vehicles`` on. See ``View.parallax``."""
    height, width = canvas.pixels.shape[:2]
    extent = np.array([width, height]) / canvas.scale
    map_shape = *np.ceil(extent[::-1] * _LIGHT_MAP_SCALE).astype(int), 3
    lamp_map, beam_map = (Canvas(np.zeros(map_shape, np.uint8), _LIGHT_MAP_SCALE) for _ in range(2))
    emitters = Canvas(np.zeros_like(canvas.pixels), canvas.scale)
    lamp_color = np.array(_LAMP_COLORS[rng.integers(len(_LAMP_COLORS))])
    for position in rng.random((1 + rng.poisson(_LAMPS_PER_HECTARE * extent.prod() / 1e4), 2)) * extent:
        lamp_map.fill_circle(position, rng.uniform(5, 14), lamp_color * rng.uniform(60, 220))
        emitters.fill_circle(position + parallax * 7, rng.uniform(0.1, 0.45), lamp_color * 200 + 80)
    for vehicle in moving_vehicles:
        front, beam_color = vehicle.length / 2, np.array(_HEADLIGHT_COLORS[rng.integers(2)])
        beam_end = front + rng.uniform(4, 12)
        beam = vehicle.pose.transform_points([(front + 1, -0.8), (beam_end, -1.6), (beam_end, 1.6), (front + 1, 0.8)])
        beam_map.fill_polygon(beam, beam_color * rng.uniform(0.2, 1))
        # Lights are directional, so the pair that faces a tilted camera is brighter.
        alignment = -parallax @ vehicle.direction
        for along, color, intensity in ((front, beam_color, 1 + alignment), (-front, (50, 50, 255), 0.8 - alignment)):
            for position in vehicle.pose.transform_points([(along, -0.6), (along, 0.6)]) if intensity > 0.5 else ():
                emitters.fill_circle(position + parallax * 0.7, rng.uniform(0.08, 0.17) * intensity, color)
    light_map = cv2.GaussianBlur(lamp_map.pixels, (0, 0), 8) + 1.5 * cv2.GaussianBlur(beam_map.pixels, (0, 0), 1.5)
    light_map = (light_map + lamp_color * rng.uniform(35, 110)).clip(0, 255).astype(np.uint8)
    lit_image = cv2.multiply(canvas.pixels, cv2.resize(light_map, (width, height)), scale=1 / 200)
    kernel_size = (2 * int(rng.uniform(0.15, 0.5) * canvas.scale) + 1,) * 2
    halo = cv2.blur(cv2.blur(emitters.pixels, kernel_size), kernel_size)
    canvas.pixels[:] = cv2.add(lit_image, cv2.addWeighted(emitters.pixels, 1, halo, 2, 0))
