import cv2
import numpy as np
import pytest
import reference_packing
import torch
from helpers import sample_rboxes

from aerial_plugin.models import UFPPreprocessor
from aerial_plugin.ops import as_rboxes, rboxes_to_xyxy
from aerial_plugin.ops.packing import (
    GREY,
    expand_boxes,
    fit_zooms,
    mean_sizes,
    merge_regions,
    pack_rectangles,
    pack_regions,
    paint_canvases,
    stepped_zooms,
    tile_layout,
)

IMAGE_SIZE = (1920, 1080)


def sample_boxes(count, seed=0, size=IMAGE_SIZE, side_range=(4, 60)):
    rng = np.random.default_rng(seed)
    wh = rng.uniform(*side_range, (count, 2))
    corners = rng.random((count, 2)) * (size - wh)
    return np.concatenate([corners, corners + wh], 1)


CASES = {
    'none': np.zeros((0, 4)),
    'one': np.array([[10.0, 20, 30, 31]]),
    'equal': np.array([[100.0, 100, 120, 110]] * 50),
    'equal sizes': np.array([[x, 100.0, x + 20, 110] for x in range(0, 1900, 50)]),
    'frame': np.array([[0.0, 0, *IMAGE_SIZE], [5, 5, 15, 15]]),
    'no area': np.array([[7.0, 7, 7, 7], [1920, 1080, 1920, 1080], [50, 0, 50, 1080]]),
    '5000': sample_boxes(5000, side_range=(2, 12)),
    **{f'seed {seed}': sample_boxes(3**seed, seed) for seed in range(1, 8)},
}
SETTINGS = [
    dict(),
    dict(object_size='steps', gap=0, canvas_size=(1333, 800)),
    dict(object_size=30, zoom_range=(0.3, 2.5), margin=5, gap=7, canvas_size=(300, 200), max_pixels=1e5),
]


@pytest.mark.parametrize('settings', SETTINGS)
@pytest.mark.parametrize('case', CASES)
def test_plan_gives_disjoint_slots_and_covers_every_box(case, settings):
    boxes, planner = CASES[case], UFPPreprocessor(**settings)
    layout = planner.plan_layout(torch.from_numpy(boxes), IMAGE_SIZE)
    counts = [np.zeros((height + planner.gap, width + planner.gap), np.uint8) for width, height in layout.sizes]
    for (left, top, right, bottom), canvas in zip(layout.slots, layout.canvases):
        assert 0 <= left < right <= layout.sizes[canvas, 0] and 0 <= top < bottom <= layout.sizes[canvas, 1]
        counts[canvas][top : bottom + planner.gap, left : right + planner.gap] += 1
    assert all(count.max() == 1 for count in counts)
    regions = layout.regions
    assert (regions >= 0).all() and (regions[:, 2:] <= IMAGE_SIZE).all()
    contains_box = (regions[:, :2] <= boxes[:, None, :2] + 1e-9).all(2) & (
        regions[:, 2:] >= boxes[:, None, 2:] - 1e-9
    ).all(2)
    assert contains_box.any(1).all()
    # Only a region that is not enlarged may be larger than a canvas, or exceed max_pixels.
    is_min_zoom = layout.zooms <= 1.001
    assert ((layout.sizes[layout.canvases] <= planner.canvas_size).all(1) | is_min_zoom).all()
    total_area = (layout.slots[:, 2:] - layout.slots[:, :2] + planner.gap).prod(1).sum()
    assert total_area <= planner.max_pixels or is_min_zoom.all()


@pytest.mark.parametrize('settings', SETTINGS)
def test_layout_transforms_round_trip(settings):
    rboxes = sample_rboxes(300, 3000) + torch.tensor([400, 400, 0, 0, 0])
    layout = UFPPreprocessor(**settings).plan_layout(rboxes, (3840, 3840))
    xyxy, regions = rboxes_to_xyxy(rboxes)[:, None], torch.from_numpy(layout.regions)
    region_indices = ((regions[:, :2] <= xyxy[..., :2]) & (regions[:, 2:] >= xyxy[..., 2:])).all(2).int().argmax(1)
    canvas_rboxes = layout.to_canvas(rboxes, region_indices)
    slot_indices = layout.locate(canvas_rboxes[:, :2], torch.from_numpy(layout.canvases)[region_indices])
    errors = (layout.to_source(canvas_rboxes, slot_indices) - rboxes).abs()
    assert torch.equal(slot_indices, region_indices) and errors[:, :4].max() < 0.01 and errors[:, 4].max() < 1e-4


@pytest.mark.parametrize('zoom', [0.2, 0.25, 0.37, 0.5, 0.8, 1, 1.37, 2, 3.91])
def test_paint_canvases_agrees_with_box_transform(zoom):
    y, x = np.mgrid[:400, :500] + 0.5
    image = np.exp(-((x - 333.3) ** 2 + (y - 251.7) ** 2) / 200).astype(np.float32)
    for region in ([101, 57, 400, 310], [100, 60, 400, 312]):
        layout = pack_regions(np.array([[0, 0, 300, 290], region]), np.full(2, zoom), (3000, 3000), gap=6)
        (canvas,) = paint_canvases(layout, [0 * image, image], image)
        moments = cv2.moments(np.where(canvas == GREY, 0, canvas))
        expected = layout.to_canvas(torch.tensor([[333.3, 251.7, 1, 1, 0]]), torch.tensor([1]))[0, :2]
        np.testing.assert_allclose(
            np.divide([moments['m10'], moments['m01']], moments['m00']) + 0.5, expected, atol=0.03
        )


def test_locate_returns_no_slot_in_gap():
    layout = pack_regions(np.array([[0, 0, 10, 10]] * 2), np.ones(2), (32, 14), gap=4)
    points = torch.tensor([[2.0, 2], [11.9, 5], [12, 5], [15.9, 5], [16, 5]])
    assert layout.locate(points, torch.zeros(5, dtype=torch.long)).tolist() == [0, 0, -1, -1, 1]


def test_expand_boxes_grows_about_center_within_image():
    boxes = np.array([[40.0, 40, 60, 48], [0, 90, 20, 100], [-30, -30, -20, -20]])
    assert expand_boxes(boxes, (100, 100)).tolist() == [[35, 38, 65, 50], [0, 87, 25, 100], [0, 0, 1, 1]]
    assert expand_boxes(boxes[:1], (100, 100), margin=4).tolist() == [[35, 36, 65, 52]]
    with pytest.raises(ValueError, match='finite'):
        expand_boxes(boxes * np.nan, (100, 100))


def test_merge_regions_matches_worked_example():
    # The third merges only after the first two. The fourth overlaps, but the merged region would be too large.
    regions, region_indices = merge_regions(
        np.array([[0, 0, 10, 10], [0, 9, 10, 21], [9, 0, 15, 19], [13, 17, 43, 47]])
    )
    assert regions.tolist() == [[0, 0, 15, 21], [13, 17, 43, 47]] and region_indices.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize('seed', range(30))
def test_merging_and_packing_match_reference(seed):
    size = (100 + 40 * seed,) * 2
    boxes = expand_boxes(sample_boxes(5 + 37 * seed % 200, seed, size), size)
    regions, region_indices = merge_regions(boxes)
    assert regions.tolist() == reference_packing.merge_regions(boxes.tolist())
    assert (regions[region_indices, :2] <= boxes[:, :2]).all() and (regions[region_indices, 2:] >= boxes[:, 2:]).all()
    sizes_wh, canvas_size = boxes[:, 2:] - boxes[:, :2], (4000, 4000) if seed % 2 else (300, 200)
    corners, canvases, sizes = pack_rectangles(sizes_wh, canvas_size)
    expected_positions, expected_sizes = reference_packing.pack_rectangles(sizes_wh.tolist(), canvas_size)
    assert np.column_stack([corners, canvases]).tolist() == expected_positions
    assert sizes.tolist() == expected_sizes


def test_pack_rectangles_reaches_high_fill_ratio():
    sizes_wh = np.random.default_rng(0).integers(20, 120, (300, 2))
    assert sizes_wh.prod(1).sum() / pack_rectangles(sizes_wh, (4000, 4000))[2].prod() > 0.93


def test_zoom_rules_match_worked_examples():
    assert stepped_zooms(np.array([31.9, 32, 95.9, 96])).tolist() == [4, 2, 2, 1]
    boxes = torch.tensor([[0.0, 0, 10, 10], [200, 0, 232, 72], [500, 0, 700, 200]])
    assert UFPPreprocessor().plan_layout(as_rboxes(boxes), IMAGE_SIZE).zooms.tolist() == [4, 2, 1]


def test_fit_zooms_scales_uniformly_down_to_min_zoom():
    sizes_wh, zooms = np.array([[100, 100], [100, 100]]), np.array([4.0, 2.0])
    np.testing.assert_allclose(fit_zooms(sizes_wh, zooms, 1, (999, 999), 112_500, 0), [3, 1.5], atol=0.01)
    np.testing.assert_allclose(fit_zooms(sizes_wh, zooms, 1.5, (999, 999), 62_500, 0), [2, 1.5], atol=0.01)
    assert fit_zooms(sizes_wh, zooms, 1, (999, 999), 10, 0).tolist() == [1, 1]
    assert fit_zooms(sizes_wh, zooms, 1, (999, 254), 1e9, 4).tolist() == [2.5, 2]


@pytest.mark.parametrize('size', [(3840, 2160), (1025, 1024), (300, 9000), (5, 1)])
@pytest.mark.parametrize('zoom', [0.4, 1, 1.5])
def test_tile_layout_covers_image_with_overlap(size, zoom):
    layout = tile_layout(size, 1024, 0.2, zoom)
    assert len(np.unique(layout.sizes, axis=0)) == 1 and 0 < layout.sizes.min() <= layout.sizes.max() <= 1024 + zoom
    for axis, length in enumerate(size):
        starts, ends = np.unique(layout.regions[:, axis::2], axis=0).T
        assert starts[0] == 0 and ends[-1] == length
        np.testing.assert_allclose(ends[:-1] - starts[1:], 0.2 * (ends[0] - starts[0]), atol=2)


@pytest.mark.parametrize(
    'call, message',
    [
        (lambda: expand_boxes(np.ones((3, 5)), IMAGE_SIZE), r'xyxy .* \(3, 4\), got \(3, 5\)'),
        (lambda: merge_regions(np.ones((3, 5), int)), r'regions .* \(3, 4\), got \(3, 5\)'),
        (lambda: mean_sizes(np.ones(2), np.zeros(3, int)), r'areas .* \(3,\), got \(2,\)'),
        (lambda: fit_zooms(np.ones((3, 2)), np.ones(1), 1, IMAGE_SIZE, 1e6, 0), r'sizes_wh .* \(1, 2\), got \(3, 2\)'),
        (lambda: pack_rectangles(np.ones((3, 1), int), IMAGE_SIZE), r'sizes_wh .* \(3, 2\), got \(3, 1\)'),
        (lambda: pack_regions(np.ones((3, 4), int), np.ones(1), IMAGE_SIZE), r'regions .* \(1, 4\), got \(3, 4\)'),
        (lambda: tile_layout((9, 9), 9).to_source(np.ones((3, 5)), np.zeros(1, int)), r'rboxes .* got \(3, 5\)'),
        (lambda: tile_layout((9, 9), 9).locate(np.ones((3, 2)), np.zeros(1, int)), r'points .* got \(3, 2\)'),
        (lambda: next(paint_canvases(tile_layout((9, 9), 9), [], np.ones((9, 9)))), 'sources must have 1 .* got 0'),
    ],
)
def test_packing_functions_reject_mismatched_shapes(call, message):
    with pytest.raises(ValueError, match=message):
        call()
