import numpy as np
import pytest
import torch
from helpers import DEVICES, build_polygon, compute_shapely_iou, compute_shapely_overlaps, sample_rboxes

from aerial_plugin.ops import nms, rotated_nms
from aerial_plugin.ops.onnx_nms import approximate_rotated_nms


@pytest.fixture(autouse=True, params=['kernel', 'numpy', 'tensor'])
def select_implementation(request, monkeypatch):
    monkeypatch.setattr(nms, '_CALLS_BEFORE_KERNEL', np.inf if request.param == 'numpy' else 0)
    if request.param == 'tensor':
        monkeypatch.setattr(nms, '_MAX_SCALAR_BOXES', 0)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('threshold', [0.1, 0.5])
@pytest.mark.parametrize('num_boxes, extent', [(1, 10), (60, 60), (600, 900), (600, 150), (700, 10)])
def test_rotated_nms_matches_greedy_suppression_by_shapely(device, threshold, num_boxes, extent):
    rboxes, scores = sample_rboxes(num_boxes, extent), torch.rand(num_boxes)
    actual = rotated_nms(rboxes.to(device), scores.to(device), threshold)
    polygons, remaining, expected = (
        np.array(list(map(build_polygon, rboxes))),
        scores.argsort(descending=True).numpy(),
        [],
    )
    while len(remaining):
        expected.append(remaining[0])
        remaining = remaining[compute_shapely_overlaps(polygons[remaining[0]], polygons[remaining]) <= threshold]
    assert actual.tolist() == expected


@pytest.mark.parametrize('extent', [5, 200])
def test_rotated_nms_with_groups_matches_shapely(extent):
    rboxes, scores, groups = sample_rboxes(220, extent), torch.rand(220), torch.randint(3, (220,))
    expected = []
    for index in scores.argsort(descending=True).tolist():
        nearby = [k for k in expected if groups[k] == groups[index] and (rboxes[k, :2] - rboxes[index, :2]).norm() < 60]
        if all(compute_shapely_iou(rboxes[k], rboxes[index]) <= 0.3 for k in nearby):
            expected.append(index)
    assert rotated_nms(rboxes, scores, 0.3, groups).tolist() == expected


def test_rotated_nms_skips_suppressed_boxes_and_breaks_ties_by_index():
    chain = torch.tensor([[4.0 * index, 0, 10, 4, 0] for index in range(301)])
    assert rotated_nms(chain, torch.ones(301), 0.3).tolist() == list(range(0, 301, 2))


def test_rotated_nms_suppresses_in_half_precision():
    rboxes = torch.tensor([[600, 500, 400, 300, 0.5], [600.5, 500, 400, 300, 0.5005]]).half()
    assert rotated_nms(rboxes, torch.tensor([0.5, 0.6]).half(), 0.5).tolist() == [1]


def test_rotated_nms_handles_empty_and_non_finite_boxes():
    assert rotated_nms(torch.zeros(0, 5), torch.zeros(0), 0.3).tolist() == []
    rboxes, scores = sample_rboxes(300, 400), torch.rand(300)
    expected = rotated_nms(rboxes[2:], scores[2:], 0.3) + 2
    rboxes[0, 2], rboxes[1, 0] = float('nan'), float('inf')
    actual = rotated_nms(rboxes, scores, 0.3)
    assert actual[actual > 1].tolist() == expected.tolist()


def test_approximate_nms_suppresses_duplicates_but_not_diagonal_neighbors_or_other_groups():
    row = torch.tensor([[7.5 * index, -7.5 * index, 24, 10, torch.pi / 4] for index in range(4)])
    rboxes = torch.cat([row, row + torch.tensor([1, 0, 1, 0, 0.1]), row])
    groups = torch.tensor([[0, 0]] * 8 + [[0, 1]] * 4)
    actual = approximate_rotated_nms(rboxes, torch.linspace(1, 0.1, 12), 0.45, groups)
    assert actual.tolist() == [0, 1, 2, 3, 8, 9, 10, 11]


def test_rotated_nms_rejects_mismatched_scores():
    with pytest.raises(ValueError, match=r'got \[\(5, 5\), \(3,\)'):
        rotated_nms(torch.ones(5, 5), torch.ones(3), 0.5)


def test_rotated_nms_is_equal_for_arrays_and_tensors():
    tensors = sample_rboxes(600, 150), torch.rand(600), torch.randint(3, (600,))
    expected = rotated_nms(*tensors[:2], 0.3, tensors[2])
    rboxes, scores, groups = (tensor.numpy() for tensor in tensors)
    np.testing.assert_array_equal(rotated_nms(rboxes, scores, 0.3, groups), expected.numpy(), strict=True)
