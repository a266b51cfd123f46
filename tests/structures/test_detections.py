from collections import Counter

import numpy as np
import pytest

from aerial_plugin import Detections
from aerial_plugin.structures.raster_info import Footprints, RasterInfo
from aerial_plugin.structures.tracks import Tracks

RBOXES = np.float32([[100, 50, 40, 20, 0], [100, 50, 40, 20, np.pi / 2], [0, 0, 2**0.5, 2**0.5, np.pi / 4]])
XYXY = [[80, 40, 120, 60], [90, 30, 110, 70], [-1, -1, 1, 1]]
SCORES, LABELS, TRACK_IDS = np.float32([0.9, 0.6, 0.3]), np.array([1, 0, 1]), np.array([7, 0, 9])
FOOTPRINTS = Footprints(np.arange(24.0).reshape(3, 4, 2), np.arange(6.0).reshape(3, 2))


@pytest.fixture
def detections():
    tracks = Tracks(TRACK_IDS, np.zeros((0, 3)), np.zeros((0, 2, 2)), [], Counter(), True)
    survey = RasterInfo((200, 100), np.zeros((100, 200, 3), np.uint8), FOOTPRINTS)
    return Detections(RBOXES, SCORES, LABELS, ('car', 'van'), 'tile', tracks=tracks, survey=survey)


def test_xyxy_encloses_rboxes(detections):
    np.testing.assert_allclose(detections.xyxy, XYXY, atol=1e-4)


@pytest.mark.parametrize(
    'index, expected_rows',
    [(SCORES > 0.5, [0, 1]), ([2, 0], [2, 0]), (slice(1, None), [1, 2]), (-1, [2]), ([], []), (SCORES > 1, [])],
)
def test_getitem_selects_all_per_object_fields(detections, index, expected_rows):
    actual = detections[index]
    assert actual.to_dicts() == [detections.to_dicts()[row] for row in expected_rows]
    assert actual.tracks.ids.tolist() == TRACK_IDS[expected_rows].tolist()
    for actual_column, column in zip(actual.footprints, FOOTPRINTS):
        np.testing.assert_array_equal(actual_column, column[expected_rows])
    assert (actual.mode, actual.xyxy.shape) == ('tile', (len(expected_rows), 4))


@pytest.mark.parametrize('index', [3, [0, 3], np.array([True, False])])
def test_getitem_rejects_invalid_index(detections, index):
    with pytest.raises(IndexError):
        detections[index]


def test_to_supervision_keeps_boxes_names_and_tracks(detections):
    supervision = pytest.importorskip('supervision')
    actual = detections.to_supervision()
    np.testing.assert_allclose(actual.xyxy, XYXY, atol=1e-4)
    assert (actual.confidence.tolist(), actual.class_id.tolist()) == (SCORES.tolist(), [1, 0, 1])
    assert (actual.tracker_id.tolist(), actual['class_name'].tolist()) == ([7, -1, 9], ['van', 'car', 'van'])
    image = supervision.OrientedBoxAnnotator(thickness=1).annotate(np.zeros((100, 200, 3), np.uint8), actual[:1])
    assert image[50].any(1).nonzero()[0].tolist() == [80, 120]
    assert len(detections[:0].to_supervision()) == 0


def test_to_data_sample_copies_predictions(detections):
    actual = detections.to_data_sample().pred_instances
    assert actual.bboxes.tolist() == RBOXES.tolist()
    assert (actual.scores.tolist(), actual.labels.tolist()) == (SCORES.tolist(), [1, 0, 1])
    assert not np.shares_memory(actual.bboxes.numpy(), RBOXES)
    assert detections[:0].to_data_sample().pred_instances.bboxes.shape == (0, 5)
