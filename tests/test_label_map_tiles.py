import runpy

import cv2
import numpy as np
import pytest
from helpers import ROOT

from aerial_plugin.datasets import AerialDataset
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.ops import as_rboxes, rotated_iou

TOOL = runpy.run_path(ROOT / 'tools/label_map_tiles.py')


@pytest.mark.parametrize(
    'size_meters, score, expected',
    [
        ((4.5, 1.8), 0.6, 'vehicle'),
        ((1.8, 4.5), 0.3, 'ignore'),
        ((4.5, 1.8), 0.12, 'hard-negative'),
        ((11, 2.5), 0.12, 'ignore'),
        ((1.5, 1), 0.3, 'hard-negative'),
        ((1.5, 1), 0.6, 'ignore'),
        ((4.5, 1.8), 0.05, ''),
    ],
)
def test_name_boxes_combines_size_and_score(size_meters, score, expected):
    assert TOOL['name_boxes'](np.array([size_meters]), np.array([score])).tolist() == [expected]


def test_tiles_become_a_labeled_dataset(tmp_path, monkeypatch):
    # At the equator, zoom 21 has 13.4 pixels per meter. The last tile starts a block that is too empty to keep.
    scene = make_scene(6_000_004, (1536, 1536), pixels_per_metre=13.4, max_vehicles=20)
    for column, row in [*np.ndindex(6, 6), (6, 0)]:
        path = tmp_path / f'site/tiles/21/{600 + column}/{1_048_578 + row}.png'
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, scene.image[256 * row :, 256 * (column % 6) :][:256, :256])
    ((name, image, pixel_meters),) = TOOL['iter_blocks'](tmp_path / 'site')
    assert name == 'site_100_174763' and np.array_equal(image, scene.image)
    assert pixel_meters == pytest.approx(0.0746, abs=1e-4)

    monkeypatch.setattr('sys.argv', ['tool', str(tmp_path / 'site'), '--out', str(tmp_path / 'out')])
    TOOL['main']()
    instances = AerialDataset(tmp_path / 'out', metainfo=dict(classes=('vehicle',))).get_data_info(0)['instances']
    quads = np.array([instance['bbox'] for instance in instances if not instance['ignore_flag']], np.float32)
    assert len(quads) >= 5 and (rotated_iou(as_rboxes(quads), scene.rboxes).max(1) > 0.5).mean() > 0.8
