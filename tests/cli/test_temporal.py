"""Temporal detectors through the standard tools."""

import subprocess
import sys

import layouts
import pytest
import torch
from helpers import ROOT, write_frames
from stock_tools import read_metrics

from aerial_cli.main import main
from aerial_plugin import Detector
from aerial_plugin.datasets.synthetic import write_scenes
from aerial_plugin.fileio.checkpoint import read_checkpoint
from aerial_plugin.utils.resources import find_model

CONFIGS = ROOT / 'configs/temporal'
FRAMES_CONFIG = """
_base_ = {base!r}
model = dict(_delete_=True, type='TemporalDetector', detector=dict(checkpoint='vehicles'), fusion=dict(mode={mode!r}))
test_dataloader = dict(dataset=dict(val_share=0))
"""


def build_arguments(command, config, root, *options, checkpoint=()):
    settings = ['--work-dir', root / command, '--cfg-options', f'data_root={root / "data"}', *options]
    return list(map(str, [command, config, *checkpoint, *settings]))


@pytest.mark.parametrize('mode', ['learned', 'paper'])
def test_metrics_are_independent_of_batch_size_workers_and_ranks(tmp_path, clip, mode):
    for name, length in (('a', 7), ('b', 3), ('c', 2)):
        write_frames(tmp_path / 'data', name, clip._replace(frames=clip.frames[:length]))
    config = tmp_path / 'frames.py'
    config.write_text(FRAMES_CONFIG.format(base=str(ROOT / 'configs/own_data.py'), mode=mode))

    def run_test(*options):
        assert main(build_arguments('test', config, tmp_path, *options, checkpoint=['vehicles'])) == 0
        return read_metrics(tmp_path / 'test')

    expected = run_test()
    assert expected['aerial/AP50'] > 0.5 and run_test('test_dataloader.dataset.sequences=False') != expected
    assert run_test('test_dataloader.batch_size=5', 'test_dataloader.num_workers=2') == pytest.approx(
        expected, abs=1e-5
    )
    if torch.cuda.device_count() == 1:
        pytest.skip('two processes need two GPUs, or none')
    launcher = [
        sys.executable,
        '-m',
        'torch.distributed.run',
        '--standalone',
        '--local-addr=127.0.0.1',
        '--nproc_per_node=2',
    ]
    command = [
        *launcher,
        str(ROOT / 'tools/test.py'),
        *build_arguments('test', config, tmp_path, checkpoint=['vehicles'])[1:],
    ]
    subprocess.run([*command, '--launcher', 'pytorch'], check=True, capture_output=True)
    assert read_metrics(tmp_path / 'test') == pytest.approx(expected, abs=1e-5)


def test_fusion_trains_on_still_images_without_changing_the_detector(tmp_path, clip):
    write_scenes(tmp_path / 'data', range(5), (320, 256))
    options = 'model.detector.checkpoint=synthetic', 'train_cfg.max_iters=2', 'train_dataloader.dataset.length=4'
    assert main(build_arguments('train', CONFIGS / 'tiny-yolo-fusion_own-data.py', tmp_path, *options)) == 0
    initial, trained = (read_checkpoint(path)[0] for path in (find_model('synthetic'), tmp_path / 'train/iter_2.pth'))
    torch.testing.assert_close({name: trained[name] for name in initial}, dict(initial), check_dtype=False)
    # The classifier's output layer is initialized to zero, so it is nonzero only if it was trained.
    assert all(value.any() for name, value in trained.items() if name.startswith('fusion.') and value.dim() == 2)
    detector = Detector(tmp_path / 'train/iter_2.pth')
    assert detector(clip.frames[0]).to_dicts() == Detector('synthetic')(clip.frames[0]).to_dicts()
    assert all(map(len, detector.stream(clip.frames[:3])))


@pytest.mark.parametrize('mode', ['learned', 'paper'])
def test_temporal_detector_trains_on_video_clips(tmp_path, clip, mode):
    layouts.uavdt_videos(tmp_path / 'data')
    options = f'model.fusion.mode={mode}', 'train_cfg.max_iters=1', 'train_dataloader.batch_size=2'
    assert main(build_arguments('train', CONFIGS / 'tiny-yolo-fusion_uavdt.py', tmp_path, *options)) == 0
    detector = Detector(tmp_path / 'train/iter_1.pth', score_thr=0.0)
    fused = list(detector.stream(clip.frames[:4]))
    assert len(fused) == 4 and len(detector.classes) == 3
    if mode == 'paper':  # from the third frame on, it looks ahead
        *_, second, third = detector.stream(clip.frames[:3])
        assert second.to_dicts() == fused[1].to_dicts() and third.to_dicts() != fused[2].to_dicts()
