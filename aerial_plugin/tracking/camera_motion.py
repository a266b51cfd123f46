"""The motion of the ground in the image between consecutive frames."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ..ops.similarity import (
    CUT_SIMILARITY,
    Thumbnail,
    compute_bhattacharyya,
    estimate_camera_motion,
    estimate_homography,
    make_thumbnail,
)

# The keyframe is replaced once a corner has moved by this fraction of the diagonal.
_MAX_KEYFRAME_SHIFT = 0.08


class CameraMotion(NamedTuple):
    """The transform of the ground from the previous frame's pixels to the current frame's."""

    affine: np.ndarray  # (2, 3), as the fusion estimates it
    homography: np.ndarray  # (3, 3). A product of these does not drift while the camera hovers
    size_wh: tuple[int, int]
    is_aligned: bool = True  # if False, the camera is assumed to be static
    is_scene_cut: bool = False

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Return the current positions of the previous frame's ``(N, 2)`` ground points."""
        # The homography is valid only inside the frame, and diverges far outside it.
        clipped = points.clip(0, self.size_wh)
        return _project_points(clipped, self.homography) + (points - clipped) @ self.affine[:, :2].T


class CameraMotionEstimator:
    """Estimates the camera motion of one video. Frames are aligned with a keyframe, so errors do not accumulate."""

    def __init__(self) -> None:
        self._previous: Thumbnail | None = None
        self._size_wh = 0, 0

    def estimate_motion(self, image: np.ndarray, fusion_thumbnail: Thumbnail | None = None) -> CameraMotion:
        """Advance to the next frame, and return the motion into it.

        Args:
            image: The ``(H, W, 3)`` frame.
            fusion_thumbnail: The fusion's thumbnail. If it equals that of ``image``, its cached estimate is reused.
        """
        previous, current, size_wh = self._previous, make_thumbnail(image), (image.shape[1], image.shape[0])
        if fusion_thumbnail is not None and fusion_thumbnail.is_equal(current):
            current = fusion_thumbnail
        is_resized, self._previous, self._size_wh = size_wh != self._size_wh, current, size_wh
        affine = None if previous is None or is_resized else estimate_camera_motion(previous, current)
        if affine is None:
            self._keyframe, self._from_keyframe = current, np.eye(3)
            is_cut = previous is not None and (is_resized or compute_bhattacharyya(previous, current) < CUT_SIMILARITY)
            return CameraMotion(np.eye(2, 3), np.eye(3), size_wh, previous is None, is_cut)
        initial_estimate = np.vstack([affine, (0, 0, 1)]) @ self._from_keyframe
        residual = estimate_homography(_warp_thumbnail(self._keyframe, initial_estimate), current)
        from_keyframe = initial_estimate if residual is None else residual @ initial_estimate
        homography, self._from_keyframe = from_keyframe @ np.linalg.inv(self._from_keyframe), from_keyframe
        corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], float) * size_wh
        corner_shift = np.abs(_project_points(corners, from_keyframe) - corners).max()
        if residual is None or corner_shift > _MAX_KEYFRAME_SHIFT * np.hypot(*size_wh):
            self._keyframe, self._from_keyframe = current, np.eye(3)
        return CameraMotion(affine, homography, size_wh)


def _project_points(points: np.ndarray, homography: np.ndarray) -> np.ndarray:
    homogeneous = points @ homography[:, :2].T + homography[:, 2]
    return homogeneous[:, :2] / homogeneous[:, 2:]


def _warp_thumbnail(thumbnail: Thumbnail, homography: np.ndarray) -> Thumbnail:
    """Apply a ``homography`` that is given in source pixels."""
    factor, size_wh = thumbnail.downscale_factor, thumbnail.pixels.shape[::-1]
    to_source = np.array([[factor, 0, factor / 2], [0, factor, factor / 2], [0, 0, 1]])
    matrix = np.linalg.inv(to_source) @ homography @ to_source
    pixels = cv2.warpPerspective(thumbnail.pixels, matrix, size_wh, borderMode=cv2.BORDER_REPLICATE)
    return replace(thumbnail, pixels=pixels)
