"""Synthetic videos in which trees occlude moving vehicles."""

from __future__ import annotations

import math

import cv2
import numpy as np

from ..clips.renderer import (
    Clip,
    MovingObject,
    SceneLayers,
    filter_collisions,
    render_clip,
    sample_cameras,
    sample_trajectory,
)
from .canvas import Canvas, Pose2D
from .scene import SceneBuilder, generate_layout
from .vehicles import Vehicle, draw_vehicle

FRAME_RATE = 25
_SPEED_RANGE = 4, 14  # meters per second
# The scene is this much larger than the frame, as a margin for camera motion.
_SCENE_SIZE_RATIO = 1.4


def make_video(
    seed: int,
    length: int = 75,
    size: tuple[int, int] = (640, 512),
    pixels_per_metre: float | None = None,
    tilt: float = 0.0,
    avenues: bool = True,
) -> Clip:
    """Render a deterministic video of ``length`` frames, with each vehicle's box and visibility in each frame.

    ``avenues`` adds trees that overhang the roads. The other arguments are as for :func:`.make_scene`.
    """
    rng = np.random.default_rng([seed, 2])
    scene_size_wh = round(size[0] * _SCENE_SIZE_RATIO), round(size[1] * _SCENE_SIZE_RATIO)
    builder = generate_layout(rng, scene_size_wh, pixels_per_metre, tilt)
    if avenues:
        builder.add_roadside_trees()
    moving_vehicles = builder.pop_moving_vehicles()
    scene = builder.render_scene(night=False, min_visibility=0)
    shadow, opacity = (
        cv2.resize(mask.pixels, scene_size_wh, interpolation=cv2.INTER_AREA) / np.float32(255)
        for mask in (builder.shadow_mask, builder.occluder_mask)
    )
    layers = SceneLayers(scene.image, 1 - shadow * (1 - builder.shadow_gain), scene.image, opacity)

    objects = [MovingObject.from_static_box(rbox, length) for rbox in scene.rboxes]
    mean_speed = rng.uniform(*_SPEED_RANGE) / FRAME_RATE
    for vehicle in moving_vehicles:
        trajectory = sample_trajectory(rng, length, vehicle.pose.angle, mean_speed * rng.uniform(0.85, 1.15))
        rbox, offsets = np.array(builder.compute_rbox(vehicle)), trajectory * builder.scale * builder.foreshortening
        objects.append(MovingObject(rbox, offsets, np.ones(length, bool), *_render_sprite(builder, vehicle)))
    objects = [objects[index] for index in filter_collisions(objects)]
    return render_clip(layers, objects, sample_cameras(rng, length, scene_size_wh, size), size, rng)


def _render_sprite(builder: SceneBuilder, vehicle: Vehicle) -> tuple[np.ndarray, np.ndarray]:
    """Return the sprite of a vehicle with its shadow, and the sprite's origin in scene pixels."""
    scales_xy, radius = builder.scale * builder.foreshortening, vehicle.length / 2 + 2 + vehicle.spec.height * 1.5
    origin = np.floor((np.array(vehicle.pose[:2]) - radius) * scales_xy)
    size_wh = np.ceil(2 * radius * scales_xy).astype(int)
    x, y = vehicle.pose[:2] - origin / scales_xy
    vehicle = vehicle._replace(pose=Pose2D(x, y, vehicle.pose.angle))
    width, height = (size_wh / scales_xy * builder.canvas.scale).round().astype(int)
    # The difference between renderings on black and on white is the transparency.
    seed, renderings = builder.rng.integers(1 << 31), []
    for background in (0, 255):
        canvas = Canvas(np.full((height, width, 3), background, np.uint8), builder.canvas.scale)
        canvas.fill_hull(vehicle.project_vertices(builder.view.shadow), (background * builder.vehicle_shadow_gain,) * 3)
        draw_vehicle(canvas, vehicle, builder.view, np.random.default_rng(seed))
        renderings.append(cv2.resize(canvas.pixels, size_wh.tolist(), interpolation=cv2.INTER_AREA).astype(np.float32))
    opacity = 1 - (renderings[1] - renderings[0])[..., :1] / 255
    return cv2.GaussianBlur(np.concatenate([renderings[0], opacity], 2), (3, 3), math.sqrt(0.2)), origin
