"""Each dataset's config, from training to its official metric, on a synthetic copy of its layout."""

import layouts
import pytest
import torch
from helpers import ROOT
from stock_tools import read_metrics, run_aerial

from aerial_plugin import Detector
from aerial_plugin.fileio.checkpoint import read_checkpoint
from aerial_plugin.utils.resources import find_model


def write_dota(root):
    layouts.dota(root, layouts.DOTA_TEXT.replace('car', 'small-vehicle').replace('bus', 'large-vehicle'))


def train_and_test(config, root, *test_flags):
    options = ['--work-dir', root / 'run', '--cfg-options', f'data_root={root / "data"}', 'train_cfg.max_iters=1']
    options += ['train_dataloader.batch_size=1', 'model.test_cfg.max_per_img=5', 'model.test_cfg.score_thr=0.0']
    assert run_aerial('train', config, *options) == 0
    options[1] = root / 'test'
    assert run_aerial('test', config, root / 'run/iter_1.pth', *test_flags, *options) == 0
    return read_metrics(root / 'test')


@pytest.mark.parametrize(
    'name, write_dataset, num_classes, metric_key, submission_name',
    [
        ('dota', write_dota, 15, 'aerial/small-vehicle_AP50', 'Task1_plane.txt'),
        ('visdrone', layouts.visdrone_det, 10, 'aerial/mAP_unweighted', 'a.txt'),
        ('visdrone-vid', layouts.visdrone_vid, 10, 'aerial/AR500', 'uav1_v.txt'),
        ('uavdt', layouts.uavdt_videos, 3, 'uavdt/AP70', 'results.json'),
        ('oirds', layouts.oirds, 5, 'aerial/truck_AP50', 'Task1_pick-up.txt'),
        ('vivid', layouts.vivid, 2, 'aerial/bus_AP50', 'Task1_bus.txt'),
    ],
)
def test_dataset_config_trains_scores_and_writes_a_submission(
    tmp_path, name, write_dataset, num_classes, metric_key, submission_name
):
    write_dataset(tmp_path / 'data')
    output_directory = tmp_path / 'out'
    flags = (
        '--submission',
        output_directory,
        '--plots',
        output_directory,
        '--show-dir',
        output_directory / 'visualizations',
    )
    assert metric_key in train_and_test(ROOT / f'configs/tiny_yolo/tiny-yolo_{name}.py', tmp_path, *flags)
    assert (
        (output_directory / submission_name).is_file()
        and (output_directory / 'confusion.png').is_file()
        and any((output_directory / 'visualizations').rglob('*.*'))
    )
    assert len(Detector(tmp_path / 'run/iter_1.pth').classes) == num_classes


def test_own_data_config_fine_tunes_the_bundled_model_on_new_classes(tmp_path):
    config = ROOT / 'configs/own_data.py'
    assert len(config.read_text().splitlines()) <= 11
    assert config.read_text() in (ROOT / 'docs/own-data.md').read_text(encoding='utf-8')
    for name in 'abcde':
        layouts.write_images(tmp_path / 'data', f'{name}.jpg')
        layouts.put(tmp_path / f'data/{name}.xml', layouts.VOC_TEXT)
    assert 'aerial/bus_AP50' in train_and_test(config, tmp_path)
    checkpoint = tmp_path / 'run/iter_1.pth'
    assert Detector(checkpoint).classes == Detector(checkpoint, config).classes == ('bus', 'car')
    actual, expected = (
        read_checkpoint(path)[0]['bbox_head.box_convs.0.weight'] for path in (checkpoint, find_model('vehicles'))
    )
    torch.testing.assert_close(actual, expected.float(), atol=1e-3, rtol=0)
