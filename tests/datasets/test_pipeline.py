"""The model inputs that stock pipelines and ``RotatedCropMosaic`` produce."""

from unittest.mock import create_autospec

import layouts
import numpy as np
import pytest
import tifffile
import torch
from helpers import format_dota_row, write_split
from layouts import put, write_images
from torch.utils.data import DataLoader

from aerial_plugin import InputError
from aerial_plugin.datasets import AerialDataset, LoadAerialImage, stacking_collate
from aerial_plugin.datasets.synthetic import write_scenes
from aerial_plugin.fileio.images import write_image
from aerial_plugin.models import ChannelsLastPreprocessor

LOAD = [
    dict(type='LoadImageFromFile'),
    dict(type='mmdet.LoadAnnotations', box_type='qbox'),
    dict(type='ConvertBoxType', box_type_mapping=dict(gt_bboxes='rbox')),
]
PACK = dict(type='mmdet.PackDetInputs')


def build_mosaic_pipeline(**settings):
    return [*LOAD, dict(type='RotatedCropMosaic', **settings), PACK]


def test_ignored_regions_are_filled_in_training_except_over_objects(tmp_path):
    write_images(tmp_path / 'images', 'a.png')
    put(tmp_path / 'annotations/a.txt', '10,10,80,60,0,0,0,0\n20,20,10,10,1,4,0,0\n150,10,20,20,0,11,0,0\n')
    pipeline = [LOAD[0], dict(type='mmdet.LoadAnnotations'), PACK]
    packed = AerialDataset(tmp_path, pipeline=pipeline)[0]
    assert packed['inputs'][0, [50, 20, 25, 90], [50, 160, 25, 100]].tolist() == [128, 128, 90, 90]
    assert packed['data_samples'].ignored_instances.bboxes.tensor.tolist() == [[10, 10, 90, 70], [150, 10, 170, 30]]
    for settings in (dict(test_mode=True), dict(blank_ignored=False)):
        assert (AerialDataset(tmp_path, pipeline=pipeline, **settings)[0]['inputs'] == 90).all()


def test_packing_keeps_sequence_frame_and_enclosing_flags(tmp_path):
    write_images(tmp_path / 'clip', 'frame7.jpg')
    put(tmp_path / 'clip/frame7.xml', layouts.VOC_TEXT)
    sample = AerialDataset(tmp_path, pipeline=[*LOAD, dict(type='mmdet.RandomFlip', prob=1.0), PACK])[0]['data_samples']
    assert (sample.sequence, sample.frame, sample.gt_instances.enclosing.tolist()) == ('clip', 7, [False, True])

    size_filter = dict(type='mmdet.FilterAnnotations', min_gt_bbox_wh=(17, 17))
    sample = AerialDataset(tmp_path, pipeline=[*LOAD, size_filter, PACK])[0]['data_samples']
    assert sample.gt_instances.enclosing.tolist() == [True]

    dataset = AerialDataset(tmp_path, pipeline=build_mosaic_pipeline())
    gt_instances = [dataset[0]['data_samples'].gt_instances for _ in range(5)]
    actual = torch.cat([instances.enclosing for instances in gt_instances])
    expected = torch.cat([instances.labels == 0 for instances in gt_instances])  # only the bus has a horizontal box
    assert torch.equal(actual, expected) and 0 < expected.sum() < len(expected)


def test_mosaic_reuses_decoded_images_in_proportion_to_their_area(tmp_path, monkeypatch):
    write_split(tmp_path, {f'{index}.png': format_dota_row('car') for index in range(2)}, (128, 64))
    write_image(tmp_path / 'images/1.png', np.full((64, 64, 3), 30, np.uint8))
    read_image = create_autospec(LoadAerialImage._read_image, side_effect=LoadAerialImage._read_image)
    monkeypatch.setattr(LoadAerialImage, '_read_image', read_image)

    def sample_gray_values(pool_size):
        pipeline = build_mosaic_pipeline(size=(45, 45), single_prob=1, pool_size=pool_size)
        dataset = AerialDataset(tmp_path, pipeline=pipeline)
        return [int(dataset[index]['inputs'].min()) for index in np.random.randint(2, size=300)]

    assert sample_gray_values(1).count(90) == pytest.approx(200, abs=35) and read_image.call_count < 300 / 2.5
    read_image.reset_mock()
    assert sample_gray_values(2).count(90) == pytest.approx(200, abs=35) and read_image.call_count == 2


def test_mosaic_downscaling_is_antialiased_and_aligned_with_boxes(tmp_path):
    write_split(tmp_path, {'a.png': '160 160 320 160 320 240 160 240 car\n'})
    image = np.zeros((400, 480, 3), np.uint8)
    image[160:240, 160:320:2, 2] = 255
    write_image(tmp_path / 'images/a.png', image)
    pipeline = build_mosaic_pipeline(size=(96, 96), scale_range=(0.15, 0.2), single_prob=1)
    dataset = AerialDataset(tmp_path, pipeline=pipeline)
    for packed in (dataset[0] for _ in range(5)):
        redness = (packed['inputs'][2].float() - packed['inputs'][0]).flatten()
        centroid = redness @ (torch.cartesian_prod(torch.arange(96), torch.arange(96)).flip(1) + 0.5) / redness.sum()
        assert redness.max() < 135
        actual = packed['data_samples'].gt_instances.bboxes.centers[0]
        assert actual.tolist() == pytest.approx(centroid.tolist(), abs=0.1)


def test_mosaic_keeps_an_ignored_region_that_contains_the_crop(tmp_path):
    write_split(tmp_path, {'a.png': '0 0 900 0 900 900 0 900 DontCare\n' + format_dota_row('car')}, (900, 900))
    packed = AerialDataset(tmp_path, pipeline=build_mosaic_pipeline(size=(64, 64), single_prob=1))[0]
    assert -1 in packed['data_samples'].ignored_instances.labels


@pytest.mark.parametrize(
    'dtype, band_count, photometric', [('u2', 1, 'minisblack'), ('u2', 4, 'minisblack'), ('u1', 4, 'rgb')]
)
def test_loader_reads_four_band_and_16_bit_tiffs_with_an_empty_tile(tmp_path, dtype, band_count, photometric):
    write_split(tmp_path, {'a.tif': format_dota_row('car')})
    pixels = np.full((48, 64, band_count), np.iinfo(dtype).max, dtype)
    pixels[32:, 32:] = 0
    settings = dict(photometric=photometric, planarconfig='contig' if band_count > 1 else None)
    tifffile.imwrite(tmp_path / 'images/a.tif', pixels.squeeze(), **settings)
    image = AerialDataset(tmp_path, pipeline=LOAD)[0]['img']
    expected = 128 if photometric == 'rgb' else 0  # in RGBA the empty tile is transparent
    assert image.shape == (48, 64, 3) and (image[:32] == 255).all() and (image[32:, 32:] == expected).all()


def test_workers_read_a_video_that_the_parent_process_has_open(tmp_path):
    layouts.uavdt_videos(tmp_path)
    dataset = AerialDataset(tmp_path, pipeline=[LOAD[0], PACK])
    batches = DataLoader(dataset, num_workers=2, collate_fn=stacking_collate, timeout=60)
    for frame, batch in zip(range(3), list(batches)):
        assert torch.equal(batch['inputs'][0], dataset[frame]['inputs'])


def test_loader_error_names_the_truncated_image(tmp_path):
    write_split(tmp_path, {'a.png': format_dota_row('car')})
    path = tmp_path / 'images/a.png'
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match=r'a\.png: '):
        AerialDataset(tmp_path, pipeline=LOAD)[0]


def test_stacking_collate_gives_the_same_model_input_in_a_worker(tmp_path):
    write_scenes(tmp_path, range(3), (100, 70))
    dataset = AerialDataset(tmp_path, pipeline=[*LOAD, PACK])
    batches = [next(iter(DataLoader(dataset, 3, num_workers=count, collate_fn=stacking_collate))) for count in (0, 1)]
    assert batches[1]['inputs'].shape == (3, 3, 70, 100)
    expected, actual = (ChannelsLastPreprocessor(mean=(1, 2, 3), bgr_to_rgb=True)(batch) for batch in batches)
    assert torch.equal(actual['inputs'], expected['inputs'])
    for actual_sample, expected_sample in zip(actual['data_samples'], expected['data_samples']):
        assert actual_sample.metainfo == expected_sample.metainfo
        assert torch.equal(actual_sample.gt_instances.bboxes.tensor, expected_sample.gt_instances.bboxes.tensor)
