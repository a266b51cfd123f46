from unittest import mock

import cv2
import numpy as np
import pytest

from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.ops.similarity import estimate_camera_motion, make_thumbnail
from aerial_plugin.tracking.camera_motion import CameraMotionEstimator

FRAME_WH = 320, 240
POINTS = np.array([(60.0, 50), (260, 60), (160, 190)])


@pytest.fixture(scope='module')
def ground_image():
    return make_scene(3, (640, 520), 6).image


def track_points(ground_image, cameras):
    """Return the estimated and the true positions in the last frame of the first frame's ``POINTS``."""
    estimator, points, rng = CameraMotionEstimator(), POINTS, np.random.default_rng(0)
    for camera in cameras:
        noise = rng.integers(0, 12, (*FRAME_WH[::-1], 3), np.uint8)
        frame = cv2.add(cv2.warpPerspective(ground_image, camera, FRAME_WH), noise)
        points = estimator.estimate_motion(frame).transform_points(points)
    return points, cv2.perspectiveTransform(POINTS[None] - 0.5, cameras[-1] @ np.linalg.inv(cameras[0]))[0] + 0.5


def build_camera(degrees=0.0, shift=(0, 0), tilt=0.0):
    rotation = np.vstack([cv2.getRotationMatrix2D((320, 260), degrees, 1), (0, 0, 1)])
    return np.array([[1, 0, shift[0] - 160], [0, 1, shift[1] - 140], [0, tilt, 1 - 260 * tilt]]) @ rotation


def test_estimator_tracks_rotation_and_tilt(ground_image):
    cameras = [build_camera(60 * t, (30 * t, -20 * t), 8e-4 * t) for t in np.linspace(0, 1, 90)]
    actual, expected = track_points(ground_image, cameras)
    assert np.abs(expected - POINTS).max() > 80 and np.abs(actual - expected).max() < 2


def test_estimator_does_not_drift_while_hovering(ground_image):
    rng = np.random.default_rng(1)
    cameras = [build_camera(rng.normal(0, 0.3), rng.normal(0, 1.5, 2)) for _ in range(600)]
    actual, expected = track_points(ground_image, cameras)
    assert np.abs(actual - expected).max() < 0.3


def test_estimator_reports_a_scene_cut_for_new_content_or_size(ground_image):
    estimator, blank = CameraMotionEstimator(), np.full((240, 320, 3), 30, np.uint8)
    frames = ground_image[:240, :320], ground_image[2:242, :320], blank, blank, blank[:200]
    motions = [estimator.estimate_motion(frame) for frame in frames]
    assert [(motion.is_aligned, motion.is_scene_cut) for motion in motions] == [(1, 0), (1, 0), (0, 1), (0, 0), (0, 1)]
    assert np.array_equal(motions[2].transform_points(POINTS), POINTS)


@pytest.mark.parametrize('fusion_scale, expected_num_fits', [(1, 3), (0.5, 6)])
def test_estimator_fits_once_per_frame_and_scale(ground_image, fusion_scale, expected_num_fits):
    frames = [ground_image[top : top + 240, :320] for top in range(0, 12, 3)]
    expected = [motion.homography for motion in map(CameraMotionEstimator().estimate_motion, frames)]
    thumbnails = [make_thumbnail(cv2.resize(frame, None, fx=fusion_scale, fy=fusion_scale)) for frame in frames]
    with mock.patch.object(cv2, 'estimateAffine2D', wraps=cv2.estimateAffine2D) as fit_affine:
        for previous, current in zip(thumbnails, thumbnails[1:]):
            estimate_camera_motion(previous, current)
        actual = [motion.homography for motion in map(CameraMotionEstimator().estimate_motion, frames, thumbnails)]
    assert fit_affine.call_count == expected_num_fits and np.array_equal(actual, expected)
