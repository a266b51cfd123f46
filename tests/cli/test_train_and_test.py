import pickle

import numpy as np
import pytest
from helpers import DEFAULT_CONFIG, PAPER_CONFIG
from mmengine import Config
from stock_tools import run_aerial

from aerial_plugin import Detector
from aerial_plugin.datasets.synthetic import write_scenes
from aerial_plugin.fileio.checkpoint import read_checkpoint


@pytest.fixture(scope='module')
def options(tmp_path_factory):
    root = tmp_path_factory.mktemp('data') / 'my flights, (été)'
    write_scenes(root / 'train', range(3), (200, 150))
    write_scenes(root / 'val', range(3, 5), (200, 150))
    return [
        '--cfg-options',
        f'data_root={root}',
        'model.bbox_head.num_classes=1',
        'model.test_cfg.max_per_img=10',
        'train_dataloader.batch_size=2',
        'train_cfg.max_iters=2',
    ]


@pytest.mark.parametrize('config', [DEFAULT_CONFIG, PAPER_CONFIG], ids=['default', 'paper'])
def test_model_trains_resumes_tests_publishes_and_detects(config, options, tmp_path):
    work_dir = '--work-dir', tmp_path
    assert run_aerial('train', config, *work_dir, '--amp', *options) == 0
    assert run_aerial('train', config, *work_dir, '--resume', '--amp', *options, 'train_cfg.max_iters=3') == 0
    checkpoint = tmp_path / 'iter_3.pth'
    weights, meta = read_checkpoint(checkpoint)
    assert meta['iter'] == weights['neck.mixers.0.0.norm.num_batches_tracked'] == 3

    outputs = '--out', tmp_path / 'predictions.pkl', '--show-dir', tmp_path / 'visualizations'
    assert run_aerial('test', config, checkpoint, *work_dir, *outputs, *options, 'model.test_cfg.score_thr=0.0') == 0
    assert sorted(path.name for path in (tmp_path / 'visualizations').iterdir()) == ['3.boxes.jpg', '4.boxes.jpg']

    # Detector reproduces the test loop's predictions without a config.
    expected = pickle.loads((tmp_path / 'predictions.pkl').read_bytes())[0]
    actual = Detector(checkpoint, score_thr=0.0)(expected['img_path'])
    assert actual.classes == ('vehicle',) and len(actual) == 10
    np.testing.assert_allclose(actual.scores, expected['pred_instances']['scores'], rtol=1e-4)
    np.testing.assert_allclose(actual.rboxes[0], expected['pred_instances']['bboxes'][0], atol=0.01)

    assert run_aerial('publish', checkpoint, tmp_path / 'published.pth') == 0
    assert run_aerial('publish', checkpoint, checkpoint) == 2
    published = Detector(tmp_path / 'published.pth', score_thr=0.0)(expected['img_path'])
    np.testing.assert_allclose(published.scores, actual.scores, rtol=0.01)
    assert (tmp_path / 'published.pth').stat().st_size < 2.2 * sum(tensor.numel() for tensor in weights.values())


def test_train_prints_the_download_hint_for_a_missing_dataset(tmp_path, capsys):
    assert (
        run_aerial('train', DEFAULT_CONFIG, '--work-dir', tmp_path, '--cfg-options', f'data_root={tmp_path}/none') == 2
    )
    assert 'HIT-UAV-Infrared-Thermal-Dataset' in capsys.readouterr().err


def test_fit_anchors_prints_a_config_line(options, capsys):
    assert run_aerial('fit-anchors', PAPER_CONFIG, *options) == 0
    anchors = np.array(Config.fromstring(capsys.readouterr().out.splitlines()[-1], '.py').anchors)
    assert anchors.shape == (4, 3, 2) and (np.diff(anchors.prod(-1).ravel()) > -5).all()
