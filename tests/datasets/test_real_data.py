"""Public datasets, read from the directory in AERIAL_DATA."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_outlines

from aerial_plugin.apis.analysis import DatasetStatistics
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.ops import as_rboxes

pytestmark = pytest.mark.skipif('AERIAL_DATA' not in os.environ, reason='set AERIAL_DATA to read public datasets')
DATA_ROOT = Path(os.environ.get('AERIAL_DATA', ''))


@pytest.mark.parametrize(
    'directory, format, num_images, num_boxes',
    [
        ('hit-uav', 'dota', 1683 + 265, 15202 + 1416),
        ('minsk', 'yolo', 57, 1004),
        ('kit-ais', 'yolo', 65, 2593),
        ('songdo', 'dota', 3, 201),
        ('uavdt', 'uavdt', 683 + 1346, 29886 + 6176),
        ('visdrone-val-labels', 'visdrone-det', 548, 40169),
        ('formats/dota', 'dota', 3, 592),
        ('formats/visdrone-det', 'visdrone-det', 1, 86),
        ('formats/rolabelimg', 'voc', 10, 56),
    ],
)
def test_public_dataset_has_expected_counts(directory, format, num_images, num_boxes):
    statistics = DatasetStatistics(DATA_ROOT / directory)
    assert not statistics.diagnostics.errors
    assert (statistics.index.format, len(statistics.records), len(statistics.objects)) == (
        format,
        num_images,
        num_boxes,
    )


def test_rolabelimg_boxes_match_their_dota_conversion():
    options = dict(data_root=DATA_ROOT, data_prefix=dict(img_path='hit-uav/val/images'), test_mode=True)
    metainfo = AerialDataset(ann_file='hit-uav/val/labelTxt', **options).metainfo
    ids = [path.stem for path in (DATA_ROOT / 'formats/rolabelimg').iterdir()]
    options.update(include=ids, class_map=dict(Car='vehicle', OtherVehicle='vehicle'), metainfo=metainfo)
    actual, expected = (
        AerialDataset(ann_file=path, **options) for path in ('formats/rolabelimg', 'hit-uav/val/labelTxt')
    )
    assert len(actual) == len(expected) == 10

    def get_rboxes(dataset, index):
        instances = dataset.get_data_info(index)['instances']
        return as_rboxes(np.reshape([item['bbox'] for item in instances if not item['ignore_flag']], (-1, 8)))

    for index in range(10):
        assert actual.get_cat_ids(index) == expected.get_cat_ids(index)
        assert_same_outlines(get_rboxes(actual, index), get_rboxes(expected, index), 0.2)
