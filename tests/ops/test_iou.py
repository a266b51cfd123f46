import math

import numpy as np
import pytest
import torch
from helpers import DEVICES, build_polygon, compute_shapely_iou, compute_shapely_overlaps, sample_rboxes

from aerial_plugin.ops import aligned_rotated_iou, rboxes_to_xyxy, rotated_iou, sparse_rotated_iou
from aerial_plugin.ops.pairs import find_overlapping_pairs


@pytest.mark.parametrize(
    'rbox, expected',
    [
        ([0, 0, 4, 2, 0], 1),
        ([0, 0, 4, 2, math.pi], 1),
        ([0, 0, 2, 4, math.pi / 2], 1),
        ([0, 0, 4, 2, math.pi / 2], 1 / 3),
        ([2, 0, 4, 2, 0], 1 / 3),
        ([4, 0, 4, 2, 0], 0),
        ([0, 0, 1, 1, 0.3], 1 / 8),
        ([0, 0, 40, 20, 1], 1 / 100),
        ([0, 0, 0, 0, 0], 0),
    ],
)
def test_aligned_iou_matches_worked_examples(rbox, expected):
    a, b = torch.tensor([0.0, 0, 4, 2, 0]), torch.tensor(rbox).float()
    assert float(aligned_rotated_iou(a, b)) == pytest.approx(expected, abs=1e-6)
    assert float(aligned_rotated_iou(b, a)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize('distribution', ['random', 'nearly equal', 'on a lattice', 'far from the origin'])
def test_aligned_iou_matches_shapely(distribution):
    a, b = sample_rboxes(400, 30), sample_rboxes(400, 30)
    if distribution == 'nearly equal':
        b = a + torch.randn(400, 5) * torch.logspace(-8, -1, 400)[:, None]
    if distribution == 'on a lattice':  # shared edges and corners
        step = torch.tensor([4, 4, 8, 8, math.pi / 4])
        a, b = (a / step).ceil() * step, (b / step).ceil() * step
    if distribution == 'far from the origin':
        a[:, :2] += 30000
        b[:, :2] += 30000
    assert aligned_rotated_iou(a, b).tolist() == pytest.approx(list(map(compute_shapely_iou, a, b)), abs=2e-5)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('mode', ['iou', 'iof'])
@pytest.mark.parametrize('num_boxes', [0, 20, 250])
def test_rotated_iou_matches_shapely(device, mode, num_boxes):
    a, b = sample_rboxes(num_boxes, 300), sample_rboxes(200, 300)
    actual = rotated_iou(a.to(device), b.to(device), mode).cpu()
    polygons = list(map(build_polygon, b))
    expected = np.reshape(
        [compute_shapely_overlaps(build_polygon(rbox), polygons, mode) for rbox in a], (num_boxes, 200)
    )
    torch.testing.assert_close(actual, torch.from_numpy(expected).float(), atol=1e-4, rtol=0)


def test_aligned_iou_gradients_match_finite_differences():
    a, b = sample_rboxes(30, 20).double(), sample_rboxes(30, 20).double()
    a[:5, 4] = b[:5, 4] = 0  # parallel edges
    assert torch.autograd.gradcheck(aligned_rotated_iou, (a.requires_grad_(), b.requires_grad_()), atol=1e-4)


@pytest.mark.parametrize('dtype', [torch.float32, torch.float16, torch.bfloat16])
def test_aligned_iou_is_bounded_and_differentiable_for_extreme_boxes(dtype):
    sides = [(400, 300), (1e-7, 1e-7), (1e-7, 50), (0, 0), (0, 9)]
    rboxes = torch.tensor([[5, 5, w, h, angle] for w, h in sides for angle in (0, 1e-9, 0.7)])
    overlaps = aligned_rotated_iou(rboxes.requires_grad_()[:, None].to(dtype), rboxes.to(dtype))
    assert ((overlaps >= 0) & (overlaps <= 1)).all() and overlaps[0, 0].item() == pytest.approx(1)
    aligned_rotated_iou(rboxes[:, None], rboxes).sum().backward()
    assert rboxes.grad.isfinite().all()


@pytest.mark.parametrize('sides', [(1, 5), (2, 400)])
def test_pair_search_finds_each_overlap_once(sides):
    a, b = (rboxes_to_xyxy(sample_rboxes(num_boxes, 500, sides)).round() - 200 for num_boxes in (700, 500))
    a[0] = torch.tensor([-1e4, -1e4, 1e4, 1e4])
    groups_a, groups_b = torch.randint(3, (700,)), torch.randint(3, (500,))
    expected = (
        (a[:, None, :2] < b[:, 2:]).all(-1) & (b[:, :2] < a[:, None, 2:]).all(-1) & (groups_a[:, None] == groups_b)
    )
    actual = torch.stack(find_overlapping_pairs(a, b, groups_a, groups_b), 1)
    assert sorted(actual.tolist()) == expected.nonzero().tolist()


def test_sparse_iou_returns_only_overlapping_pairs():
    grid = torch.cartesian_prod(torch.arange(200.0), torch.arange(200.0)) * 30
    rboxes = torch.cat([grid, torch.tensor([20, 10, 0.5]).expand(len(grid), 3)], 1)
    i, j, _ = sparse_rotated_iou(rboxes, rboxes)
    assert len(i) == 40000 and torch.equal(i, j)
