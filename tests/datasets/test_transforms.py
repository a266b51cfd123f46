import math

import cv2
import numpy as np
import pytest
import torch
from helpers import build_polygon
from mmrotate.structures.bbox import RotatedBoxes

from aerial_plugin.datasets import RandomColour, RandomTone, RotatedCropMosaic, RotatedResize
from aerial_plugin.ops import points_in_rboxes

CAR_RBOX = [70.0, 50, 40, 14, 0.6]  # the square root of its area is 23.7


def rasterize_rboxes(rboxes, height, width):
    centers = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5
    return points_in_rboxes(centers, rboxes[:, None]).view(-1, height, width).numpy()


def build_red_car_sample(rboxes=(CAR_RBOX,), ignored=False):
    rboxes = torch.tensor(rboxes).reshape(-1, 5)
    image = np.zeros((100, 160, 3), np.uint8)
    image[rasterize_rboxes(rboxes, 100, 160).any(0), 2] = 255
    flags = np.full(len(rboxes), ignored)
    return dict(
        img=image, gt_bboxes=RotatedBoxes(rboxes), gt_bboxes_labels=np.full(len(rboxes), 2), gt_ignore_flags=flags
    )


def compute_redness(image):
    return (image[..., 2].astype(float) - image[..., 0]) / 255


@pytest.mark.parametrize('stretch, min_iou', [(1.0, 0.85), (1.4, 0.8)])
def test_mosaic_keeps_boxes_aligned_with_pixels(stretch, min_iou):
    mosaic, offsets = RotatedCropMosaic((256, 224), (0.8, 1.3), stretch, rotate_prob=1, min_visible=0.999), []
    for _ in range(20):
        result = mosaic(build_red_car_sample())
        redness, rboxes = compute_redness(result['img']), result['gt_bboxes'].tensor
        assert result['img'].shape == (224, 256, 3) and set(result['gt_bboxes_labels']) <= {2}
        is_background = ~rasterize_rboxes(rboxes, 224, 256).any(0)
        assert (redness[is_background] > 0.5).sum() < 0.2 * 40 * 14 * max(len(rboxes), 1)
        for rbox in rboxes[~result['gt_ignore_flags']]:
            dilated_mask = rasterize_rboxes(rbox[None] + torch.tensor([0, 0, 8, 6, 0]), 224, 256)[0]
            box_mask, red_mask = rasterize_rboxes(rbox[None], 224, 256)[0], dilated_mask & (redness > 0.5)
            assert (box_mask & red_mask).sum() / (box_mask | red_mask).sum() > min_iou
            moments = cv2.moments(redness * dilated_mask)
            offsets.append(np.array([moments['m10'], moments['m01']]) / moments['m00'] + 0.5 - rbox[:2].numpy())
    assert len(offsets) > 20 and np.median(np.abs(offsets)) < 0.1


def test_mosaic_keeps_ignore_flags_and_accepts_empty_images():
    results = [RotatedCropMosaic()(build_red_car_sample(ignored=True)) for _ in range(3)]
    flags = np.concatenate([result['gt_ignore_flags'] for result in results])
    assert len(flags) and flags.all()
    assert len(RotatedCropMosaic()(build_red_car_sample([]))['gt_bboxes']) == 0


def test_mosaic_ignores_truncated_objects():
    mosaic, truncated_count = RotatedCropMosaic((96, 96), (1, 1), 1.0), 0
    for _ in range(20):
        result = mosaic(build_red_car_sample())
        for rbox, ignored in zip(result['gt_bboxes'].tensor, result['gt_ignore_flags']):
            visibility = (
                build_polygon(rbox).intersection(build_polygon([48, 48, 96, 96, 0])).area / build_polygon(rbox).area
            )
            truncated_count += visibility < 0.69
            assert ignored or visibility > 0.69
    assert truncated_count


@pytest.mark.parametrize('scale, min_size, expected_ignored', [(0.5, 11, False), (0.5, 13, True), (1.0, 99, False)])
def test_mosaic_ignores_only_objects_downscaled_below_min_size(scale, min_size, expected_ignored):
    mosaic = RotatedCropMosaic(scale_range=(scale, scale), min_size=min_size)
    assert mosaic(build_red_car_sample())['gt_ignore_flags'].all() == expected_ignored


def test_resize_rotates_boxes_with_the_aspect_ratio():
    result = RotatedResize(scale=(320, 100), keep_ratio=False)(build_red_car_sample([[80, 50, 60, 6, math.pi / 4]]))
    assert float(result['gt_bboxes'].tensor[0, 4]) == pytest.approx(math.atan(0.5))
    (box_mask,) = rasterize_rboxes(result['gt_bboxes'].tensor, 100, 320)
    assert compute_redness(result['img'])[box_mask].mean() > 0.85


def test_random_tone_preserves_or_inverts_intensity_order():
    ramp = np.arange(256, dtype=np.uint8)[None]
    assert np.array_equal(RandomTone(1, 1, 0, 0, 0)(dict(img=ramp))['img'], ramp)
    assert np.array_equal(RandomTone(1, 1, 0, 1, 0)(dict(img=ramp))['img'], 255 - ramp)
    actual = RandomTone(invert_prob=0, blur_prob=0)(dict(img=ramp))['img']
    assert (np.diff(actual.astype(int)) >= 0).all() and not np.array_equal(actual, ramp)


def test_random_color_preserves_gray_and_luminance():
    image = np.uint8([[(100, 100, 100), (60, 100, 140)]])
    assert np.array_equal(RandomColour(0, 1, 1, 0, 0, 0)(dict(img=image))['img'], image)
    assert RandomColour(0, 1, 1, 1, 0, 0)(dict(img=image))['img'].tolist() == [[[100] * 3, [107] * 3]]
    actual = np.concatenate([RandomColour(1, 1.5, 1, 0, 0, 0)(dict(img=image))['img'] for _ in range(20)])
    assert (actual[:, 0] == 100).all() and set(actual[:, 1].argmax(1)) == {0, 1, 2}
    np.testing.assert_allclose(actual[:, 1] @ (0.114, 0.587, 0.299), 107.4, atol=1)
