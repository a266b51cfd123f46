import numpy as np
import pytest
from helpers import ROOT
from mmengine import Config

from aerial_cli.main import main
from aerial_plugin.apis.analysis.anchors import sample_box_sizes
from aerial_plugin.apis.analysis.proxies import analyze_classes
from aerial_plugin.engine.runner import load_config
from aerial_plugin.fileio.images import read_image, write_image

CONFIG = str(ROOT / 'configs/own_data.py')


def write_bar_dataset(root, num_images=12):
    """Each image has six black bars of one class, and nine of another that are black, white or striped."""
    (root / 'labelTxt').mkdir(parents=True)
    for image_index in range(num_images):
        image, rows = np.random.randint(118, 138, (384, 640, 3), np.uint8), []
        for bar_index in range(15):
            x, y = 48 + 128 * (bar_index % 5), 56 + 128 * (bar_index // 5)
            class_name, texture_index = ('one', 0) if bar_index < 6 else ('three$^$', bar_index % 3)
            image[y : y + 16, x : x + 32] = [0, 255, 255 * (np.arange(32)[:, None] // 4 % 2)][texture_index]
            rows.append(f'{x} {y} {x + 32} {y} {x + 32} {y + 16} {x} {y + 16} {class_name} 0\n')
        write_image(root / f'images/{image_index}.png', image)
        (root / f'labelTxt/{image_index}.txt').write_text(''.join(rows))


def test_fit_proxies_counts_modes_and_reports_proxy_usage(tmp_path, capsys):
    write_bar_dataset(tmp_path / 'data')
    options = ['--cfg-options', f'data_root={tmp_path}/data']
    assert main(['fit-proxies', CONFIG, 'vehicles', *options]) == 0
    assert Config.fromstring(capsys.readouterr().out.splitlines()[-1], '.py').num_proxies == [1, 3]

    options += [
        'model.bbox_head.multi_proxy.num_proxies=[2,4]',
        'train_cfg.max_iters=1',
        'train_dataloader.batch_size=1',
    ]
    assert main(['train', CONFIG, '--work-dir', str(tmp_path), *options]) == 0
    capsys.readouterr()
    plot = tmp_path / 'plots/proxies.png'
    assert main(['fit-proxies', CONFIG, f'{tmp_path}/iter_1.pth', '--samples', '2', '--plot', str(plot), *options]) == 0
    lines = capsys.readouterr().out.splitlines()
    usages = [line.rpartition(': ')[2].split() for line in lines if line.startswith('# ')]
    assert list(map(len, usages)) == [2, 4] and read_image(plot).std() > 5
    assert all(abs(sum(int(percentage[:-1]) for percentage in usage) - 100) <= 2 for usage in usages)


@pytest.mark.parametrize(
    'analyze',
    [lambda cfg: sample_box_sizes(cfg, 1), lambda cfg: analyze_classes(cfg, 'vehicles', 1, 'cpu')[0].features],
    ids=['anchors', 'proxies'],
)
def test_analysis_is_reproducible_and_restores_random_state(analyze, tmp_path):
    write_bar_dataset(tmp_path, num_images=2)
    results = []
    for seed in (1, 2):
        cfg = load_config(ROOT / 'configs/own_data.py', dict(data_root=str(tmp_path)))
        np.random.seed(seed)
        results.append(analyze(cfg))
        assert np.random.random() == np.random.RandomState(seed).random()
    assert len(results[0]) > 0
    np.testing.assert_array_equal(*results)
