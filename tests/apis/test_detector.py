import os
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import DEFAULT_CONFIG

from aerial_plugin import Detector, InputError
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.engine.runner import build_runner, load_config
from aerial_plugin.fileio import images
from aerial_plugin.inference import draw_detections, frames
from aerial_plugin.ops import rotated_iou
from aerial_plugin.structures.detections import Detections
from aerial_plugin.utils.resources import find_model, list_bundled_models


def test_detector_matches_ground_truth_of_held_out_scene(detector, scene):
    detections = detector(scene.image)
    overlaps = rotated_iou(torch.from_numpy(detections.rboxes), torch.from_numpy(scene.rboxes))
    assert (overlaps[:, scene.visibility > 0.9].amax(0) > 0.5).float().mean() > 0.9
    assert (overlaps.amax(1) > 0.5).float().mean() > 0.85
    assert set(detections.names) == {'vehicle'} and (np.diff(detections.scores) <= 0).all()


@pytest.mark.parametrize('pixels_per_meter, size', [(2.6, (512, 384)), (10, (960, 704)), (42, (2560, 1440))])
def test_default_model_recalls_10_to_200_px_vehicles_in_4k_image(pixels_per_meter, size):
    scenes = (make_scene(seed, size, pixels_per_meter) for seed in range(6_000_000, 6_000_100))
    scene = next(scene for scene in scenes if (scene.visibility > 0.9).sum() > 10)
    image = np.full((2160, 3840, 3), 110, np.uint8)
    image[: size[1], : size[0]] = scene.image
    lengths = scene.rboxes[:, 2]
    gt_rboxes = scene.rboxes[(scene.visibility > 0.9) & (lengths >= 10) & (lengths < 5 * pixels_per_meter)]
    overlaps = [
        rotated_iou(*map(torch.from_numpy, (detections.rboxes, gt_rboxes)))
        for detections in Detector()([scene.image, image])
    ]
    scene_recall, recall_4k = (float((table.amax(0) > 0.5).float().mean()) for table in overlaps)
    assert len(gt_rboxes) >= 5 and recall_4k > 0.5 and recall_4k > scene_recall - 0.05


def test_detector_accepts_all_image_representations(detector, scene, tmp_path):
    images.write_image(tmp_path / 'é a.png', scene.image)
    read_only = scene.image.copy()
    read_only.flags.writeable = False
    representations = [
        tmp_path / 'é a.png',
        read_only,
        scene.image[..., ::-1].copy()[..., ::-1],
        cv2.cvtColor(scene.image, cv2.COLOR_BGR2BGRA),
    ]
    expected = detector(scene.image).rboxes
    results = detector([*representations, np.zeros((900, 31), np.uint8), scene.image])
    assert len(results.pop(4)) == 0
    for result in results + detector(np.stack([scene.image] * 2)):
        np.testing.assert_allclose(result.rboxes, expected, atol=0.01)
    assert detector([]) == []


def test_detector_decodes_paths_concurrently_and_keeps_order(detector, scene, tmp_path, monkeypatch):
    paths, crops = [tmp_path / 'a.png', tmp_path / 'b.png'], [scene.image[:176], scene.image[176:]]
    for path, crop in zip(paths, crops):
        images.write_image(path, crop)
    second_is_decoded = threading.Event()

    def read_in_reverse_order(path):
        assert path == paths[1] or second_is_decoded.wait(30)
        image = images.read_image(path)
        second_is_decoded.set()
        return image

    monkeypatch.setattr(os, 'cpu_count', lambda: 2)
    monkeypatch.setattr(frames, 'read_image', read_in_reverse_order)
    for actual, crop in zip(detector(paths), crops, strict=True):
        np.testing.assert_allclose(actual.rboxes, detector(crop).rboxes, atol=1e-3)
    with pytest.raises(InputError, match='missing.png'):
        detector([paths[0], tmp_path / 'missing.png'])


def test_detector_applies_low_and_high_score_thr(detector, scene):
    low, high = (Detector('synthetic', score_thr=threshold)(scene.image) for threshold in (0.001, 0.8))
    assert low.scores.min() < 0.01 and high.scores.min() > 0.8
    np.testing.assert_allclose(low.rboxes[low.scores > 0.4], detector(scene.image).rboxes, atol=1e-4)


@pytest.mark.parametrize(
    'image, message',
    [
        (np.zeros((8, 8, 3), np.float32), 'float32'),
        (np.zeros((3, 8, 8), np.uint8), r'\(3, 8, 8\)'),
        (np.zeros((0, 8, 3), np.uint8), '8x0'),
        (np.broadcast_to(np.uint8(0), (20000, 20000, 3)), '20000x20000'),
        (None, 'NoneType'),
        ('missing.jpg', 'missing.jpg: No such file'),
    ],
)
def test_detector_rejects_invalid_image(detector, image, message):
    with pytest.raises(InputError, match=message):
        detector(image)


def test_read_image_rejects_oversized_file_from_header(tmp_path, monkeypatch):
    images.write_image(tmp_path / 'a.png', np.zeros((20, 30), np.uint8))
    monkeypatch.setattr(images, 'MAX_PIXELS', 599)
    with pytest.raises(InputError, match='30x20'):
        images.read_image(tmp_path / 'a.png')


def test_draw_detections_places_outline_on_box():
    detections = Detections(
        np.float32([[100.5, 100.5, 20, 60, np.pi / 2]]), np.float32([0.9]), np.array([0]), ('vélo',)
    )
    outline_mask = draw_detections(np.zeros((200, 200, 3), np.uint8), detections).max(-1) > 128
    assert (
        outline_mask[100].nonzero()[0].tolist() == [70, 130] and outline_mask[110, 100] and not outline_mask[100, 100]
    )
    assert detections.to_dicts()[0]['polygon'] == [[130.5, 90.5], [130.5, 110.5], [70.5, 110.5], [70.5, 90.5]]


def test_bundled_models_are_small_weights_only_files_with_model_card():
    assert list_bundled_models() == [
        'hit-uav',
        'hit-uav-large',
        'hit-uav-small',
        'synthetic',
        'vehicles',
        'vehicles-permissive',
    ]
    for path in map(find_model, list_bundled_models()):
        assert path.stat().st_size < 3e6 and path.with_suffix('.md').is_file()
        assert set(torch.load(path, weights_only=True)) == {'state_dict', 'meta'}
    assert (Detector().classes, Detector('hit-uav').classes) == (('vehicle',), ('bicycle', 'person', 'vehicle'))


@pytest.mark.skipif('HIT_UAV' not in os.environ, reason='set HIT_UAV to the data root to score the bundled model')
def test_bundled_model_reaches_reference_accuracy(tmp_path):
    options = dict(data_root=Path(os.environ['HIT_UAV']), load_from=str(find_model('hit-uav')))
    scores = build_runner(load_config(DEFAULT_CONFIG, options), tmp_path, 'none').test()
    assert scores['aerial/AP50'] >= 0.40 and scores['aerial/mAP'] >= 0.18 and scores['aerial/vehicle_AP50'] >= 0.75
