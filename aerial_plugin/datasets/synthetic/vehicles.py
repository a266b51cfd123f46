"""Vehicles modeled as stacked convex solids.

Lengths are in meters. A *span* is ``(rear, front)``, in fractions of the vehicle's length from -0.5 to 0.5.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .canvas import Canvas, Pose2D
from .solids import View, build_rounded_rectangle, draw_solid


class VehicleSpec(NamedTuple):
    """The frequency and the geometry of a vehicle type."""

    frequency: float
    length_range: tuple[float, float]
    width_range: tuple[float, float]
    height: float
    window_span: tuple[float, float]  # at the lower edge of the windows
    roof_span: tuple[float, float]
    cargo_span: tuple[float, float] | None = None  # an open bed or a box


VEHICLE_SPECS = {
    'sedan': VehicleSpec(0.3, (4.2, 5.0), (1.7, 1.9), 1.45, (-0.38, 0.26), (-0.22, 0.07)),
    'hatchback': VehicleSpec(0.2, (3.3, 4.4), (1.6, 1.85), 1.5, (-0.47, 0.28), (-0.36, 0.07)),
    'suv': VehicleSpec(0.17, (4.3, 5.0), (1.8, 2.0), 1.7, (-0.48, 0.25), (-0.41, 0.08)),
    'van': VehicleSpec(0.11, (4.8, 6.4), (1.9, 2.15), 2.2, (-0.495, 0.38), (-0.485, 0.25)),
    'pickup': VehicleSpec(0.07, (5.0, 5.8), (1.7, 2.0), 1.75, (-0.08, 0.3), (-0.05, 0.17), (-0.49, -0.1)),
    'truck': VehicleSpec(0.07, (5.5, 10.0), (1.9, 2.55), 3.0, (0.26, 0.495), (0.27, 0.44), (-0.5, 0.24)),
    'semitrailer': VehicleSpec(0.03, (13.0, 16.5), (2.45, 2.6), 3.8, (0.35, 0.498), (0.355, 0.48), (-0.5, 0.32)),
    'bus': VehicleSpec(0.05, (8.0, 13.0), (2.4, 2.6), 3.0, (-0.498, 0.498), (-0.49, 0.475)),
}
CAR_TYPES = ('sedan', 'hatchback', 'suv', 'van', 'pickup')
_GRAY_LEVELS = (18, 28, 45, 70, 100, 150, 190, 225, 240, 250)
# The faces of a rounded rectangle that are pillars between windows.
_PILLAR_INDICES = [0, 4, 6, 10]
_CHASSIS_COLOR = np.full(3, 22.0)


class Vehicle(NamedTuple):
    """One vehicle. Its methods return ground coordinates."""

    pose: Pose2D
    length: float
    width: float
    spec: VehicleSpec

    @property
    def direction(self) -> np.ndarray:
        """The ``(2,)`` unit vector of the heading."""
        return np.array([np.cos(self.pose.angle), np.sin(self.pose.angle)])

    @property
    def body_height(self) -> float:
        """The height of the lower edge of the windows."""
        return min(0.58 * self.spec.height, 1.5)

    def build_contour(self, span: tuple[float, float], width_ratio: float, bulge: float, chamfer: float) -> np.ndarray:
        """Return a ``(12, 2)`` rounded rectangle over ``span``, with ``width_ratio`` of the vehicle's width."""
        rear, front = np.multiply(span, self.length)
        corners = build_rounded_rectangle(rear, front, width_ratio * self.width, bulge, chamfer)
        return self.pose.transform_points(corners)

    def build_panel(self, span: tuple[float, float], width_ratio: float, across: float = 0.0) -> np.ndarray:
        """Return a ``(4, 2)`` rectangle over ``span``. The other arguments are fractions of the vehicle's width."""
        length, along = (span[1] - span[0]) * self.length, (span[0] + span[1]) / 2 * self.length
        return self.pose.build_rectangle(length, width_ratio * self.width, along, across * self.width)

    def project_vertices(self, displacement: np.ndarray) -> np.ndarray:
        """Shift the vertices by ``displacement`` per meter of height. Their hull is the silhouette or the shadow."""
        spec = self.spec
        sections = [(self.build_contour((-0.5, 0.5), 1, 0.12, 0.2), height) for height in (0, self.body_height)]
        sections.append((self.build_panel(spec.roof_span, 0.8), spec.height))
        if spec.cargo_span and spec.height > 2:
            sections.append((self.build_panel(spec.cargo_span, 1), spec.height))
        return np.concatenate([polygon + displacement * height for polygon, height in sections])


def sample_vehicle(rng: np.random.Generator, pose: Pose2D, types: tuple[str, ...] = tuple(VEHICLE_SPECS)) -> Vehicle:
    """Sample a vehicle at ``pose`` from ``types``, weighted by their frequency in traffic."""
    weights = np.array([VEHICLE_SPECS[name].frequency for name in types])
    spec = VEHICLE_SPECS[types[rng.choice(len(types), p=weights / weights.sum())]]
    return Vehicle(pose, rng.uniform(*spec.length_range), rng.uniform(*spec.width_range), spec)


def draw_vehicle(canvas: Canvas, vehicle: Vehicle, view: View, rng: np.random.Generator) -> None:
    """Draw ``vehicle`` with a random color and random details."""
    if rng.random() < (0.7 if vehicle.spec.height < 2.5 else 0.35):
        color = rng.choice(_GRAY_LEVELS) + rng.normal(0, 4, 3)
    else:
        color = rng.uniform(15, 230, 3) * rng.uniform(0.5, 1.1)
    # The reflection of the sky, which is most visible on dark colors.
    color = color + np.array([1.3, 1.05, 0.9]) * rng.uniform(0, 22)
    _draw_body(canvas, vehicle, view, color, rng)
    functions = [_draw_cabin, _draw_cargo] if vehicle.spec.cargo_span else [_draw_cabin]
    for draw_component in functions if vehicle.direction @ view.parallax > 0 else functions[::-1]:  # farthest first
        draw_component(canvas, vehicle, view, color, rng)


def _draw_body(canvas: Canvas, vehicle: Vehicle, view: View, color: np.ndarray, rng: np.random.Generator) -> None:
    bulge, chamfer = rng.uniform((0.06, 0.12), (0.25, 0.45)) * (1 if vehicle.spec.height < 2 else 0.4)
    contour, height = vehicle.build_contour((-0.5, 0.5), 1, bulge, chamfer), vehicle.body_height
    draw_solid(canvas, view, (contour, contour), (0, 0.3), _CHASSIS_COLOR)
    draw_solid(canvas, view, (contour, contour), (0.3, 0.8 * height), color * 0.8)
    top_contour = vehicle.build_contour((-0.48, 0.475), rng.uniform(0.78, 0.9), bulge, chamfer)
    side_colors = np.tile(color, (len(contour), 1))
    if rng.random() < 0.7:  # headlights and taillights
        side_colors[[1, 3]], side_colors[[7, 9]] = rng.uniform(60, 255), (35, 30, rng.uniform(90, 200))
    draw_solid(canvas, view, (contour, top_contour), (0.8 * height, height), side_colors, color)
    hood_panel = vehicle.build_panel((vehicle.spec.window_span[1] - 0.1, 0.45), rng.uniform(0.3, 0.6))
    canvas.fill_polygon(hood_panel + view.parallax * height, color * rng.uniform(0.92, 1.1))
    mirror_front = vehicle.spec.window_span[1] - 0.45 / vehicle.length
    for across in (-0.52, 0.52):
        mirror = vehicle.build_panel((mirror_front - 0.14 / vehicle.length, mirror_front), 0.11, across)
        canvas.fill_polygon(mirror + view.parallax * height, color * 0.9)


def _draw_cabin(canvas: Canvas, vehicle: Vehicle, view: View, color: np.ndarray, rng: np.random.Generator) -> None:
    spec, is_car = vehicle.spec, vehicle.spec.height < 2
    rear, front = spec.roof_span + rng.normal(0, 0.012 if is_car else 0.001, 2)
    bulge = rng.uniform(0.1, 0.35) * (1 if is_car else 0.3)
    lower_contour = vehicle.build_contour(spec.window_span, 0.88 if is_car else 0.96, bulge, 0.1)
    roof_width = rng.uniform(0.64, 0.78) if is_car else rng.uniform(0.8, 0.94)
    roof_contour = vehicle.build_contour((rear, front), roof_width, bulge / 2, 0.1)
    glass_color = np.array([1.2, 1.05, 0.85]) * rng.uniform(14, 55) + rng.normal(0, 3, 3)
    side_colors = np.tile(glass_color, (len(lower_contour), 1))
    side_colors[1:4] *= rng.uniform(0.8, 2.2)  # the windshield reflects the sky
    side_colors[_PILLAR_INDICES] = color
    height = spec.height * (0.8 if spec.cargo_span and not is_car else 1)
    has_glass_roof = is_car and rng.random() < 0.08
    roof_color = glass_color * 1.1 if has_glass_roof else color * rng.uniform(0.97, 1.12) + rng.uniform(0, 10)
    draw_solid(canvas, view, (lower_contour, roof_contour), (vehicle.body_height, height), side_colors, roof_color)

    length, panels = front - rear, []
    if not is_car:  # vents and air conditioners
        starts = rng.uniform(rear, front - 0.2 * length, rng.integers(5))
        spans = [(start, start + rng.uniform(0.04, 0.2) * length) for start in starts]
        panels = [(span, rng.uniform(0.25, 0.7), 0.0, np.full(3, rng.uniform(90, 250))) for span in spans]
    elif rng.random() < 0.3:  # a sunroof
        panels = [((front - rng.choice([0.4, 0.85]) * length, front - 0.1 * length), 0.7 * roof_width, 0, glass_color)]
    if is_car and rng.random() < 0.25:  # roof rails
        panels += [((rear + 0.03, front - 0.03), 0.03, sign * 0.43 * roof_width, roof_color * 0.5) for sign in (-1, 1)]
    for span, width_ratio, across, panel_color in panels:
        canvas.fill_polygon(vehicle.build_panel(span, width_ratio, across) + view.parallax * height, panel_color)


def _draw_cargo(canvas: Canvas, vehicle: Vehicle, view: View, color: np.ndarray, rng: np.random.Generator) -> None:
    assert vehicle.spec.cargo_span
    rear, front = vehicle.spec.cargo_span
    is_enclosed = vehicle.spec.height > 2 and rng.random() < 0.7
    cargo_color = rng.uniform(150, 245) + rng.normal(0, 12, 3) if is_enclosed and rng.random() < 0.7 else color
    height = vehicle.spec.height if is_enclosed else vehicle.body_height + 0.1
    footprint = vehicle.build_panel((rear, front), 1)
    draw_solid(canvas, view, (footprint, footprint), (vehicle.body_height * 0.8, height), cargo_color, cargo_color)
    if not is_enclosed:
        bed = vehicle.build_panel((rear + 0.015, front - 0.015), 0.86)
        canvas.fill_polygon(bed + view.parallax * height, color * rng.uniform(0.2, 0.8) + rng.uniform(0, 40))
