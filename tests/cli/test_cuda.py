"""Every config family on CUDA under mixed precision, and the agreement of detections with the CPU's."""

import numpy as np
import pytest
import torch
from helpers import ROOT

from aerial_cli.main import main
from aerial_plugin import Detector
from aerial_plugin.datasets.synthetic import write_scenes

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs CUDA')
FAMILIES = {
    'tiny_yolo/tiny-yolo_hit-uav.py': [],
    'tiny_yolo/tiny-yolo_paper_hit-uav.py': [],
    'ufpmp/tiny-yolo-ufp_hit-uav.py': [],
    'ufpmp/tiny-yolo-mp_hit-uav.py': [],
    'ufpmp/tiny-yolo-all_own-data.py': [],
    'temporal/tiny-yolo-fusion_own-data.py': ['model.detector.checkpoint=hit-uav', 'train_dataloader.dataset.length=4'],
    'baselines/rtmdet-r-tiny_hit-uav.py': [],
}


@pytest.fixture(scope='module')
def data_root(tmp_path_factory):
    root = tmp_path_factory.mktemp('scenes')
    for split in ('train', 'val'):
        write_scenes(root / split, range(3), (320, 256))
    for path in root.rglob('*.txt'):
        path.write_text(path.read_text().replace('vehicle', 'person', 1).replace('vehicle', 'bicycle', 1))
    return root


@pytest.mark.parametrize('config', FAMILIES)
def test_family_trains_resumes_tests_and_detects(config, data_root, tmp_path, clip):
    options = ['--amp', '--work-dir', str(tmp_path), '--cfg-options', f'data_root={data_root}', *FAMILIES[config]]
    options += [f'{name}_dataloader.num_workers=0' for name in ('train', 'val', 'test')]
    config, checkpoint = str(ROOT / 'configs' / config), tmp_path / 'iter_4.pth'
    assert main(['train', config, *options, 'train_cfg.max_iters=2']) == 0
    assert main(['train', config, '--resume', *options, 'train_cfg.max_iters=4']) == 0
    assert main(['test', config, str(checkpoint), *options]) == 0
    for detections in Detector(checkpoint, score_thr=0.0, device='cuda').stream(clip.frames[:2]):
        assert len(detections) and np.isfinite(detections.rboxes).all()


@pytest.mark.parametrize('mode', ['whole', 'tile', 'ufp', 'auto'])
def test_cuda_detections_match_cpu_detections(mode, clip):
    expected_frames, actual_frames = (
        list(Detector(mode=mode, score_thr=0.3, device=device).stream(clip.frames[:4])) for device in ('cpu', 'cuda')
    )
    for expected, actual in zip(expected_frames, actual_frames):
        is_confident = expected.scores > 0.35
        distances = np.abs(expected.rboxes[is_confident, None, :4] - actual.rboxes[:, :4]).max(2)
        assert is_confident.any() and np.median(distances.min(1)) < 0.1 and distances.min(1).max() < 2
        np.testing.assert_allclose(actual.scores[distances.argmin(1)], expected.scores[is_confident], atol=0.05)
