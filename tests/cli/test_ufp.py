"""Two-pass detectors through the standard tools."""

import json

import layouts
import numpy as np
import pytest
import torch
from helpers import ROOT
from stock_tools import read_metrics, run_aerial

from aerial_cli.main import main
from aerial_plugin import Detector, InputError
from aerial_plugin.datasets.synthetic import write_scenes
from aerial_plugin.fileio.images import read_image
from aerial_plugin.utils.resources import find_model

TWO_CHECKPOINTS = """
_base_ = {base!r}
model = dict(coarse=dict(checkpoint={coarse!r}), fine=dict(checkpoint='synthetic'), packing=dict(object_size=18))
val_dataloader = test_dataloader = dict(dataset=dict(diff_thr=0))
"""


def run_command(command, config, root, *arguments, options=()):
    settings = ['--work-dir', root / command, '--cfg-options', f'data_root={root / "data"}', *options]
    return run_aerial(command, config, *arguments, *settings)


@pytest.fixture
def config(tmp_path):
    for split in ('train', 'val'):
        write_scenes(tmp_path / 'data' / split, range(5_000_000, 5_000_003), (320, 256))
    (tmp_path / 'coarse.pth').write_bytes(find_model('synthetic').read_bytes())
    base = ROOT / 'configs/ufpmp/tiny-yolo-ufp_hit-uav.py'
    (tmp_path / 'two.py').write_text(TWO_CHECKPOINTS.format(base=str(base), coarse=str(tmp_path / 'coarse.pth')))
    return tmp_path / 'two.py'


def test_config_with_child_checkpoints_needs_no_checkpoint_argument(config, tmp_path, scene, capsys):
    assert run_command('test', config, tmp_path) == 0
    expected = read_metrics(tmp_path / 'test')
    assert run_command('test', config, tmp_path, options=['test_dataloader.batch_size=3']) == 0
    assert expected['aerial/AP50'] > 0.85 and read_metrics(tmp_path / 'test')['aerial/mAP'] == pytest.approx(
        expected['aerial/mAP']
    )
    detections = Detector(config=config)(scene.image)
    assert detections.mode == 'ufp' and set(detections.names) == {'vehicle'}
    assert (
        run_command('test', ROOT / 'configs/own_data.py', tmp_path) == 2
        and 'a checkpoint argument is required' in capsys.readouterr().err
    )


def test_trained_checkpoint_references_no_other_file(config, tmp_path, scene):
    options = ['train_cfg.max_iters=2', 'train_dataloader.batch_size=2']
    assert run_command('train', config, tmp_path, options=options) == 0
    assert run_command('train', config, tmp_path, '--resume', options=[*options, 'train_cfg.max_iters=3']) == 0
    checkpoint = tmp_path / 'train/iter_3.pth'
    expected = Detector(checkpoint, config)(scene.image)
    (tmp_path / 'coarse.pth').unlink()
    assert main(['publish', str(checkpoint), str(tmp_path / 'published.pth')]) == 0
    assert len(expected) > 3 and len(Detector(tmp_path / 'published.pth')(scene.image)) > 3
    np.testing.assert_array_equal(Detector(checkpoint)(scene.image).rboxes, expected.rboxes)

    content = torch.load(tmp_path / 'published.pth', weights_only=True)
    settings = json.loads(content['meta']['aerial_plugin'])
    (tmp_path / 'code.py').write_text(f'open({str(tmp_path / "executed")!r}, "w")')
    settings['model']['fine']['config'] = str(tmp_path / 'code.py')
    content['meta']['aerial_plugin'] = json.dumps(settings)
    torch.save(content, tmp_path / 'published.pth')
    with pytest.raises(InputError, match='code.py'):
        Detector(tmp_path / 'published.pth')
    assert not (tmp_path / 'executed').exists()


@pytest.mark.parametrize(
    'name, write_dataset, num_classes', [('visdrone', layouts.visdrone_det, 10), ('uavdt', layouts.uavdt_videos, 3)]
)
def test_paper_config_trains_and_tests(tmp_path, name, write_dataset, num_classes):
    write_dataset(tmp_path / 'data')
    detector = dict(
        backbone=dict(depth=18, base_channels=8, init_cfg=None),
        neck=dict(in_channels=[8, 16, 32, 64], out_channels=32),
        bbox_head=dict(in_channels=32, feat_channels=64),
        transforms=[dict(type='Resize', scale=(160, 96), keep_ratio=True)],
    )
    config, base = tmp_path / 'small.py', ROOT / f'configs/ufpmp/ufp-gfl-r50_{name}.py'
    config.write_text(
        f'_base_ = {str(base)!r}\nmodel = dict(coarse={detector}, fine={detector})\ntrain_cfg = dict(max_epochs=1)'
    )
    assert run_command('train', config, tmp_path) == 0
    assert run_command('test', config, tmp_path, tmp_path / 'train/epoch_1.pth') == 0 and 'aerial/mAP' in read_metrics(
        tmp_path / 'test'
    )
    assert len(Detector(tmp_path / 'train/epoch_1.pth').classes) == num_classes


def test_own_data_config_trains_two_passes(config, tmp_path):
    options = ['train_cfg.max_iters=1', 'train_dataloader.batch_size=2']
    assert run_command('train', ROOT / 'configs/ufpmp/tiny-yolo-ufp_own-data.py', tmp_path, options=options) == 0
    assert len(Detector(tmp_path / 'train/iter_1.pth', mode='ufp')(tmp_path / 'data/val/images/5000000.jpg')) > 0


def test_draw_stages_writes_the_stages_side_by_side(config, tmp_path):
    directory = tmp_path / 'data/val/images'
    for _ in range(2):  # the second run must not read the visualizations as inputs
        assert main(['detect', str(directory), '--out', str(directory), '--draw-stages']) == 0
    assert len(list(directory.glob('*.jpg'))) == 9 and read_image(directory / '5000000.stages.boxes.jpg').shape == (
        256,
        960,
        3,
    )
    assert main(['detect', str(directory), '--out', str(directory), '--draw-stages', '--mode', 'tile']) == 2
