import numpy as np
import pytest
import torch
from helpers import FIXED_MODEL

from aerial_plugin import Detector, InputError, config_path
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.inference import draw_stages
from aerial_plugin.ops import rotated_iou
from aerial_plugin.predictors import base


@pytest.fixture(scope='module')
def large_object_scene():
    return make_scene(6_000_001, (2048, 1280), pixels_per_metre=18, max_vehicles=40)


@pytest.fixture(scope='module')
def tiny_object_scene():
    return make_scene(6_000_002, (1600, 1000), pixels_per_metre=2.8, max_vehicles=150)


def count_matches(actual, scene):
    """Return the number of boxes on each fully visible vehicle."""
    vehicles = torch.from_numpy(scene.rboxes[scene.visibility > 0.95])
    return (rotated_iou(vehicles, torch.from_numpy(actual.rboxes)) > 0.5).sum(1).numpy()


@pytest.mark.parametrize(
    'settings',
    [
        dict(mode='whole', scale=0.5),
        dict(mode='tile', tile_size=500),
        dict(mode='tile', tile_size=200, scale=0.6, overlap=0.3),
        dict(mode='ufp'),
    ],
    ids=str,
)
def test_mode_reports_each_vehicle_once_in_source_pixels(large_object_scene, settings):
    actual = Detector(FIXED_MODEL, **settings)(large_object_scene.image)
    counts = count_matches(actual, large_object_scene)
    assert actual.mode == settings['mode'] and counts.max() == 1 and counts.mean() > 0.9
    assert (np.diff(actual.scores) <= 0).all() and (actual.rboxes[:, 2] >= actual.rboxes[:, 3]).all()


def test_tile_mode_with_one_tile_matches_whole_mode(scene):
    whole, tiled = (Detector(FIXED_MODEL, mode=mode)(scene.image) for mode in ('whole', 'tile'))
    np.testing.assert_allclose(tiled.rboxes, whole.rboxes, atol=1e-4)


def test_auto_mode_chooses_the_scale_from_object_sizes(scene, large_object_scene, tiny_object_scene):
    detector, whole = Detector(FIXED_MODEL), Detector(FIXED_MODEL, mode='whole')
    small, large, tiny, empty = detector(
        [scene.image, large_object_scene.image, tiny_object_scene.image, np.zeros_like(tiny_object_scene.image)]
    )
    assert (small.mode, len(empty)) == ('whole', 0)
    np.testing.assert_allclose(small.rboxes, whole(scene.image).rboxes, atol=1e-3)
    np.testing.assert_allclose(
        large.rboxes, Detector(FIXED_MODEL, mode='whole', scale=0.4**0.5)(large_object_scene.image).rboxes, atol=1e-3
    )
    np.testing.assert_allclose(
        tiny.rboxes, Detector(FIXED_MODEL, mode='ufp', scale=1)(tiny_object_scene.image).rboxes, atol=1e-3
    )
    assert (
        count_matches(tiny, tiny_object_scene).mean()
        > count_matches(whole(tiny_object_scene.image), tiny_object_scene).mean()
    )


@pytest.mark.parametrize('size, pixels_per_meter', [((2048, 1280), 7), ((800, 600), 3.5)], ids=['coarse', 'full'])
def test_prefer_single_pass_replaces_the_fine_pass_by_a_full_scale_pass(size, pixels_per_meter):
    image = make_scene(6_000_003, size, pixels_per_meter).image
    actual = Detector(FIXED_MODEL, config_path('ufpmp/tiny-yolo-ufp_vehicles.py'))(image)
    assert Detector(FIXED_MODEL)(image).mode == 'ufp' and actual.mode == 'whole'
    np.testing.assert_allclose(actual.rboxes, Detector(FIXED_MODEL, mode='whole')(image).rboxes, atol=1e-3)


@pytest.mark.parametrize('mode', ['auto', 'tile', 'ufp'])
def test_score_thr_only_filters_the_output(large_object_scene, mode):
    options = dict(mode=mode, tile_size=400) if mode == 'tile' else dict(mode=mode)
    low, default, high = (
        Detector(FIXED_MODEL, score_thr=value, **options)(large_object_scene.image[:, :1400])
        for value in (0.02, 0.4, 0.6)
    )
    assert low.scores.min() < 0.05 and len(high) > 0
    for actual, value in ((default, 0.4), (high, 0.6)):
        np.testing.assert_allclose(actual.rboxes, low.rboxes[low.scores > value], atol=1e-3)


def test_auto_mode_tiles_large_images_for_a_plain_model(detector, scene, monkeypatch):
    image = np.tile(scene.image, (3, 5, 1))
    whole = detector(image)
    assert whole.to_dicts() == Detector('synthetic', mode='whole')(image).to_dicts()
    monkeypatch.setattr(base, '_MAX_PASS_PIXELS', 1 << 20)
    tiled = detector(image)
    assert tiled.mode == 'tile' and len(tiled) == pytest.approx(len(whole), rel=0.03)


@pytest.mark.parametrize('mode', ['auto', 'whole', 'tile', 'ufp'])
@pytest.mark.parametrize('shape', [(1, 1), (3, 2500), (2500, 1)])
def test_detector_handles_extreme_aspect_ratios(mode, shape):
    image = np.random.randint(0, 255, (*shape, 3), np.uint8)
    actual = Detector(FIXED_MODEL, score_thr=0.0, mode=mode, scale=None if mode == 'auto' else 0.3)(image)
    assert np.isfinite(actual.rboxes).all()
    if actual.stages:
        assert draw_stages(image, actual).ndim == 3


@pytest.mark.parametrize(
    'settings, message',
    [
        (dict(mode='sahi'), 'one of auto'),
        (dict(mode='whole', scale=0), 'scale must be > 0'),
        (dict(mode='whole', scale=float('nan')), 'scale must be > 0'),
        (dict(scale=2), 'got mode=.auto'),
        (dict(mode='ufp', tile_size=512), "require mode 'tile'"),
        (dict(mode='tile', tile_size=8), '>= 64'),
        (dict(mode='tile', overlap=20), 'from 0 to 0.75'),
    ],
)
def test_detector_rejects_invalid_mode_settings(settings, message):
    with pytest.raises(InputError, match=message):
        Detector(FIXED_MODEL, **settings)
