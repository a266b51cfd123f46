import cv2
import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.ops.similarity import (
    compute_bhattacharyya,
    compute_fusion_weight,
    compute_normalized_mutual_information,
    estimate_camera_motion,
    make_thumbnail,
)


def build_thumbnail(*rows):
    return make_thumbnail(np.array(rows, np.uint8)[..., None])


def test_fusion_weight_matches_the_paper():
    assert compute_fusion_weight(0.7109) == pytest.approx(0.6536, abs=5e-5)


def test_bhattacharyya_matches_a_worked_example():
    assert compute_bhattacharyya(build_thumbnail([0, 0, 9, 9]), build_thumbnail([9, 9, 0, 0])) == pytest.approx(1)
    assert compute_bhattacharyya(build_thumbnail([0, 0, 9, 9]), build_thumbnail([0, 7, 7, 7])) == pytest.approx(
        0.125**0.5
    )


def test_mutual_information_matches_scikit_learn():
    a = np.random.randint(0, 20, (60, 60))
    b = a // 2 + np.random.randint(0, 3, a.shape)
    expected = mutual_info_score(a.ravel(), b.ravel()) / mutual_info_score(a.ravel(), a.ravel())
    assert compute_normalized_mutual_information(build_thumbnail(*a), build_thumbnail(*b)) == pytest.approx(
        expected, abs=1e-5
    )
    assert compute_normalized_mutual_information(build_thumbnail([5, 5]), build_thumbnail([5, 6])) == 1


@pytest.mark.parametrize('seed', range(6))
def test_camera_motion_has_subpixel_accuracy(seed, scene):
    rng = np.random.default_rng(seed)
    matrix = cv2.getRotationMatrix2D((240, 176), rng.uniform(-2, 2), rng.uniform(0.98, 1.02))
    matrix[:, 2] += rng.uniform(-12, 12, 2)
    warped = cv2.warpAffine(scene.image, matrix, (480, 352), borderMode=cv2.BORDER_REFLECT)
    points = np.array([(100, 80, 1), (380, 80, 1), (240, 280, 1)])
    actual = estimate_camera_motion(make_thumbnail(scene.image), make_thumbnail(warped))
    np.testing.assert_allclose((points + (0.5, 0.5, 0)) @ actual.T - 0.5, points @ matrix.T, atol=0.4)


def test_camera_motion_is_cached_for_one_previous_frame(scene):
    first, second, current = (make_thumbnail(scene.image[:, left : left + 400]) for left in (0, 4, 8))
    assert estimate_camera_motion(first, current) is estimate_camera_motion(first, current)
    actual = [estimate_camera_motion(previous, current)[0, 2] for previous in (first, second)]
    assert actual == pytest.approx([-8, -4], abs=0.4)


def test_camera_motion_is_none_for_unrelated_or_blank_frames(scene):
    for unrelated in (make_scene(1, (480, 352)).image, scene.image[::-1].copy()):
        assert estimate_camera_motion(make_thumbnail(scene.image), make_thumbnail(unrelated)) is None
    for shape in ((352, 480, 3), (1, 1, 3), (2, 5000, 3)):
        assert estimate_camera_motion(*[make_thumbnail(np.zeros(shape, np.uint8))] * 2) is None
