import numpy as np
import pytest
import torch
import torch.nn.functional as F

from aerial_plugin.ops.patches import compute_patch_cells
from aerial_plugin.ops.tracklets import create_tracklets, predict_tracklets, update_tracklets


def build_tracklets(*boxes):
    return create_tracklets(np.array([[*box, 0] for box in boxes], float).reshape(-1, 5), np.full(len(boxes), 0.8))


def update_as_visible(tracklets, detections):
    return update_tracklets(
        tracklets, detections, np.ones(len(tracklets), np.float32), np.zeros(len(tracklets), np.float32), (999, 999)
    )


def test_tracklet_estimates_ground_velocity_and_keeps_it_while_occluded():
    tracklets, camera_motion = build_tracklets([100, 50, 40, 10]), np.array([[1.0, 0, 0], [0, 1, 2]])
    for frame in range(1, 26):
        detections = build_tracklets([100 + 3 * frame, 50 + 2 * frame, 40, 10])[: int(frame < 15)]
        tracklets = update_as_visible(predict_tracklets(tracklets, camera_motion), detections).tracklets
    np.testing.assert_allclose(
        tracklets[['x', 'y', 'velocity_x', 'velocity_y', 'misses']].tolist(), [(175, 100, 3, 0, 11)], atol=1e-9
    )
    assert not len(update_as_visible(tracklets, build_tracklets()).tracklets)


def test_update_tracklets_matches_one_to_one_by_size():
    tracklets = build_tracklets(*([x, 10, 20, 20] for x in (10, 14, 100, 200)))
    tracklets['hits'] = 5
    update = update_as_visible(tracklets, build_tracklets([101, 10, 80, 80], [13, 10, 20, 20], [260, 10, 20, 20]))
    # The first tracklet duplicates the second. The last two are missed, and two detections start new tracklets.
    assert update.source_indices[0].tolist() == [1, 2, 3, 4, 6] and update.source_indices[1, 0] == 5
    assert update.update_rates.tolist() == [0.5, 0, 0, 0, 0]
    assert update.tracklets['misses'].tolist() == [0, 1, 1, 0, 0]


def test_patch_weights_match_grid_sample():
    level, centers = torch.rand(1, 2, 5, 7), np.random.uniform(-10, 66, (50, 2))
    cell_indices, weights = compute_patch_cells(
        build_tracklets(*([*center, 9, 9] for center in centers)), np.array([[8, 7, 5]]), 4
    )
    actual = np.einsum('kcp,dkc->dkp', weights[0], level[0].flatten(1)[:, cell_indices[0]].view(2, 50, 16))
    cells = centers[:, None] / 8 + np.stack(np.meshgrid([-1, 0, 1], [-1, 0, 1]), -1).reshape(9, 2)
    grid = torch.from_numpy(2 * cells / (7, 5) - 1).float()[None]
    np.testing.assert_allclose(actual, F.grid_sample(level, grid, 'bilinear', 'border', False)[0], atol=1e-5)


def test_tracklet_functions_reject_mismatched_shapes():
    with pytest.raises(ValueError, match=r'rboxes must have shape \(3, 5\), got \(1, 5\)'):
        create_tracklets(np.ones((1, 5)), np.ones(3))
    tracklets = build_tracklets([10, 10, 20, 20], [50, 10, 20, 20])
    with pytest.raises(ValueError, match=r'gate_values must have shape \(2,\), got \(1,\)'):
        update_tracklets(tracklets, tracklets, np.ones(2, np.float32), np.ones(1, np.float32), (99, 99))
