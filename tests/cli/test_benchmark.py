import itertools
import json
from types import SimpleNamespace

import pytest
from helpers import DEFAULT_CONFIG, ROOT, SYNTHETIC_CONFIG

from aerial_cli.main import main
from aerial_plugin.apis.benchmark.timing import compute_ratio_statistics
from aerial_plugin.datasets.synthetic import write_scenes
from aerial_plugin.engine import loops
from aerial_plugin.fileio.images import read_image

MINIMAL_CONFIG_TEXT = f"""
_base_ = {str(DEFAULT_CONFIG)!r}
model = dict(
    backbone=dict(arch=dict(stem=(4,), widths=(8, 8, 8, 8), depths=(1, 1, 1, 1)), out_indices=(0,)),
    neck=None,
    bbox_head=dict(in_channels=8, strides=(4,)),
)
"""


@pytest.fixture
def run_benchmark(tmp_path):
    for split in ('train', 'val'):
        write_scenes(tmp_path / 'data' / split, range(5_000_000, 5_000_002), (320, 256))

    def run_command(*arguments, options=()):
        flags = ['--rounds', 2, '--size', 96, 64, '--out', tmp_path, '--cfg-options', f'data_root={tmp_path}/data']
        assert main(list(map(str, ['benchmark', *arguments, *flags, *options]))) == 0
        return list(json.loads((tmp_path / 'benchmark.json').read_text())['models'].values())

    return run_command


def test_benchmark_costs_match_worked_example(run_benchmark, tmp_path, capsys):
    (tmp_path / 'a|b.py').write_text(MINIMAL_CONFIG_TEXT)
    stock_config = 'mmrotate::rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py'
    minimal, rtmdet = run_benchmark(tmp_path / 'a|b.py', stock_config, '--no-resize', '--batch-size', 2, '--amp')
    kernel_sizes = 3 * 4 * 9, 4 * 8 * 9, 8 * (3 + 16)
    assert minimal['parameters'] == sum(kernel_sizes) + 2 * (4 + 8) + 3 + 16
    assert minimal['macs'] == kernel_sizes[0] * 48 * 32 + sum(kernel_sizes[1:]) * 24 * 16
    input_bytes = 2 * 3 * 96 * 64 * 4
    assert input_bytes < minimal['peak_bytes'] < 20 * input_bytes and rtmdet['peak_bytes'] > 4 * 4.8e6
    assert round(rtmdet['parameters'] / 1e6, 1) == 4.9 and rtmdet['input'] == [96, 64]
    assert minimal['total_ratio'] == dict(median=1, least=1, most=1)
    assert minimal['stage_ms']['neck'] == 0 and min(rtmdet['stage_ms'].values()) > 0
    table = capsys.readouterr().out
    assert r'| a\|b ' in table and 'AP50' not in table and not (tmp_path / 'benchmark.png').exists()


def test_benchmark_ap_equals_test_command(run_benchmark, tmp_path, capsys):
    options = ['model.bbox_head.num_classes=1']
    actual, untrained = run_benchmark(
        DEFAULT_CONFIG, DEFAULT_CONFIG, '--checkpoints', 'synthetic', '-', options=options
    )
    assert f'{100 * actual["AP50"]:.1f}' in capsys.readouterr().out and 'AP50' not in untrained
    flags = ['--work-dir', f'{tmp_path}/test', '--cfg-options', f'data_root={tmp_path}/data', *options]
    assert main(['test', str(DEFAULT_CONFIG), 'synthetic', *flags]) == 0
    expected = json.loads(next(tmp_path.glob('test/*/*.json')).read_text())
    assert actual['AP50'] == expected['aerial/AP50'] > 0.8 and actual['mAP'] == expected['aerial/mAP']
    assert read_image(tmp_path / 'benchmark.png').std() > 5


def test_pixel_budget_sets_iteration_count(run_benchmark):
    paper_config = ROOT / 'configs/tiny_yolo/tiny-yolo_paper_hit-uav.py'
    options = 'model.bbox_head.num_classes=1', 'train_dataloader.batch_size=1'
    default, paper = run_benchmark(DEFAULT_CONFIG, paper_config, '--train-megapixels', 0.5, options=options)
    assert [result['training']['iterations'] for result in (default, paper)] == [4, 3]  # of 384² and of 416² pixels
    assert default['checkpoint'].endswith('iter_4.pth') and paper['input'] == [416, 416] and 'AP50' in paper


def test_time_budget_ends_with_lr_decay(run_benchmark, tmp_path, monkeypatch):
    monkeypatch.setattr(loops, 'time', SimpleNamespace(monotonic=itertools.count(step=0.5).__next__))
    (tmp_path / 'small.py').write_text(MINIMAL_CONFIG_TEXT)
    options = [
        'model.bbox_head.num_classes=1',
        'train_dataloader.batch_size=1',
        'default_hooks.logger.interval=20',
        'train_dataloader.dataset.pipeline.3.size=(64,64)',
    ]
    (actual,) = run_benchmark(tmp_path / 'small.py', '--train-minutes', 1, options=options)
    log_lines = min(tmp_path.glob('small/*/vis_data/scalars.json')).read_text().splitlines()
    assert actual['training']['iterations'] == 120
    assert [json.loads(line)['lr'] for line in log_lines[-2:]] == pytest.approx([0.008, 0.008 / 20])


def test_speed_ratio_is_computed_per_round():
    assert str(compute_ratio_statistics([2, 9, 40], [1, 3, 10])) == '3.00x (2.00 to 4.00)'


@pytest.mark.parametrize(
    'arguments, expected',
    [
        (['--checkpoints', 'synthetic', 'hit-uav'], 'one value per config (1), with - for none, got 2'),
        (['--checkpoints', 'hit-uav'], 'state dict of hit-uav does not match'),
        (['mmdet::none.py'], 'none.py'),
    ],
)
def test_benchmark_rejects_invalid_arguments(arguments, expected, tmp_path, capsys):
    assert main(['benchmark', str(SYNTHETIC_CONFIG), *arguments, '--out', str(tmp_path)]) == 2
    assert expected in capsys.readouterr().err
