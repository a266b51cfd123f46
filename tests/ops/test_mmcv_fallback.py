"""The fallback operators against slow references, called through mmcv's public wrappers."""

import itertools
import math

import pytest
import torch
from helpers import compute_shapely_iou, sample_rboxes
from mmcv import ops

from aerial_mmcv_fallback import is_fallback_active
from aerial_plugin.ops import aligned_rotated_iou, as_rboxes, rboxes_to_xyxy

pytestmark = pytest.mark.skipif(not is_fallback_active(), reason='mmcv has compiled operators')
CUDA = pytest.param('cuda', marks=pytest.mark.skipif(not torch.cuda.is_available(), reason='CUDA is not available'))


@pytest.fixture(params=['cpu', CUDA])
def device(request):
    return request.param


@pytest.fixture(params=['scalar', 'batched'])
def cpu_implementation(request, monkeypatch):
    """Run small inputs also through the batched code, which large inputs and CUDA use."""
    if request.param == 'batched':
        monkeypatch.setattr('aerial_plugin.ops.mmcv_ext.iou._MAX_SCALAR_PAIRS', 0)
        monkeypatch.setattr('aerial_plugin.ops.nms._MAX_SCALAR_BOXES', 0)
    monkeypatch.setattr('aerial_plugin.ops.nms._CALLS_BEFORE_KERNEL', 0)


def assert_close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual.cpu().double(), expected.cpu().double(), atol=tolerance, rtol=tolerance)


def assert_same_values_and_gradients(operator, reference, inputs, device, tolerance=1e-5):
    """Compare ``operator`` on ``device`` with autograd through ``reference`` in float64."""
    actual_inputs = inputs.to(device, copy=True).requires_grad_()
    expected_inputs = inputs.to(torch.float64, copy=True).requires_grad_()
    actual, expected = operator(actual_inputs), reference(expected_inputs)
    assert actual.device.type == device and actual.dtype == inputs.dtype
    assert_close(actual, expected, tolerance)
    grad_output = torch.randn_like(expected)
    actual.backward(grad_output.to(actual))
    expected.backward(grad_output)
    assert expected_inputs.grad.any()
    assert_close(actual_inputs.grad, expected_inputs.grad, tolerance)


def compute_reference_ious(rboxes1, rboxes2):
    return torch.tensor([[compute_shapely_iou(first, second) for second in rboxes2] for first in rboxes1])


def compute_reference_xyxy_ious(boxes, offset):
    rboxes = as_rboxes(boxes + torch.tensor([0, 0, offset, offset]))
    return compute_reference_ious(rboxes, rboxes)


def run_reference_nms(ious, scores, iou_threshold):
    keep_indices = []
    for index in scores.argsort(descending=True).tolist():
        if all(ious[kept, index] <= iou_threshold for kept in keep_indices):
            keep_indices.append(index)
    return keep_indices


def sample_bilinear(image, x, y):
    height, width = image.shape[1:]
    if not (-1 <= x <= width and -1 <= y <= height):
        return image.new_zeros(len(image))
    x_weights = (1 - (torch.arange(width).double() - min(max(x, 0), width - 1)).abs()).clamp(min=0)
    y_weights = (1 - (torch.arange(height).double() - min(max(y, 0), height - 1)).abs()).clamp(min=0)
    return image @ x_weights @ y_weights


def run_reference_roi_align(features, rois, bins, scale, sampling_ratio, aligned):
    """Pool ``(image_index, cx, cy, w, h, clockwise_angle)`` regions sample by sample."""
    output = features.new_zeros(len(rois), features.shape[1], *bins)
    for roi_index, (image_index, *geometry, angle) in enumerate(rois.tolist()):
        cx, cy, w, h = (value * scale for value in geometry)
        cx, cy, w, h = (cx - 0.5, cy - 0.5, w, h) if aligned else (cx, cy, max(w, 1), max(h, 1))
        grid_y, grid_x = (sampling_ratio or math.ceil(side / count) for side, count in zip((h, w), bins, strict=True))
        for row, column in itertools.product(range(bins[0] * grid_y), range(bins[1] * grid_x)):
            offset = complex(
                w * ((column + 0.5) / (bins[1] * grid_x) - 0.5), h * ((row + 0.5) / (bins[0] * grid_y) - 0.5)
            )
            point = complex(cx, cy) + offset * complex(math.cos(angle), math.sin(angle))
            sample = sample_bilinear(features[int(image_index)], point.real, point.imag)
            output[roi_index, :, row // grid_y, column // grid_x] += sample / (grid_x * grid_y)
    return output


def compute_reference_focal_loss(logits, target, gamma, alpha, weight):
    rows = []
    for probabilities, label in zip(logits.sigmoid(), target.tolist(), strict=True):
        losses = [
            -alpha * (1 - p) ** gamma * p.log() if index == label else -(1 - alpha) * p**gamma * (1 - p).log()
            for index, p in enumerate(probabilities)
        ]
        rows.append(torch.stack(losses) * (1 if weight is None or label == len(weight) else weight[label]))
    return torch.stack(rows)


@pytest.mark.parametrize('num_columns', [5, 6])
@pytest.mark.parametrize('clockwise', [True, False])
def test_box_iou_rotated_matches_shapely(cpu_implementation, device, num_columns, clockwise):
    rboxes1, rboxes2 = sample_rboxes(14, 50), sample_rboxes(11, 50)
    expected = compute_reference_ious(rboxes1, rboxes2)
    if not clockwise:
        rboxes1[:, 4], rboxes2[:, 4] = -rboxes1[:, 4], -rboxes2[:, 4]
    elif num_columns == 6:
        rboxes1 = torch.cat([rboxes1, torch.rand(14, 1)], 1)
    rboxes1, rboxes2 = rboxes1.to(device), rboxes2.to(device)
    assert_close(ops.box_iou_rotated(rboxes1, rboxes2, clockwise=clockwise), expected)
    assert_close(ops.box_iou_rotated(rboxes1[:11], rboxes2, aligned=True, clockwise=clockwise), expected.diagonal())


@pytest.mark.parametrize('layout', ['lattice', 'nearly_equal', 'large_coordinates'])
def test_box_iou_rotated_handles_degenerate_pairs(cpu_implementation, device, layout):
    pairs = torch.stack([sample_rboxes(200, 30), sample_rboxes(200, 30)])
    if layout == 'lattice':  # shared edges and corners
        step = torch.tensor([4, 4, 8, 8, math.pi / 4])
        pairs = (pairs / step).ceil() * step
    elif layout == 'nearly_equal':
        pairs[1] = pairs[0] + torch.randn(200, 5) * torch.logspace(-8, -1, 200)[:, None]
    else:
        pairs[..., :2] += 30000
    expected = torch.tensor(list(map(compute_shapely_iou, *pairs)))
    assert_close(ops.box_iou_rotated(*pairs.to(device), aligned=True), expected, 2e-5)


def test_empty_and_nonfinite_rboxes_overlap_nothing(cpu_implementation, device):
    rboxes = torch.tensor([[5.0, 5, 4, 2, 0.3]], device=device).repeat(5, 1)
    rboxes[1, 2], rboxes[2, 0], rboxes[3, 4], rboxes[4, 3] = 0, math.nan, math.nan, math.inf
    assert_close(ops.box_iou_rotated(rboxes, rboxes), torch.tensor([1, 0, 0, 0, 0]).diag())
    assert ops.nms_rotated(rboxes, rboxes.new_ones(5), 0.1)[1].tolist() == [0, 1, 2, 3, 4]


def test_rotated_operators_reject_mismatched_shapes():
    with pytest.raises(ValueError, match=r'\(N, 5\) and \(M, 5\), got \(2, 4\) and \(3, 5\)'):
        ops.box_iou_rotated(torch.ones(2, 4), torch.ones(3, 5))
    with pytest.raises(ValueError, match=r'\(N, 5\) and \(N, 5\), got \(3, 5\) and \(2, 5\)'):
        ops.box_iou_rotated(torch.ones(3, 5), torch.ones(2, 5), aligned=True)
    with pytest.raises(ValueError, match=r'got \[\(3, 5\), \(2,\)'):
        ops.nms_rotated(torch.ones(3, 5), torch.ones(2), 0.5)


def test_box_iou_rotated_finds_all_pairs_in_large_inputs(cpu_implementation, device):
    rboxes1, rboxes2 = sample_rboxes(150, 300), sample_rboxes(400, 300)
    expected = aligned_rotated_iou(rboxes1[:, None].double(), rboxes2.double())
    assert_close(ops.box_iou_rotated(rboxes1.to(device), rboxes2.to(device)), expected)


@pytest.mark.parametrize('aligned', [True, False])
def test_box_iou_rotated_iof_divides_by_first_area_without_gradient(cpu_implementation, device, aligned):
    rboxes = torch.tensor([[0, 0, 2, 1, 0.3], [0, 0, 8, 4, 0.3]], device=device, requires_grad=True)
    actual = ops.box_iou_rotated(rboxes, rboxes.flip(0), 'iof', aligned)
    assert_close(actual, torch.tensor([1, 1 / 16] if aligned else [[1, 1], [1, 1 / 16]]))
    assert not actual.requires_grad


@pytest.mark.parametrize('labels', [None, torch.arange(40) % 3])
@pytest.mark.parametrize('iou_threshold', [0.1, 0.4])
def test_nms_rotated_matches_reference_across_labels(cpu_implementation, device, iou_threshold, labels):
    rboxes, scores = sample_rboxes(40, 40), torch.rand(40)
    expected = run_reference_nms(compute_reference_ious(rboxes, rboxes), scores, iou_threshold)
    labels = None if labels is None else labels.to(device)
    assert ops.nms_rotated(rboxes.to(device), scores.to(device), iou_threshold, labels)[1].tolist() == expected


@pytest.mark.parametrize('offset', [0, 1])
def test_nms_matches_reference(device, offset):
    boxes, scores = rboxes_to_xyxy(sample_rboxes(40, 10, (1, 5))), torch.rand(40)
    expected = run_reference_nms(compute_reference_xyxy_ious(boxes, offset), scores, 0.3)
    assert ops.nms(boxes.to(device), scores.to(device), 0.3, offset)[1].tolist() == expected


@pytest.mark.parametrize('offset', [0, 1])
@pytest.mark.parametrize('method', ['naive', 'linear', 'gaussian'])
def test_soft_nms_matches_reference(device, method, offset):
    boxes, scores = rboxes_to_xyxy(sample_rboxes(30, 10, (1, 6))), torch.rand(30)
    ious = compute_reference_xyxy_ious(boxes, offset)
    decay = {'naive': ious < 0.3, 'linear': 1 - ious * (ious >= 0.3), 'gaussian': (-(ious**2) / 0.4).exp()}[method]
    candidates, expected = dict(enumerate(scores.tolist())), {}
    while candidates:
        best = max(candidates, key=candidates.get)
        expected[best] = candidates.pop(best)
        decayed = {index: score * float(decay[best, index]) for index, score in candidates.items()}
        candidates = {index: score for index, score in decayed.items() if score >= 0.1}
    dets, indices = ops.soft_nms(boxes.to(device), scores.to(device), 0.3, 0.4, 0.1, method, offset)
    assert indices.tolist() == list(expected)
    assert_close(dets, torch.column_stack([boxes[list(expected)], torch.tensor(list(expected.values()))]))


@pytest.mark.parametrize('aligned', [True, False])
@pytest.mark.parametrize('sampling_ratio', [0, 2])
def test_roi_align_matches_reference(device, sampling_ratio, aligned):
    rois = torch.column_stack([torch.arange(8) % 2, rboxes_to_xyxy(sample_rboxes(8, 22, (3, 14)))])
    rotated_rois = torch.column_stack([rois[:, 0], as_rboxes(rois[:, 1:])])
    assert_same_values_and_gradients(
        lambda features: ops.roi_align(features, rois.to(device), (2, 3), 0.5, sampling_ratio, 'avg', aligned),
        lambda features: run_reference_roi_align(features, rotated_rois, (2, 3), 0.5, sampling_ratio, aligned),
        torch.randn(2, 3, 9, 11),
        device,
    )


@pytest.mark.parametrize('clockwise', [True, False])
@pytest.mark.parametrize('aligned', [True, False])
@pytest.mark.parametrize('sampling_ratio', [0, 2])
def test_roi_align_rotated_matches_reference(device, sampling_ratio, aligned, clockwise):
    rois = torch.column_stack([torch.arange(9) % 2, sample_rboxes(9, 22, (3, 18))])
    rois[0, 3:5], rois[1, 3:5], rois[2, 1] = 0, 0.7, 100  # empty, below one pixel, outside the image
    signed_rois = (rois * torch.tensor([1, 1, 1, 1, 1, 1 if clockwise else -1])).to(device)
    assert_same_values_and_gradients(
        lambda features: ops.roi_align_rotated(features, signed_rois, (2, 3), 0.5, sampling_ratio, aligned, clockwise),
        lambda features: run_reference_roi_align(features, rois, (2, 3), 0.5, sampling_ratio, aligned),
        torch.randn(2, 3, 9, 11).contiguous(
            memory_format=torch.channels_last if clockwise else torch.contiguous_format
        ),
        device,
    )


@pytest.mark.parametrize('sampling_ratio', [0, 2])
@pytest.mark.parametrize('rboxes', [[], [[4, 4, 0, 0, math.nan]], [[math.nan] * 5], [[4, 4, math.inf, 2, 0]]])
def test_roi_align_rotated_returns_zeros_for_empty_and_nonfinite_rois(device, rboxes, sampling_ratio):
    features = torch.ones(1, 2, 8, 8, device=device, requires_grad=True)
    rois = torch.tensor([[0.0, *rbox] for rbox in rboxes], device=device).reshape(-1, 6)
    output = ops.roi_align_rotated(features, rois, 2, 1.0, sampling_ratio)
    output.sum().backward()
    assert output.shape == (len(rois), 2, 2, 2) and not output.any() and not features.grad.any()


@pytest.mark.parametrize('weight', [None, torch.tensor([0.5, 2.0, 3.0])])
@pytest.mark.parametrize('gamma, alpha', [(2.0, 0.25), (0.5, 0.6), (0.0, 0.5)])
def test_sigmoid_focal_loss_matches_reference(device, gamma, alpha, weight):
    target = torch.arange(12) % 4
    device_weight = None if weight is None else weight.to(device)
    assert_same_values_and_gradients(
        lambda logits: ops.sigmoid_focal_loss(logits, target.to(device), gamma, alpha, device_weight, 'none'),
        lambda logits: compute_reference_focal_loss(logits, target, gamma, alpha, weight),
        4 * torch.randn(12, 3),
        device,
    )


def test_sigmoid_focal_loss_is_finite_for_saturated_logits(device):
    logits = torch.tensor([[200.0, -200.0], [-200.0, 200.0]], device=device, requires_grad=True)
    losses = ops.sigmoid_focal_loss(logits, torch.tensor([0, 0], device=device), 0.5, 0.25, None, 'none')
    losses.sum().backward()
    assert_close(losses, torch.tensor([[0, 0], [50, 150]]))
    assert_close(logits.grad, torch.tensor([[0, 0], [-0.25, 0.75]]))


def test_diff_iou_rotated_matches_shapely_and_reference_gradients(device):
    pairs = torch.stack([sample_rboxes(120, 30), sample_rboxes(120, 30)]).unflatten(1, (2, 60))
    expected = torch.tensor(list(map(compute_shapely_iou, *pairs.flatten(1, 2)))).view(2, 60)
    assert (expected == 0).any()
    assert_close(ops.diff_iou_rotated_2d(*pairs.to(device)), expected, 1e-4)
    assert_same_values_and_gradients(
        lambda rboxes: ops.diff_iou_rotated_2d(*rboxes),
        lambda rboxes: aligned_rotated_iou(*rboxes),
        pairs.double(),
        device,
    )


@pytest.mark.parametrize(
    'rbox, expected',
    [
        ([1, 1, 2, 2, 0], 1),  # duplicate vertices
        ([2, 1, 2, 2, 0], 1 / 3),  # collinear edges
        ([3, 1, 2, 2, 0], 0),  # a shared edge
        ([9, 9, 2, 2, 0], 0),  # no valid vertex
        ([1, 1, 1, 1, 0.3], 1 / 4),  # no edge intersection
        ([1, 1, 2, 2, math.pi / 4], 1 / math.sqrt(2)),  # an octagon
    ],
)
def test_diff_iou_rotated_handles_degenerate_polygons(device, rbox, expected):
    rboxes = torch.tensor([[[[1.0, 1, 2, 2, 0]]], [[rbox]]], device=device, requires_grad=True)
    actual = ops.diff_iou_rotated_2d(*rboxes)
    actual.sum().backward()
    assert actual.item() == pytest.approx(expected, abs=1e-5) and rboxes.grad.isfinite().all()


def test_operators_accept_empty_inputs(device):
    empty, rboxes = torch.empty(0, 5, device=device), sample_rboxes(3).to(device)
    assert ops.box_iou_rotated(empty, rboxes).shape == (0, 3)
    assert ops.box_iou_rotated(rboxes, empty).shape == (3, 0)
    assert ops.box_iou_rotated(empty, empty, aligned=True).shape == (0,)
    assert ops.nms(empty[:, :4], empty[:, 4], 0.5)[0].shape == (0, 5)
    assert ops.soft_nms(empty[:, :4], empty[:, 4])[0].shape == (0, 5)
    assert ops.roi_align(torch.ones(1, 2, 4, 4, device=device), empty, 3).shape == (0, 2, 3, 3)
    assert ops.sigmoid_focal_loss(empty, empty[:, 0].long(), 2.0, 0.25, None, 'sum') == 0


@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16])
@pytest.mark.parametrize('name', ['roi_align', 'roi_align_rotated', 'sigmoid_focal_loss'])
def test_differentiable_operators_compute_in_float32_under_autocast(device, name, dtype):
    # Half precision cannot represent these coordinates to within a tenth of a pixel.
    rois = torch.tensor([[0, 280.3, 1.3, 290.6, 3.4], [0, 290.3, 2.1, 299.2, 3.9]], device=device)
    rotated_rois = torch.column_stack([rois[:, 0], as_rboxes(rois[:, 1:])])
    target = torch.arange(10, device=device)
    operator = {
        'roi_align': lambda inputs: ops.roi_align(inputs, rois, 2),
        'roi_align_rotated': lambda inputs: ops.roi_align_rotated(inputs, rotated_rois, 2, 1.0),
        'sigmoid_focal_loss': lambda inputs: ops.sigmoid_focal_loss(inputs.view(10, -1), target, 2, 0.25, None, 'none'),
    }[name]
    inputs = torch.randn(1, 2, 5, 300).to(dtype)
    with torch.autocast(device, dtype):
        assert_same_values_and_gradients(
            operator, lambda values: operator(values.to(device)).cpu(), inputs, device, 2 * torch.finfo(dtype).eps
        )


@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16])
def test_box_operators_compute_in_float32_under_autocast(cpu_implementation, device, dtype):
    # Areas exceed the float16 range.
    rboxes = sample_rboxes(40, 900, (300, 600)).to(device, dtype)
    boxes, scores = rboxes_to_xyxy(rboxes), (torch.randperm(40) / 64).to(device, dtype)
    with torch.autocast(device, dtype):
        ious = ops.box_iou_rotated(rboxes, rboxes)
        rotated_indices, indices = ops.nms_rotated(rboxes, scores, 0.3)[1], ops.nms(boxes, scores, 0.3)[1]
    expected_ious = compute_reference_ious(rboxes.cpu(), rboxes.cpu())
    assert_close(ious, expected_ious, torch.finfo(dtype).eps)
    assert rotated_indices.tolist() == run_reference_nms(expected_ious, scores, 0.3)
    assert indices.tolist() == run_reference_nms(compute_reference_xyxy_ious(boxes.float().cpu(), 0), scores, 0.3)


def test_unimplemented_operator_error_names_operator_and_build_command():
    with pytest.raises(NotImplementedError, match=r'box_iou_quadri requires .*--no-build-isolation .*onedl-mmcv'):
        ops.box_iou_quadri(torch.ones(1, 8), torch.ones(1, 8))
    with pytest.raises(NotImplementedError, match=r"roi_align_forward with pool_mode='max' requires a compiled mmcv"):
        ops.roi_align(torch.ones(1, 1, 4, 4), torch.ones(1, 5), 2, 1.0, 0, 'max')
