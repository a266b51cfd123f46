"""Generates and renders the layout of a synthetic town. Lengths are in meters and angles in radians."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from .canvas import MASK_VALUE, Canvas, Pose2D, compute_convex_hull
from .markings import LANE_WIDTH, draw_markings
from .night import apply_night_lighting
from .solids import View
from .structures import draw_building, draw_clutter, draw_small_distractors, draw_tree
from .vehicles import CAR_TYPES, Vehicle, draw_vehicle, sample_vehicle

# The canvas has this multiple of the output resolution, for antialiasing.
_SUPERSAMPLING = 2
_STALL_DEPTH = 5.6
_GROUND_COLORS = ((70, 120, 95), (85, 135, 135), (110, 145, 160), (60, 100, 70), (135, 145, 148), (175, 185, 195))


class Scene(NamedTuple):
    """An image and its vehicles that are at least 10% visible."""

    image: np.ndarray  # (H, W, 3), BGR
    rboxes: np.ndarray  # (N, 5), w along the heading
    visibility: np.ndarray  # (N,): the fraction that is inside the image and not occluded by a tree or a building


def make_scene(
    seed: int,
    size: tuple[int, int] = (640, 512),
    pixels_per_metre: float | None = None,
    tilt: float = 0.0,
    night: bool = False,
    max_vehicles: int | None = None,
) -> Scene:
    """Render a deterministic scene.

    Args:
        seed: Determines the layout and the appearance.
        size: Image width and height.
        pixels_per_metre: The scale. By default it is random, and cars are 16 to 45 pixels long.
        tilt: The camera's angle from nadir, in radians.
        night: Whether to apply night lighting.
        max_vehicles: Keep a random subset of at most this many vehicles.

    Returns:
        The image, and each vehicle's box and visibility.
    """
    builder = generate_layout(np.random.default_rng(seed), size, pixels_per_metre, tilt)
    if max_vehicles is not None:
        builder.subsample_vehicles(max_vehicles)
    return builder.render_scene(night)


def generate_layout(
    rng: np.random.Generator, size_wh: tuple[int, int], scale: float | None, tilt: float
) -> SceneBuilder:
    """Return a builder with random roads, parking lots, buildings and trees, ready to render."""
    builder = SceneBuilder(rng, size_wh, scale or math.exp(rng.uniform(math.log(4), math.log(9))), tilt)
    hectares = builder.extent.prod() / 1e4
    heading = rng.uniform(0, math.pi)
    if hectares < 0.3 and rng.random() < 0.3:  # the area is too small for both a parking lot and a road
        builder.add_parking_lot(heading)
    else:
        for index in range(max(1, round(rng.uniform(1.5, 2.8) * math.sqrt(hectares)))):
            builder.add_road(heading + index * math.pi / 2 + rng.normal(0, 0.2))
    for add_object, density in ((builder.add_parking_lot, 9), (builder.add_building, 30), (builder.add_clutter, 50)):
        for _ in range(math.ceil(density * hectares)):
            add_object(heading + rng.integers(2) * math.pi / 2 + rng.normal(0, 0.15))
    for _ in range(round(rng.uniform(10, 90) * math.sqrt(hectares))):
        builder.add_small_distractors(heading + rng.integers(2) * math.pi / 2)
    for _ in range(round(rng.uniform(30, 110) * hectares)):
        builder.add_tree()
    return builder


class SceneBuilder:
    """A scene under construction, at ``scale`` pixels per meter.

    Objects reserve ground area when they are added. Those with a height are drawn last, from back to front.
    """

    def __init__(self, rng: np.random.Generator, size_wh: tuple[int, int], scale: float, tilt: float) -> None:
        self.rng, self.size_wh, self.scale = rng, size_wh, scale
        # A tilted camera covers more ground along the y axis.
        self.foreshortening = np.array([1, math.cos(tilt)])
        self.extent = np.array(size_wh) / scale / self.foreshortening
        colors = np.array(_GROUND_COLORS, float)[rng.choice(len(_GROUND_COLORS), 2)]
        weights = rng.random((*self._compute_grid_shape(18), 1)) ** 2
        ground = (colors[0] * weights + colors[1] * (1 - weights)).astype(np.uint8)
        canvas_size_wh = (self.extent * scale * _SUPERSAMPLING).round().astype(int).tolist()
        self.canvas = Canvas(cv2.resize(ground, canvas_size_wh), scale * _SUPERSAMPLING)
        self.reserved_mask, self.vehicle_mask = self.canvas.create_mask(), self.canvas.create_mask()
        self.shadow_mask, self.occluder_mask = self.canvas.create_mask(), self.canvas.create_mask()
        sun_angle = rng.uniform(0, 2 * math.pi)
        shadow = np.array([math.cos(sun_angle), math.sin(sun_angle)]) * rng.uniform(0.15, 1.2)
        self.shadow_gain = rng.uniform(0.35, 0.97)
        self.vehicle_shadow_gain = min(self.shadow_gain, 0.8)
        self.view = View(np.array([0, -math.tan(tilt)]), shadow, 0.4 * (1 - self.shadow_gain))
        self.asphalt_color = rng.uniform(50, 165) + rng.normal(0, 3, 3)
        self.vehicles: list[Vehicle] = []
        self.moving_vehicles: list[Vehicle] = []
        self.roads: list[tuple[Pose2D, float]] = []  # (pose, width)
        self.draw_calls: list[tuple[float, Callable[[], None]]] = []  # (z-order, function)

    def add_road(self, angle: float) -> None:
        """Add a straight road across the scene, with markings and moving vehicles."""
        rng, half_length = self.rng, float(np.hypot(*self.extent))
        x, y = self.extent * rng.uniform(0.15, 0.85, 2)
        road, num_lanes = Pose2D(x, y, angle), int(rng.choice([2, 2, 4, 6]))
        sidewalks = road.build_rectangle(2 * half_length, num_lanes * LANE_WIDTH + rng.uniform(1, 6))
        self.canvas.fill_polygon(sidewalks, self.asphalt_color + rng.uniform(15, 60) + rng.normal(0, 8, 3))
        self.canvas.fill_polygon(road.build_rectangle(2 * half_length, num_lanes * LANE_WIDTH), self.asphalt_color)
        self.reserved_mask.fill_polygon(sidewalks, MASK_VALUE)
        self.roads.append((road, num_lanes * LANE_WIDTH))
        draw_markings(self.canvas, road, num_lanes, half_length, rng)
        start_index = len(self.vehicles)
        for lane_index in range(num_lanes):
            across = (lane_index + 0.5 - num_lanes / 2) * LANE_WIDTH
            along, mean_gap = -half_length, rng.uniform(0.3, 2) if rng.random() < 0.2 else rng.uniform(6, 35)
            while along < half_length:
                along += 5.8 + rng.exponential(mean_gap)
                rotation = math.pi * (across < 0) + rng.normal(0, 0.03)
                self._add_vehicle(sample_vehicle(rng, road.offset_pose(along, across + rng.normal(0, 0.2), rotation)))
        self.moving_vehicles += self.vehicles[start_index:]

    def add_parking_lot(self, angle: float) -> None:
        """Add two rows of partly occupied stalls at a random position, if that area is free."""
        rng, num_stalls, stall_width = self.rng, int(self.rng.integers(4, 12)), self.rng.uniform(2.3, 2.9)
        length, width = num_stalls * stall_width + 2, 2 * _STALL_DEPTH + 7
        if (lot := self._reserve_area(angle, length, width)) is None:
            return
        self.canvas.fill_polygon(lot.build_rectangle(length, width), self.asphalt_color + rng.uniform(-10, 30))
        occupancy = rng.uniform(0.3, 0.95)
        for across in (-_STALL_DEPTH / 2 - 3, _STALL_DEPTH / 2 + 3):
            for stall_index in range(num_stalls + 1):
                along = (stall_index - num_stalls / 2) * stall_width
                self.canvas.fill_polygon(lot.build_rectangle(0.1, _STALL_DEPTH, along, across), (205, 210, 210))
                if stall_index < num_stalls and rng.random() < occupancy:
                    rotation = rng.choice([-1, 1]) * math.pi / 2 + rng.normal(0, 0.04)
                    pose = lot.offset_pose(along + stall_width / 2, across, rotation)
                    self._add_vehicle(sample_vehicle(rng, pose, CAR_TYPES))

    def add_building(self, angle: float) -> None:
        """Add a building at a random position, if that area is free."""
        self._add_structure(draw_building, angle, self.rng.uniform((9, 7, 3), (26, 14, 11)), 2)

    def add_clutter(self, angle: float) -> None:
        """Add a car-sized distractor at a random position, if that area is free."""
        self._add_structure(draw_clutter, angle, self.rng.uniform((0.6, 0.6, 0.5), (6, 3, 2.5)), 0)

    def add_small_distractors(self, angle: float) -> None:
        """Draw a row of small distractors at a random position."""
        draw_small_distractors(self.canvas, self.view, self._sample_pose(angle), self.rng)

    def add_tree(self) -> None:
        """Add a tree at a random position, if the area of its trunk is free."""
        pose, radius = self._sample_pose(0), self.rng.uniform(0.8, 4.5)
        if not self.reserved_mask.compute_coverage(pose.build_rectangle(1, 1)):
            self._add_tree_at(pose, radius)

    def add_roadside_trees(self) -> None:
        """Add trees that overhang the edges of each road."""
        rng, half_length = self.rng, float(np.hypot(*self.extent))
        for road, width in self.roads:
            for along in rng.uniform(-half_length, half_length, round(half_length / 9)):
                self._add_tree_at(road.offset_pose(along, rng.choice([-0.5, 0.5]) * width), rng.uniform(2.5, 5.5))

    def pop_moving_vehicles(self) -> list[Vehicle]:
        """Remove and return the vehicles on roads."""
        removed, self.moving_vehicles = self.moving_vehicles, []
        removed_ids = set(map(id, removed))
        self.vehicles = [vehicle for vehicle in self.vehicles if id(vehicle) not in removed_ids]
        return removed

    def subsample_vehicles(self, max_count: int) -> None:
        """Keep a random subset of at most ``max_count`` vehicles."""
        self.vehicles = [self.vehicles[index] for index in self.rng.permutation(len(self.vehicles))[:max_count]]
        kept_ids = set(map(id, self.vehicles))
        self.moving_vehicles = [vehicle for vehicle in self.moving_vehicles if id(vehicle) in kept_ids]

    def render_scene(self, night: bool, min_visibility: float = 0.1) -> Scene:
        """Finish the image, and label the vehicles whose visibility is at least ``min_visibility``."""
        rng = self.rng
        self.vehicles.sort(key=lambda vehicle: vehicle.pose.y)
        # Trees and buildings also cast shadows on vehicles; a vehicle casts its shadow only on the ground.
        vehicle_shadows = self.canvas.create_mask()
        for vehicle in self.vehicles:
            vehicle_shadows.fill_hull(vehicle.project_vertices(self.view.shadow), MASK_VALUE)
            vehicle_shadows.fill_polygon(vehicle.build_contour((-0.51, 0.51), 1.08, 0.1, 0.2), MASK_VALUE)
        self._apply_shadow(vehicle_shadows.pixels & ~self.shadow_mask.pixels, self.vehicle_shadow_gain)
        for vehicle in self.vehicles:
            draw_vehicle(self.canvas, vehicle, self.view, rng)
        self._apply_shadow(self.shadow_mask.pixels, self.shadow_gain)
        for _, draw_structure in sorted(self.draw_calls, key=lambda call: call[0]):
            draw_structure()
        if night:
            apply_night_lighting(self.canvas, self.moving_vehicles, self.view.parallax, rng)

        image: np.ndarray = cv2.resize(self.canvas.pixels, self.size_wh, interpolation=cv2.INTER_AREA).astype('float32')
        for cell_size, sigma in ((6, 0.05), (1.2, 0.025), (0.3, 0.025)):
            gains = rng.normal(1, sigma * rng.uniform(0.3, 1.8), self._compute_grid_shape(cell_size)).astype(np.float32)
            image *= cv2.resize(gains, self.size_wh, interpolation=cv2.INTER_CUBIC)[..., None]
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 0.8 + self.scale / 60))
        image = image + rng.standard_normal((*image.shape[:2], 1), np.float32) * rng.uniform(1, 4)

        unoccluded_mask = Canvas(~self.occluder_mask.pixels, self.canvas.scale)
        hulls = (compute_convex_hull(vehicle.project_vertices(self.view.parallax)) for vehicle in self.vehicles)
        visibility = np.array([unoccluded_mask.compute_coverage(hull) for hull in hulls], np.float32)
        rboxes = np.array(list(map(self.compute_rbox, self.vehicles)), np.float32).reshape(-1, 5)
        is_labeled = visibility >= min_visibility
        return Scene(image.clip(0, 255).astype(np.uint8), rboxes[is_labeled], visibility[is_labeled])

    def compute_rbox(self, vehicle: Vehicle) -> tuple[float, ...]:
        """Return the rbox, in pixels, that encloses the projected vehicle along its projected heading."""
        angle = math.atan2(math.sin(vehicle.pose.angle) * self.foreshortening[1], math.cos(vehicle.pose.angle))
        vertices = vehicle.project_vertices(self.view.parallax) * self.foreshortening * self.scale
        local_vertices = Pose2D(0, 0, -angle).transform_points(vertices)
        min_xy, max_xy = local_vertices.min(0), local_vertices.max(0)
        return (*Pose2D(0, 0, angle).transform_points([(min_xy + max_xy) / 2])[0], *(max_xy - min_xy), angle)

    def _apply_shadow(self, mask: np.ndarray, gain: float) -> None:
        cv2.copyTo(cv2.convertScaleAbs(self.canvas.pixels, alpha=gain), mask, self.canvas.pixels)

    def _add_tree_at(self, pose: Pose2D, radius: float) -> None:
        position, height = np.array(pose[:2]), 1.4 * radius
        self.shadow_mask.fill_circle(position + self.view.shadow * height, radius, MASK_VALUE)
        crown = position + self.view.parallax * height
        self.draw_calls.append((math.inf, partial(draw_tree, self.canvas, self.occluder_mask, crown, radius, self.rng)))

    def _add_structure(self, draw_function: Callable, angle: float, size_lwh: np.ndarray, margin: float) -> None:
        length, width, height = size_lwh
        if (pose := self._reserve_area(angle, length + margin, width + margin)) is not None:
            footprint = pose.build_rectangle(length, width)
            for mask, displacement in ((self.shadow_mask, self.view.shadow), (self.occluder_mask, self.view.parallax)):
                mask.fill_hull(np.concatenate([footprint, footprint + displacement * height]), MASK_VALUE)
            draw_structure = partial(draw_function, self.canvas, self.view, pose, tuple(size_lwh), self.rng)
            self.draw_calls.append((pose.y, draw_structure))

    def _add_vehicle(self, vehicle: Vehicle) -> None:
        """Add ``vehicle``, unless it is outside the scene or too close to another one."""
        pose, length, width, _ = vehicle
        is_in_scene = (np.abs(pose[:2] - self.extent / 2) < self.extent / 2 + length / 2).all()
        if is_in_scene and not self.vehicle_mask.compute_coverage(pose.build_rectangle(length + 1, width + 0.2)):
            self.vehicle_mask.fill_polygon(pose.build_rectangle(length, width), MASK_VALUE)
            self.vehicles.append(vehicle)

    def _reserve_area(self, angle: float, length: float, width: float) -> Pose2D | None:
        pose = self._sample_pose(angle)
        if self.reserved_mask.compute_coverage(footprint := pose.build_rectangle(length, width)):
            return None
        self.reserved_mask.fill_polygon(footprint, MASK_VALUE)
        return pose

    def _sample_pose(self, angle: float) -> Pose2D:
        x, y = self.extent * self.rng.random(2)
        return Pose2D(x, y, angle)

    def _compute_grid_shape(self, cell_size: float) -> tuple[int, int]:
        return int(self.extent[1] / cell_size) + 2, int(self.extent[0] / cell_size) + 2
