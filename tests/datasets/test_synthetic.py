import numpy as np
import pytest
from helpers import assert_same_outlines, build_polygon

from aerial_plugin.datasets.synthetic import SyntheticAerialDataset, make_scene
from aerial_plugin.ops import as_rboxes, rotated_iou


def test_make_scene_is_deterministic():
    expected, actual, different_scene = (make_scene(seed, (200, 120)) for seed in (1, 1, 2))
    assert actual.image.shape == (120, 200, 3)
    assert all(map(np.array_equal, actual, expected)) and not np.array_equal(different_scene.image, expected.image)


@pytest.mark.parametrize('seed', range(4))
def test_make_scene_labels_are_disjoint_realistic_and_truncated_by_the_frame(seed):
    _, rboxes, visibility = make_scene(seed, (400, 300), pixels_per_metre=5)
    assert len(rboxes) > 5 and (rboxes[:, 2] >= 3.3 * 5).all() and (rboxes[:, 2] <= 16.5 * 5).all()
    assert np.triu(rotated_iou(rboxes, rboxes), 1).max() < 0.01
    frame = build_polygon([200, 150, 400, 300, 0])
    in_frame = np.array([build_polygon(rbox).intersection(frame).area / build_polygon(rbox).area for rbox in rboxes])
    assert (visibility <= in_frame + 0.1).all()


def test_synthetic_dataset_matches_the_scene_labels(tmp_path):
    dataset = SyntheticAerialDataset(tmp_path, num_images=2, first_seed=7, size=(320, 256))
    actual, expected = dataset.get_data_info(1)['instances'], make_scene(8, (320, 256))
    assert_same_outlines(as_rboxes(np.array([instance['bbox'] for instance in actual])), expected.rboxes, 0.3)
    assert [instance['ignore_flag'] for instance in actual] == (expected.visibility < 0.7).tolist()


def test_make_scene_tilt_widens_boxes_and_night_keeps_them():
    nadir, tilted = (make_scene(3, (400, 300), 8, tilt) for tilt in (0, 0.9))
    night = make_scene(3, (400, 300), 8, 0.9, night=True)
    assert np.array_equal(night.rboxes, tilted.rboxes) and night.image.mean() < 0.85 * tilted.image.mean()
    assert np.median(tilted.rboxes[:, 3]) > 1.05 * np.median(nadir.rboxes[:, 3])
