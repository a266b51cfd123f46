"""The batched loader, on the CPU and on CUDA, against the transforms that it replaces."""

from itertools import islice

import cv2
import numpy as np
import pytest
import torch
from helpers import DEVICES, format_dota_row, write_split
from mmengine.dataset import ClassBalancedDataset, ConcatDataset, RepeatDataset

from aerial_plugin import InputError
from aerial_plugin.datasets import AerialDataset, RandomColour, RandomTone
from aerial_plugin.datasets.device_crops import DeviceCropLoader, find_crop_sources, rendering
from aerial_plugin.datasets.device_crops.cache import divide_budget
from aerial_plugin.datasets.transforms.photometric import SHARPEN_KERNEL
from aerial_plugin.fileio.images import write_image
from aerial_plugin.ops import points_in_rboxes

LOAD = [dict(type='LoadImageFromFile'), dict(type='mmdet.LoadAnnotations', box_type='qbox')]
PACK = dict(type='mmdet.PackDetInputs')
CPU = torch.device('cpu')


def build_dataset(root, extra_transforms=(), class_map=None, **crop_settings):
    mosaic = dict(type='RotatedCropMosaic', **{'size': (96, 64), **crop_settings})
    return AerialDataset(root, class_map=class_map, pipeline=[*LOAD, mosaic, *extra_transforms, PACK])


def write_gray_images(root, values, size=(64, 48)):
    write_split(root, {f'{value}.png': format_dota_row('car') for value in values}, size)
    for value in values:
        write_image(root / f'images/{value}.png', np.full((size[1], size[0], 3), value, np.uint8))


def list_image_values(batch):
    """Return the most frequent value of each sample, excluding padding."""
    return [int(image[image != 128].mode().values) for image in batch.images]


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('scale', [0.2, 0.4, 1.3])
def test_loader_keeps_boxes_aligned_with_pixels(tmp_path, scale, device):
    write_split(tmp_path, {'a.png': '100 80 220 80 220 140 100 140 car 0\n'}, (333, 255))
    image = np.zeros((255, 333, 3), np.uint8)
    image[80:140, 100:220, 2] = 255
    write_image(tmp_path / 'images/a.png', image)
    side = round(scale * 100) * 4
    dataset = build_dataset(tmp_path, size=(side, side), scale_range=(scale, scale), rotate_prob=1, single_prob=0.3)
    batch = next(DeviceCropLoader(find_crop_sources(dataset), 6, torch.device(device), 1 << 30))
    centers = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1) + 0.5
    checked_count = 0
    for index, pixels in enumerate(batch.images.cpu().int()):
        is_red = (pixels[2] - pixels[0] > 127).flatten()
        objects = batch.objects.select_rows(batch.image_indices == index)
        is_inside = points_in_rboxes(centers, torch.from_numpy(objects.rboxes)[:, None])
        assert (is_red & ~is_inside.any(0)).sum() <= 0.1 * is_red.sum()
        for box_mask in is_inside[~objects.ignored]:
            checked_count += 1
            assert is_red[box_mask].float().mean() > 0.66
    assert checked_count > 5


@pytest.mark.parametrize('device', DEVICES)
def test_warp_crops_matches_opencv(device):
    images = [
        cv2.blur(np.random.randint(256, size=(*size, 3), dtype=np.uint8), (3, 3)) for size in [(20, 30), (41, 17)]
    ]
    matrices = np.random.uniform(-1, 1, (1, 4, 2, 3)).astype(np.float32) + np.float32([[0, 0, 9], [0, 0, 9]])
    expected = np.empty((16, 24, 3), np.uint8)
    windows = [np.s_[:7, :10], np.s_[:7, 10:], np.s_[7:, :10], np.s_[7:, 10:]]
    for window, image, matrix in zip(windows, images * 2, matrices[0]):
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        expected[window] = cv2.warpAffine(image, matrix, (24, 16), flags=flags, borderValue=(128,) * 3)[window]
    pixels = np.concatenate([image.reshape(-1, 3) for image in images])
    arguments = pixels, [[10, 7]], matrices, [[[0, 30, 20], [600, 17, 41]] * 2]
    actual = rendering.warp_crops(*(torch.tensor(values, device=device) for values in arguments), (24, 16))
    np.testing.assert_allclose(actual[0].permute(1, 2, 0).cpu().numpy().astype(int), expected, atol=3)


@pytest.mark.parametrize('seed', range(4))
def test_tone_and_color_operations_match_the_transforms(seed):
    image = np.random.randint(256, size=(12, 20, 3), dtype=np.uint8)
    tone, color = RandomTone(invert_prob=0.5, blur_prob=0.7), RandomColour(1, sharpen_prob=0.7, noise_prob=0)
    np.random.seed(seed)
    expected = color(tone(dict(img=image)))['img']
    np.random.seed(seed)
    parameters = *tone.sample_parameters(1), *color.sample_parameters(1)
    tables, kernels, matrices, amounts, _ = map(torch.from_numpy, parameters)
    batch = rendering.apply_lookup_tables(torch.from_numpy(image).permute(2, 0, 1)[None], tables)
    batch = rendering.mix_channels(rendering.filter_images(batch, kernels, torch.ones(1)), matrices)
    batch = rendering.filter_images(batch, torch.from_numpy(SHARPEN_KERNEL)[None], -amounts)
    np.testing.assert_allclose(batch[0].permute(1, 2, 0).numpy().astype(int), expected, atol=3)


def test_add_noise_has_the_requested_range():
    actual = rendering.add_noise(torch.full((2, 3, 40, 40), 100, dtype=torch.uint8), torch.tensor([0, 0.1]))
    assert [(int(image.min()), int(image.max())) for image in actual] == [(100, 100), (87, 113)]


def test_loader_samples_sources_in_proportion_to_their_repeats(tmp_path):
    write_gray_images(tmp_path / 'a', [10, 20])
    write_gray_images(tmp_path / 'b', [30])
    first, second = (build_dataset(tmp_path / name, size=(16, 16), single_prob=1) for name in 'ab')
    dataset = ConcatDataset(
        [
            dict(type=ClassBalancedDataset, dataset=first, oversample_thr=0.1),
            dict(type=RepeatDataset, dataset=second, times=6),
        ]
    )
    values = list_image_values(next(DeviceCropLoader(find_crop_sources(dataset), 1000, CPU, 1 << 30)))
    assert [values.count(value) / 1000 for value in (10, 20, 30)] == pytest.approx([1 / 8, 1 / 8, 6 / 8], abs=0.04)


def test_loader_streams_ten_times_its_budget_and_serves_every_image(tmp_path):
    values = range(1, 121, 4)
    write_gray_images(tmp_path, values)
    image_bytes = 64 * 48 * 3
    budget = len(values) * image_bytes // 10
    dataset = build_dataset(tmp_path, size=(48, 48), scale_range=(1, 1), single_prob=1)
    loader, actual = DeviceCropLoader(find_crop_sources(dataset), 16, CPU, budget), set()
    for batch in islice(loader, 50):
        actual.update(list_image_values(batch))
        assert loader.pixels.untyped_storage().nbytes() <= budget
        # The prefetch queue, in host memory, is bounded too.
        assert sum(future.result().nbytes for _, future in loader.caches[0]._pending) <= budget + image_bytes
    loader.close()
    assert actual == set(values)


def test_loader_rejects_a_budget_below_the_largest_image(tmp_path):
    write_gray_images(tmp_path, [10])
    with pytest.raises(InputError, match='cache_gb leaves 1000 pixels.*needs 3072'):
        DeviceCropLoader(find_crop_sources(build_dataset(tmp_path, scale_range=(1, 1))), 16, CPU, 3000)


@pytest.mark.parametrize(
    'required, budget, expected', [([5, 9], 20, [5, 9]), ([50, 2, 90], 22, [10, 2, 10]), ([50, 8, 9], 30, [13, 8, 9])]
)
def test_divide_budget_caps_only_the_largest_amounts(required, budget, expected):
    assert divide_budget(required, budget) == expected


def test_find_crop_sources_rejects_unsupported_pipelines(tmp_path):
    write_gray_images(tmp_path, [10])
    assert len(find_crop_sources(build_dataset(tmp_path, [dict(type='RandomTone')]))) == 1
    assert find_crop_sources(build_dataset(tmp_path, [dict(type='mmdet.RandomFlip', prob=0.5)])) == []
    assert find_crop_sources(ConcatDataset([build_dataset(tmp_path), build_dataset(tmp_path, size=(32, 32))])) == []


def test_hard_negatives_attract_crops_and_stay_background(tmp_path):
    write_split(tmp_path, {'a.png': '400 400 420 400 420 420 400 420 boat 0\n', 'b.png': None}, (800, 800))
    image = np.zeros((800, 800, 3), np.uint8)
    image[400:420, 400:420] = 255
    write_image(tmp_path / 'images/a.png', image)
    mosaic = dict(type='RotatedCropMosaic', size=(64, 64), object_prob=1, single_prob=1, rotate_prob=0)
    settings = dict(metainfo=dict(classes=('car',)), class_map=dict(boat='hard-negative'))
    dataset = AerialDataset(tmp_path, filter_cfg=dict(filter_empty_gt=True), pipeline=[*LOAD, mosaic, PACK], **settings)
    sample, batch = dataset[0], next(DeviceCropLoader(find_crop_sources(dataset), 8, CPU, 1 << 30))
    assert len(dataset) == 1 and sample['inputs'].max() == 255 and (batch.images.amax((1, 2, 3)) == 255).all()
    assert len(sample['data_samples'].ignored_instances) == len(batch.image_indices) == 0


def test_density_power_favors_images_with_many_objects(tmp_path):
    write_gray_images(tmp_path, [10, 20])
    (tmp_path / 'labelTxt/20.txt').write_text(''.join(f'{10 + n / 8} 10 30 10 30 20 10 20 car 0\n' for n in range(17)))
    dataset = build_dataset(tmp_path, size=(16, 16), single_prob=1, density_power=0.5)
    values = list_image_values(next(DeviceCropLoader(find_crop_sources(dataset), 1000, CPU, 1 << 30)))
    assert values.count(20) / 1000 == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize('uses_device_loader', [False, True])
def test_class_weights_favor_images_of_a_class(tmp_path, uses_device_loader):
    write_gray_images(tmp_path, [10, 20])
    (tmp_path / 'labelTxt/20.txt').write_text(format_dota_row('truck'))
    settings = dict(size=(16, 16), single_prob=1, scale_range=(1, 1), density_power=1, class_weights=(1, 7))
    dataset = build_dataset(tmp_path, **settings)
    if uses_device_loader:
        values = list_image_values(next(DeviceCropLoader(find_crop_sources(dataset), 1000, CPU, 1 << 30)))
    else:
        values = [int(dataset[index]['inputs'][0, 8, 8]) for index in np.random.randint(2, size=1000)]
    # The weights are 1 + 1 and 1 + 7. The stock loader also crops each image once when it loads it.
    assert values.count(20) / 1000 == pytest.approx(0.8, abs=0.06)


def test_class_weights_position_crops_over_a_class(tmp_path):
    rows = [
        f'{x} 400 {x + 10} 400 {x + 10} 410 {x} 410 {name} 0\n'
        for x, name in ((100, 'bus'), (400, 'car'), (700, 'van'))
    ]
    write_split(tmp_path, {'a.png': ''.join(rows)}, (800, 800))
    # The third class has no entry, and so the weight 1.
    settings = dict(size=(64, 64), single_prob=1, object_prob=1, rotate_prob=0, class_weights=(6, 3))
    batch = next(DeviceCropLoader(find_crop_sources(build_dataset(tmp_path, **settings)), 1000, CPU, 1 << 30))
    assert np.bincount(batch.objects.labels) / 1000 == pytest.approx([0.6, 0.3, 0.1], abs=0.05)
    with pytest.raises(ValueError, match=r'class_weights must be > 0, got \(1, 0\)'):
        build_dataset(tmp_path, class_weights=(1, 0))
