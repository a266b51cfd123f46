"""Seeded occluders for a real video: checkered planks that are fixed to the ground. No training data has this shape."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from aerial_plugin.ops.packing import zoom_image

# A texture, and its homography to the first frame.
type Plank = tuple[np.ndarray, np.ndarray]
_COVERED_FRACTION = 0.15
_REFILL_INTERVAL = 20  # frames
_TEXTURE_CORNERS = np.array([(0, 0), (128, 0), (128, 32), (0, 32)], np.float32)


def estimate_homographies(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the homography from the first frame to each. It is slower and more precise than the fusion's alignment."""
    gray_frames = [cv2.cvtColor(zoom_image(frame, 0.5), cv2.COLOR_BGR2GRAY) for frame in frames]
    homographies = [np.eye(3)]
    for previous, current in pairwise(gray_frames):
        starts = cv2.goodFeaturesToTrack(previous, 200, 0.003, 12)
        ends, status, _ = cv2.calcOpticalFlowPyrLK(previous, current, starts, starts.copy())
        step = cv2.findHomography(2 * starts[status > 0], 2 * ends[status > 0], cv2.RANSAC, 0.5)[0]
        homographies.append(step @ homographies[-1])
    return homographies


def add_planks(frames: Sequence[np.ndarray], vehicle_size: float, seed: int = 0) -> Iterator[np.ndarray]:
    """Cover about 15% of each frame's copy with planks, 0.8 to 1.6 times ``vehicle_size`` wide and 3 to 6 long."""
    rng, homographies, size_wh = np.random.default_rng(seed), estimate_homographies(frames), frames[0].shape[1::-1]
    planks: list[Plank] = []
    for homography in homographies[::_REFILL_INTERVAL]:
        while (_draw_planks(np.zeros(size_wh[::-1], np.uint8), planks, homography) > 0).mean() < _COVERED_FRACTION:
            colors = rng.uniform(40, 200, 3) * [[1], [rng.uniform(0.6, 0.9)]]
            texture = colors[(np.mgrid[:32, :128] // 8).sum(0) % 2].astype(np.uint8)
            plank_size = vehicle_size * rng.uniform((3, 0.8), (6, 1.6))
            center, degrees = rng.random(2) * size_wh, math.degrees(rng.uniform(0, math.pi))
            corners = cv2.boxPoints((center.tolist(), plank_size.tolist(), degrees))[[1, 2, 3, 0]]
            planks.append((texture, np.linalg.inv(homography) @ cv2.getPerspectiveTransform(_TEXTURE_CORNERS, corners)))
    return (_draw_planks(frame.copy(), planks, homography) for frame, homography in zip(frames, homographies))


def _draw_planks(image: np.ndarray, planks: Sequence[Plank], homography: np.ndarray) -> np.ndarray:
    for texture, plank_homography in planks:
        matrix = homography @ plank_homography
        corners = np.column_stack([_TEXTURE_CORNERS, np.ones(4)]) @ matrix.T
        if (corners[:, 2] * corners[0, 2] <= 0).any():  # a corner is behind the camera
            continue
        corners = (corners[:, :2] / corners[:, 2:]).clip(0, image.shape[1::-1]).astype(int)
        (left, top), (right, bottom) = corners.min(0), corners.max(0)
        if right > left and bottom > top:
            window = np.ascontiguousarray(image[top:bottom, left:right])
            matrix = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ matrix
            source = texture if image.ndim == 3 else texture[..., 0].copy()
            cv2.warpPerspective(source, matrix, window.shape[1::-1], window, borderMode=cv2.BORDER_TRANSPARENT)
            image[top:bottom, left:right] = window
    return image
