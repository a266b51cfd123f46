import math

import pytest
import shapely
import torch
from helpers import assert_same_outlines, build_polygon, sample_rboxes
from mmrotate.structures.bbox import rbox2qbox

from aerial_plugin import ops


@pytest.mark.parametrize('version, low, high', [('le90', -90, 90), ('le135', -45, 135), ('oc', -90, 0)])
def test_regularize_rboxes_preserves_outline_within_angle_range(version, low, high):
    edge_angles = [math.radians(degrees) + offset for degrees in range(-180, 181, 45) for offset in (0, 1e-7, -1e-7)]
    edge_cases = torch.tensor([[50, 40, w, h, angle] for angle in edge_angles for w, h in ((20, 8), (8, 20), (9, 9))])
    rboxes = torch.cat([edge_cases, sample_rboxes(50)])
    actual = ops.regularize_rboxes(rboxes, version)
    assert_same_outlines(actual, rboxes)
    assert (actual[:, 4] >= math.radians(low)).all() and (actual[:, 4] < math.radians(high)).all()
    assert version == 'oc' or (actual[:, 2] >= actual[:, 3]).all()


def test_regularize_rboxes_rejects_unknown_version():
    with pytest.raises(ValueError, match='le45'):
        ops.regularize_rboxes(sample_rboxes(1), 'le45')


def test_rboxes_to_quads_matches_mmrotate_and_round_trips():
    rboxes = sample_rboxes(50)
    quads = ops.rboxes_to_quads(rboxes)
    assert torch.cdist(quads.double(), rbox2qbox(rboxes).view(-1, 4, 2).double()).amin(-1).max() < 1e-4
    assert_same_outlines(ops.quads_to_rboxes(quads), rboxes)
    assert torch.allclose(ops.rboxes_to_xyxy(rboxes), torch.cat([quads.amin(1), quads.amax(1)], 1), atol=1e-4)


def test_quads_to_rboxes_returns_minimum_area_rectangle():
    quads = torch.rand(200, 4, 2) * 50
    for quad, rbox in zip(quads, ops.quads_to_rboxes(quads)):
        points = shapely.MultiPoint(quad.numpy())
        assert rbox[2] * rbox[3] == pytest.approx(points.minimum_rotated_rectangle.area, rel=1e-3)
        assert build_polygon(rbox).buffer(1e-3).contains(points)


def test_scale_rboxes_preserves_long_axis_under_non_uniform_scale():
    rboxes = torch.tensor([[960, 540, 100, 40, math.pi / 4]])
    resized = ops.scale_rboxes(rboxes, 416 / 1920, 416 / 1080)
    assert resized[0, :2].tolist() == pytest.approx([208, 208])
    assert float(resized[0, 4]) == pytest.approx(math.atan2(1920, 1080))
    assert_same_outlines(ops.scale_rboxes(resized, 1920 / 416, 1080 / 416), rboxes)


def test_as_rboxes_accepts_4_5_and_8_columns():
    expected = [[20, 15, 20, 10, 0]]
    assert_same_outlines(ops.as_rboxes(torch.tensor([[10.0, 10, 30, 20]])), expected)
    assert_same_outlines(ops.as_rboxes(torch.tensor([[10.0, 10, 30, 10, 30, 20, 10, 20]])), expected)
    assert ops.as_rboxes(torch.zeros(0, 8)).shape == (0, 5)
    with pytest.raises(ValueError, match=r'\(2, 6\)'):
        ops.as_rboxes(torch.zeros(2, 6))


def test_points_in_rboxes_matches_shapely():
    points, rboxes = torch.rand(200, 2) * 100, sample_rboxes(10)
    expected = [shapely.contains_xy(build_polygon(rbox), *points.T.numpy()).tolist() for rbox in rboxes]
    assert ops.points_in_rboxes(points, rboxes[:, None]).tolist() == expected


def test_quads_to_rboxes_preserves_order_across_chunks():
    quads = ops.rboxes_to_quads(sample_rboxes(7))
    repeats = ops.boxes.CHUNK // 7 + 2
    torch.testing.assert_close(
        ops.quads_to_rboxes(quads.repeat(repeats, 1, 1))[:, :4], ops.quads_to_rboxes(quads).repeat(repeats, 1)[:, :4]
    )


@pytest.mark.parametrize(
    'function, shapes, message',
    [
        (ops.rboxes_to_quads, [(2, 6)], r'rboxes must have shape \(\.\.\., 5\), got \(2, 6\)'),
        (ops.regularize_rboxes, [(2, 4)], 'rboxes must'),
        (ops.quads_to_rboxes, [(2, 5, 2)], 'quads must'),
        (ops.points_in_rboxes, [(2, 3), (2, 5)], 'points must'),
        (ops.warp_rboxes, [(2, 5), (2, 4)], 'matrix must'),
        (ops.aligned_rotated_iou, [(2, 5), (2, 1)], 'b must'),
        (ops.rotated_iou, [(2, 4), (2, 5)], 'a must'),
        (ops.sparse_rotated_iou, [(2, 5), (2, 5), (1,), (2,)], 'groups_a must'),
        (ops.sparse_rotated_iou, [(2, 5), (2, 5), (2,)], 'given together'),
        (ops.rotated_nms, [(5, 5), (3,), ()], r'got \[\(5, 5\), \(3,\)'),
    ],
)
def test_ops_reject_mismatched_shapes(function, shapes, message):
    with pytest.raises(ValueError, match=message):
        function(*map(torch.ones, shapes))
