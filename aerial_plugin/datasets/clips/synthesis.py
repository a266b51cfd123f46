"""Synthesizes a clip from one labeled still image."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np

from .renderer import (
    Clip,
    MovingObject,
    SceneLayers,
    extract_sprite,
    filter_collisions,
    render_clip,
    sample_cameras,
    sample_trajectory,
)

# (N, K, 2) convex polygons and their (N, 3) colors.
type ColoredPolygons = tuple[np.ndarray, np.ndarray]

# In object sizes per frame: from slow traffic at 30 fps to fast traffic at 10 fps.
_SPEED_RANGE = 0.06, 0.35
_MAX_COPIES, _MAX_OCCLUDERS = 24, 10
_CIRCLE_ANGLES = np.linspace(0, 2 * math.pi, 16, endpoint=False)
_FOLIAGE_COLOR = np.array([45, 90, 55])


def synthesize_clip(
    image: np.ndarray,
    rboxes: np.ndarray,
    is_copyable: np.ndarray,
    num_frames: int,
    size_wh: Sequence[int],
    rng: np.random.Generator,
) -> tuple[Clip, np.ndarray]:
    """Add camera motion, moving copies of objects and occluders to an image.

    The original objects stay static, because the background behind them is unknown. A copy moves along its long axis
    or is stationary, and may appear or disappear abruptly. Occluders lie on the trajectories.

    Args:
        image: ``(H, W, 3)`` uint8.
        rboxes: ``(N, 5)``, with ``w`` the long side.
        is_copyable: ``(N,)`` mask of the objects that may be copied.
        num_frames: The length of the clip.
        size_wh: The size of its frames.
        rng: The source of all randomness.

    Returns:
        The clip, and for each of its objects the row of ``rboxes`` that it comes from.
    """
    objects, source_rows = [MovingObject.from_static_box(rbox, num_frames) for rbox in rboxes], list(range(len(rboxes)))
    relative_speed = math.exp(rng.uniform(*np.log(_SPEED_RANGE)))
    for row in rng.choice(is_copyable.nonzero()[0], _MAX_COPIES) if is_copyable.any() else ():
        if (copy := _copy_object(image, rboxes[row], num_frames, relative_speed, rng)) is not None:
            objects.append(copy)
            source_rows.append(row)
    keep_indices = filter_collisions(objects)
    objects = [objects[index] for index in keep_indices]
    cameras = sample_cameras(rng, num_frames, image.shape[1::-1], size_wh)
    clip = render_clip(_build_layers(image, objects, rng), objects, cameras, size_wh, rng)
    return clip, np.array(source_rows, int)[keep_indices]


def _copy_object(
    image: np.ndarray, rbox: np.ndarray, num_frames: int, relative_speed: float, rng: np.random.Generator
) -> MovingObject | None:
    if (sprite := extract_sprite(image, rbox)) is None:
        return None
    size, heading = math.sqrt(rbox[2] * rbox[3]), rbox[4] + math.pi * rng.integers(2)
    # The road often continues beside an object and along its heading.
    direction = np.array([math.cos(heading), math.sin(heading)])
    nearby_position = rbox[:2] + rng.normal(0, 4 * size) * direction + rng.normal(0, size, 2)
    position = nearby_position if rng.random() < 0.5 else rng.uniform(0.1, 0.9, 2) * image.shape[1::-1]
    speed = size * relative_speed * rng.uniform(0.5, 1.5) * (rng.random() < 0.85)
    is_before_event, event_key = np.arange(num_frames) < rng.integers(num_frames), rng.random()
    # At a low frame rate, a stationary object may be absent from the next frame. A moving one rarely disappears.
    disappear_prob = 0.08 if speed else 0.6
    present = is_before_event if event_key < disappear_prob else ~is_before_event | (event_key >= disappear_prob + 0.1)
    offsets = sample_trajectory(rng, num_frames, heading, speed) + position - rbox[:2]
    return MovingObject(rbox, offsets, present, *sprite)


def _build_layers(image: np.ndarray, objects: Sequence[MovingObject], rng: np.random.Generator) -> SceneLayers:
    height, width = image.shape[:2]
    foreground, (opacity, shadow_mask) = image.copy(), np.zeros((2, height, width), np.uint8)
    shadow_direction = rng.normal(0, 0.5, 2)
    targets = [target for target in objects if rng.random() < (0.6 if target.sprite is not None else 0.05)]
    for rbox, offsets, *_ in targets[-_MAX_OCCLUDERS:]:
        radius = min(math.sqrt(rbox[2] * rbox[3]) * rng.uniform(0.4, 1.6), min(height, width) / 4)
        frame_index = rng.integers(len(offsets) // 2, len(offsets))
        center = rbox[:2] + offsets[frame_index] + rng.normal(0, 0.4 * radius, 2)
        polygons, colors = (_sample_tree if rng.random() < 0.6 else _sample_roof)(center, radius, rng)
        for polygon, color in zip(polygons.astype(np.int32), colors.tolist()):
            cv2.fillConvexPoly(foreground, polygon, color)
            cv2.fillConvexPoly(opacity, polygon, (255,))
            cv2.fillConvexPoly(shadow_mask, polygon + (shadow_direction * radius).astype(np.int32), (255,))
    for cell_size in (2, 7):
        gains = rng.normal(1, rng.uniform(0, 0.25), (height // cell_size + 1, width // cell_size + 1))
        texture = cv2.resize(gains.astype(np.float32), (width, height))
        foreground = (foreground * texture[..., None]).clip(0, 255).astype(np.uint8)
    illumination = 1 - cv2.blur(shadow_mask, (3, 3)).astype(np.float32) * (rng.uniform(0, 0.6) / 255)
    parallax = rng.normal(0, 1.2, 2) * (rng.random() < 0.3)
    background = (image * illumination[..., None]).astype(np.uint8)
    foreground = cv2.blur(foreground, (2, 2)).reshape(image.shape)
    return SceneLayers(background, illumination, foreground, cv2.blur(opacity, (2, 2)) / np.float32(255), parallax)


def _sample_tree(center: np.ndarray, radius: float, rng: np.random.Generator) -> ColoredPolygons:
    """Sample circles of foliage, dense or with gaps."""
    if rng.random() < 0.7:
        color = _FOLIAGE_COLOR * rng.uniform(0.3, 1.7) + rng.normal(0, 12, 3)
    else:
        color = rng.uniform(20, 200) + rng.normal(0, 15, 3)
    num_circles = rng.integers(15, 70)
    centers = center + rng.normal(0, 0.45 * radius, (num_circles, 2)).clip(-radius, radius)
    radii = rng.uniform(0.05, rng.uniform(0.15, 0.45), num_circles) * radius + 1
    radii[0], centers[0] = radius * rng.uniform(0, 0.9), center
    polygons = centers[:, None] + radii[:, None, None] * _compute_unit_vectors(_CIRCLE_ANGLES)
    return polygons, color * rng.uniform(0.6, 1.4, (num_circles, 1))


def _sample_roof(center: np.ndarray, radius: float, rng: np.random.Generator) -> ColoredPolygons:
    """Sample one polygon of a uniform color."""
    angles = np.sort(rng.uniform(0, 2 * math.pi, rng.integers(5, 9)))
    color = rng.uniform(15, 235) + rng.normal(0, rng.uniform(0, 40), (1, 3))
    return center + 1.3 * radius * _compute_unit_vectors(angles)[None], color


def _compute_unit_vectors(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], 1)
