"""The geometry functions give the same values for NumPy arrays as for tensors."""

import numpy as np
import pytest
import torch
from helpers import sample_rboxes

from aerial_plugin import ops
from aerial_plugin.ops import iou, nms, pairs

DENSE_FUNCTIONS = {
    'regularize_le90': lambda a, b: ops.regularize_rboxes(a),
    'regularize_oc': lambda a, b: ops.regularize_rboxes(a, 'oc'),
    'rboxes_to_quads': lambda a, b: ops.rboxes_to_quads(a),
    # Parallel edges tie, so the rectangles are compared by a value that does not depend on the chosen edge.
    'quads_to_rboxes': lambda a, b: ops.rboxes_to_xyxy(ops.quads_to_rboxes(ops.rboxes_to_quads(a))),
    'as_rboxes': lambda a, b: ops.as_rboxes(ops.rboxes_to_xyxy(a)),
    'enclose_rboxes': lambda a, b: ops.enclose_rboxes(a, b[:, 4]),
    'warp_rboxes': lambda a, b: ops.warp_rboxes(a, b[:2, 2:] / 20),
    'scale_rboxes': lambda a, b: ops.scale_rboxes(a, 0.5, 1.7),
    'points_in_rboxes': lambda a, b: ops.points_in_rboxes(b[:, :2], a[:, None]),
    'aligned_rotated_iou': lambda a, b: ops.aligned_rotated_iou(a, b),
    'rotated_iou': lambda a, b: ops.rotated_iou(a, b, 'iof'),
    'compute_quad_intersection': lambda a, b: iou.compute_quad_intersection(a, ops.rboxes_to_quads(b)),
    'compute_shape_iou': lambda a, b: iou.compute_shape_iou(a[:, 2:4], b[:, 2:4]),
    'resolve_suppression': lambda a, b: nms.resolve_suppression(
        *pairs.find_overlapping_pairs_within(ops.rboxes_to_xyxy(a), None, len(a))
    ),
}


@pytest.mark.parametrize('name', DENSE_FUNCTIONS)
def test_geometry_is_equal_for_arrays_and_tensors(name):
    a, b = sample_rboxes(200), sample_rboxes(200)
    actual, expected = DENSE_FUNCTIONS[name](a.numpy(), b.numpy()), DENSE_FUNCTIONS[name](a, b)
    assert isinstance(actual, np.ndarray) and expected.any()
    np.testing.assert_allclose(actual, expected.numpy(), rtol=1e-4, atol=1e-3, strict=True)


@pytest.mark.parametrize('num_boxes', [50, 400], ids=['dense', 'sorted'])
def test_pair_search_is_equal_for_arrays_and_tensors(num_boxes):
    boxes, groups = ops.rboxes_to_xyxy(sample_rboxes(2 * num_boxes, 200)), torch.randint(3, (2 * num_boxes,))
    tensors = *boxes.split(num_boxes), *groups.split(num_boxes)
    expected = torch.stack(pairs.find_overlapping_pairs(*tensors), 1)
    actual = np.stack(pairs.find_overlapping_pairs(*(tensor.numpy() for tensor in tensors)), 1)
    assert len(actual) and sorted(actual.tolist()) == sorted(expected.tolist())
