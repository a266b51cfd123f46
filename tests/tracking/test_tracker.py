"""The tracker on synthetic boxes over a synthetic ground image."""

import numpy as np
import pytest

from aerial_plugin import InputError, Tracker
from aerial_plugin.datasets.synthetic import make_scene

pytest.importorskip('trackers')
GROUND_IMAGE = make_scene(3, (800, 300), 6).image
VERTICAL_LINE = 200, 50, 200, 250


def run_tracker(trajectories, lines=(), camera_offsets=0, scores=0.9, names='car', **options):
    """Track ``(T, N, 2)`` ground centers, NaN where there is no box. ``scores`` and ``names`` broadcast to (T, N)."""
    tracker, results = Tracker(lines, **options), []
    trajectories = np.array(trajectories, np.float32).reshape(len(trajectories), -1, 2)
    scores, names = (np.broadcast_to(values, trajectories.shape[:2]) for values in (scores, names))
    for index, (centers, offset) in enumerate(zip(trajectories, np.broadcast_to(camera_offsets, len(trajectories)))):
        image, is_visible = GROUND_IMAGE[:, offset : offset + 400], ~np.isnan(centers[:, 0])
        rboxes = np.hstack([centers - np.float32([offset, 0]), np.float32([[14, 7, 0]] * len(centers))])[is_visible]
        results.append(
            tracker.update(image, rboxes, scores[index, is_visible], names[index, is_visible].tolist(), 0.4, 25)
        )
    return results


def build_trajectory(start, end, num_frames=40):
    return np.linspace(start, end, num_frames)


def build_jittered_copies(trajectory, num_copies):
    return trajectory[:, None] + np.random.default_rng(0).uniform(-0.5, 0.5, (len(trajectory), num_copies, 2))


@pytest.mark.parametrize(
    'line, start, end, direction',
    [
        (VERTICAL_LINE, (150, 100), (250, 110), 'right'),
        ((200, 250, 210, 50), (150, 100), (250, 110), 'right'),
        (VERTICAL_LINE, (250, 100), (150, 110), 'left'),
        ((100, 150, 300, 160), (200, 120), (200, 190), 'down'),
        ((300, 150, 100, 160), (200, 190), (200, 120), 'up'),
        (VERTICAL_LINE, (150, 30), (250, 30), None),
        (VERTICAL_LINE, (150, 270), (250, 270), None),
        (VERTICAL_LINE, (100, 100), (195, 100), None),
    ],
)
def test_tracker_counts_a_crossing_once_in_its_direction(line, start, end, direction):
    results = run_tracker(build_trajectory(start, end), [line])
    assert results[-1].counts == ({(1, 'car', direction): 1} if direction else {})
    assert [crossing.track for result in results for crossing in result.crossings] == [1] * bool(direction)


def test_tracker_does_not_count_jitter_on_the_line():
    jitter = (200, 100) + np.random.default_rng(0).uniform(-1.5, 1.5, (60, 2))
    assert not run_tracker(jitter, [VERTICAL_LINE])[-1].counts
    crossing = np.vstack([build_trajectory((150, 100), (200, 100)), jitter, build_trajectory((200, 100), (250, 100))])
    assert run_tracker(crossing, [VERTICAL_LINE])[-1].counts == {(1, 'car', 'right'): 1}


def test_tracker_moves_lines_and_trails_with_the_ground():
    actual = run_tracker([(260, 100)] * 40, [VERTICAL_LINE], camera_offsets=range(0, 160, 4))[-1]
    assert not actual.counts and actual.ids.tolist() == [1]
    assert np.allclose(actual.lines, [[(44, 50), (44, 250)]], atol=1)
    assert len(actual.trails) > 30 and np.allclose(actual.trails, (104, 100, 1), atol=1)


def test_tracker_needs_compensation_to_keep_ids_through_a_camera_jump():
    parked, offsets = [[(200, 100), (222, 100)]] * 20, [0] * 10 + [22] * 10
    assert run_tracker(parked, camera_offsets=offsets)[-1].ids.tolist() == [1, 2]
    assert run_tracker(parked, camera_offsets=offsets, compensation=False)[-1].ids.tolist() == [3, 1]


def test_tracker_keeps_the_id_and_class_of_an_occluded_crossing():
    trajectory = build_trajectory((120, 100), (280, 100), 60)
    trajectory[22:38] = np.nan
    actual = run_tracker(trajectory, [VERTICAL_LINE], names=[['van']] * 38 + [['car']] * 22)[-1]
    assert actual.ids.tolist() == [1] and actual.counts == {(1, 'van', 'right'): 1}


def test_tracker_chooses_the_class_by_sum_of_scores_not_by_majority():
    names, scores = [['van']] * 9 + [['car']] * 31, [[0.95]] * 9 + [[0.45]] * 31
    actual = run_tracker(build_trajectory((150, 100), (250, 100)), [VERTICAL_LINE], scores=scores, names=names)[-1]
    assert actual.counts == {(1, 'van', 'right'): 1}


def test_tracker_gives_one_track_to_a_vehicle_with_several_classes():
    lanes = [build_jittered_copies(build_trajectory((150, y), (250, y)), 3) for y in (100, 108, 116)]
    scores = np.tile([(0.9, 0.6, 0.5), (0.9, 0.6, 0.5), (0.5, 0.7, 0.6), (0.9, 0.5, 0.7)], (10, 3))
    results = run_tracker(np.hstack(lanes), [VERTICAL_LINE], scores=scores, names=['car', 'van', 'truck'] * 3)
    assert results[-1].counts == {(1, 'car', 'right'): 3}
    assert all(sorted(result.ids[result.ids > 0]) == [1, 2, 3] for result in results[3:])


def test_tracker_keeps_a_rider_and_a_motorcycle_apart():
    trajectories = build_jittered_copies(build_trajectory((150, 100), (250, 100)), 4)
    names = ['motor', 'people', 'bicycle', 'pedestrian']
    results = run_tracker(trajectories, [VERTICAL_LINE], scores=[0.8, 0.8, 0.5, 0.5], names=names)
    assert results[-1].counts == {(1, 'motor', 'right'): 1, (1, 'people', 'right'): 1}
    assert all(result.ids.tolist() == [1, 2, 0, 0] for result in results[3:])


def test_tracker_defers_crossings_until_the_track_is_confirmed():
    trajectory, scores = build_trajectory((150, 100), (250, 100)), np.full((40, 1), 0.35)
    results = run_tracker(trajectory, [VERTICAL_LINE], scores=scores)
    assert not results[-1].counts and not any(result.ids.any() for result in results)
    scores[33:] = 0.8
    assert run_tracker(trajectory, [VERTICAL_LINE], scores=scores)[-1].counts == {(1, 'car', 'right'): 1}


def test_tracker_accepts_frames_without_boxes():
    assert run_tracker([(np.nan, np.nan)] * 3, [VERTICAL_LINE])[-1].ids.shape == (0,)


@pytest.mark.parametrize('line', [(1, 2, 3), (5, 5, 5, 5), (0, 0, np.nan, 9), (0, 0.5, 1, 0.5), (500, 0, 500, 200)])
def test_tracker_rejects_an_invalid_line(line):
    with pytest.raises(InputError, match='line'):
        run_tracker([(9, 9)], [line])
