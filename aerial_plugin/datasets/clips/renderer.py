"""Renders objects that move between a background and a foreground layer, with a moving camera.

Shapes: T frames, N objects. Coordinates are in pixels of the background, unless stated otherwise.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...ops import rboxes_to_quads, sparse_rotated_iou, warp_rboxes
from ...ops.packing import GREY

# The points at which visibility is sampled, relative to the box center, in fractions of its sides.
_SAMPLE_GRID = np.stack(np.meshgrid(np.linspace(-0.45, 0.45, 9), np.linspace(-0.35, 0.35, 3)), -1).reshape(-1, 2)
# An object counts as observed once this fraction of it is visible.
_MIN_OBSERVED_FRACTION = 0.5
# Two objects collide if one covers more than this fraction of the other.
_MAX_OVERLAP = 0.05


class MovingObject(NamedTuple):
    """An object of a clip. Without a sprite, it is part of the background."""

    rbox: np.ndarray  # (5,)
    offsets: np.ndarray  # (T, 2) from the center of ``rbox``
    present: np.ndarray  # (T,)
    sprite: np.ndarray | None = None  # (h, w, C + 1) floats: premultiplied color, then opacity
    sprite_origin: np.ndarray | None = None  # (2,): the top left corner at zero offset

    @classmethod
    def from_static_box(cls, rbox: np.ndarray, num_frames: int) -> MovingObject:
        """Create an object that is part of the background in all frames."""
        return cls(rbox, np.zeros((num_frames, 2)), np.ones(num_frames, bool))


class SceneLayers(NamedTuple):
    """The static images of a clip."""

    background: np.ndarray  # (H, W, C), shadows included
    illumination: np.ndarray  # (H, W): the brightness gain that those shadows apply to sprites
    foreground: np.ndarray  # (H, W, C): the occluders
    opacity: np.ndarray  # (H, W) of the foreground, from 0 to 1
    parallax: Sequence[float] | np.ndarray = (0.0, 0.0)  # the foreground's displacement per frame


class Clip(NamedTuple):
    """Frames, and each object's box in each frame."""

    frames: list[np.ndarray]
    rboxes: np.ndarray  # (T, N, 5), in frame pixels
    visibility: np.ndarray  # (T, N): the unoccluded fraction
    in_frame: np.ndarray  # (T, N): the fraction inside the frame; 0 while the object is absent
    cameras: np.ndarray  # (T, 2, 3) from the background to each frame

    @property
    def is_known(self) -> np.ndarray:
        """``(T, N)``: whether an object is observed in a frame, or has been since it entered the frame."""
        is_known = self.visibility * self.in_frame >= _MIN_OBSERVED_FRACTION
        for index in range(1, len(is_known)):
            is_known[index] |= is_known[index - 1] & (self.in_frame[index] > 0)
        return is_known


def render_clip(
    layers: SceneLayers,
    objects: Sequence[MovingObject],
    cameras: np.ndarray,
    size_wh: Sequence[int],
    rng: np.random.Generator,
) -> Clip:
    """Render one frame of ``size_wh`` for each of the ``(T, 2, 3)`` background-to-frame matrices in ``cameras``."""
    num_frames, num_channels = len(cameras), layers.background.shape[2]
    alpha = np.repeat((layers.opacity * 255).round().astype(np.uint8)[..., None], num_channels, 2)
    overlay = ~alpha, cv2.multiply(layers.foreground, alpha, scale=1 / 255)
    shifts = (np.arange(num_frames)[:, None] * layers.parallax).round().astype(int)
    noise = rng.integers(0, rng.integers(2, 9), (size_wh[1] + 64, size_wh[0], num_channels), np.int8)
    frames = []
    for index, (camera, shift) in enumerate(zip(cameras, shifts)):
        image = layers.background.copy()
        for _, offsets, present, sprite, sprite_origin in objects:
            if sprite is not None and sprite_origin is not None and present[index]:
                _blend_sprite(image, sprite, sprite_origin + offsets[index], layers.illumination)
        transparency, foreground = (np.roll(layer, shift[::-1], (0, 1)) if shift.any() else layer for layer in overlay)
        image = cv2.add(cv2.multiply(image, transparency, scale=1 / 255), foreground)
        # Pixel centers are at integers in OpenCV, and at half-integers in box coordinates.
        matrix = np.column_stack([camera[:, :2], camera[:, 2] + camera[:, :2].sum(1) / 2 - 0.5])
        frame = cv2.warpAffine(image, matrix, tuple(size_wh), borderValue=(GREY,) * 4)
        frames.append(np.atleast_3d(cv2.add(frame, noise[rng.integers(64) :][: size_wh[1]], dtype=cv2.CV_8U)))

    tracks = _compute_tracks(objects, num_frames)
    rboxes = warp_rboxes(tracks.reshape(-1, 5), cameras.repeat(len(objects), 0)).reshape(tracks.shape).astype('float32')
    foreground_points = (_compute_sample_points(tracks) - shifts[:, None, None]).astype(int)
    x, y = np.moveaxis(foreground_points % layers.opacity.shape[::-1], -1, 0)
    frame_points = _compute_sample_points(rboxes)
    is_present = np.array([moving_object.present for moving_object in objects], bool).reshape(-1, num_frames).T
    in_frame = ((frame_points > 0) & (frame_points < size_wh)).all(3).mean(2) * is_present
    return Clip(frames, rboxes, 1 - layers.opacity[y, x].mean(2), in_frame, cameras)


def sample_cameras(
    rng: np.random.Generator, num_frames: int, background_size_wh: Sequence[int], size_wh: Sequence[int]
) -> np.ndarray:
    """Sample ``(T, 2, 3)`` background-to-frame matrices that pan within the margin, rotate, zoom and jitter."""
    times = np.linspace(-1, 1, num_frames)
    margins = (np.array(background_size_wh) - size_wh) / 2
    centers = np.array(background_size_wh) / 2 + times[:, None] * margins * rng.uniform(-0.8, 0.8, 2)
    centers += rng.normal(0, rng.uniform(0, 0.8), (num_frames, 2)).cumsum(0) / 2
    factors = np.exp(times * (rng.normal(0, 0.025) + 1j * rng.normal(0, 0.04)))  # scale and rotation
    linear = np.stack([factors.real, -factors.imag, factors.imag, factors.real], 1).reshape(-1, 2, 2)
    return np.concatenate([linear, np.array(size_wh)[:, None] / 2 - linear @ centers[..., None]], 2)


def sample_trajectory(rng: np.random.Generator, num_frames: int, heading: float, speed: float) -> np.ndarray:
    """Sample ``(T, 2)`` offsets from the middle frame, at about ``speed`` per frame, or starting or stopping."""
    start = rng.uniform(0.1, 0.7) * num_frames
    ramp = ((np.arange(num_frames) - start) / rng.uniform(0.1, 0.5) / num_frames).clip(0, 1)
    speeds = speed * [1 + rng.normal(0, 0.15) * ramp, ramp, 1 - ramp][rng.choice(3, p=(0.7, 0.2, 0.1))]
    headings = heading + np.linspace(-1, 1, num_frames) * rng.normal(0, 0.04)
    offsets = (speeds[:, None] * np.stack([np.cos(headings), np.sin(headings)], 1)).cumsum(0)
    return offsets - offsets[num_frames // 2]


def filter_collisions(objects: Sequence[MovingObject]) -> list[int]:
    """Return the indices of the objects to keep, so that no object with a sprite collides with an earlier one."""
    if not objects:
        return []
    rboxes = _compute_tracks(objects, len(objects[0].offsets)).reshape(-1, 5)
    frame_indices, object_indices = np.divmod(np.arange(len(rboxes)), len(objects))
    i, j, overlaps = sparse_rotated_iou(rboxes, rboxes, frame_indices, frame_indices, 'iof')
    collisions = np.zeros((len(objects),) * 2, bool)
    collisions[object_indices[i[overlaps > _MAX_OVERLAP]], object_indices[j[overlaps > _MAX_OVERLAP]]] = True
    collisions |= collisions.T
    keep_indices: list[int] = []
    for index, moving_object in enumerate(objects):
        if moving_object.sprite is None or not collisions[index, keep_indices].any():
            keep_indices.append(index)
    return keep_indices


def extract_sprite(image: np.ndarray, rbox: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a feathered sprite of the pixels in ``rbox`` and its origin, or ``None`` near the image border."""
    quad = rboxes_to_quads(rbox * (1, 1, 1.05, 1.1, 1))
    min_xy, max_xy = np.floor(quad.min(0) - 2).astype(int), np.ceil(quad.max(0) + 2).astype(int)
    if (min_xy < 0).any() or (max_xy > image.shape[1::-1]).any():
        return None
    mask = np.zeros((max_xy - min_xy)[::-1], np.float32)
    cv2.fillConvexPoly(mask, (quad - min_xy - 0.5).round().astype(np.int32), (1.0,))
    opacity = cv2.blur(mask, (3, 3))[..., None]
    return np.concatenate([image[min_xy[1] : max_xy[1], min_xy[0] : max_xy[0]] * opacity, opacity], 2), min_xy


def _compute_tracks(objects: Sequence[MovingObject], num_frames: int) -> np.ndarray:
    """Return the ``(T, N, 5)`` rboxes on the background."""
    tracks = np.zeros((num_frames, len(objects), 5))
    for index, moving_object in enumerate(objects):
        tracks[:, index] = moving_object.rbox
        tracks[:, index, :2] += moving_object.offsets
    return tracks


def _compute_sample_points(rboxes: np.ndarray) -> np.ndarray:
    offsets = (rboxes[..., None, 2:4] * _SAMPLE_GRID) @ (1, 1j) * np.exp(1j * rboxes[..., 4:])
    return rboxes[..., None, :2] + np.stack([offsets.real, offsets.imag], -1)


def _blend_sprite(image: np.ndarray, sprite: np.ndarray, origin: np.ndarray, illumination: np.ndarray) -> None:
    left, top = (max(math.floor(value), 0) for value in origin)
    right, bottom = (max(math.ceil(value), 0) for value in origin + sprite.shape[1::-1])
    window = image[top:bottom, left:right]
    if window.size:
        matrix = np.array([[1, 0, origin[0] - left], [0, 1, origin[1] - top]])
        warped = cv2.warpAffine(sprite, matrix, window.shape[1::-1])
        window[:] = window * (1 - warped[..., -1:]) + warped[..., :-1] * illumination[top:bottom, left:right, None]
