"""``aerial test`` with an ONNX export."""

import pickle

import numpy as np
import pytest
from helpers import DEFAULT_CONFIG, ROOT, write_frames
from stock_tools import read_metrics, run_aerial

from aerial_plugin import Detector

pytest.importorskip('onnxruntime')


@pytest.fixture(scope='module')
def directory(tmp_path_factory, clip):
    directory = tmp_path_factory.mktemp('export')
    write_frames(directory / 'data', 'a', clip._replace(frames=clip.frames[:4]))
    assert run_aerial('export', '--model', 'vehicles', '--out', directory / 'm.onnx') == 0
    return directory


@pytest.mark.parametrize(
    'name, mode, fusion',
    [
        ('tiny_yolo/tiny-yolo', 'whole', False),
        ('ufpmp/tiny-yolo-ufp', 'ufp', True),
        ('temporal/tiny-yolo-fusion', 'whole', True),
    ],
)
def test_export_is_evaluated_in_the_mode_of_the_config(directory, tmp_path, clip, name, mode, fusion):
    config, export = ROOT / f'configs/{name}_vehicles.py', directory / 'm.onnx'
    options = f'test_dataloader.dataset.data_root={directory}/data', 'test_dataloader.dataset.include=a/*'
    outputs = '--work-dir', tmp_path, '--out', tmp_path / 'out.pkl'
    assert run_aerial('test', config, export, *outputs, '--cfg-options', *options) == 0
    assert read_metrics(tmp_path)['aerial/AP50'] > 0.5
    expected = Detector(export, score_thr=0.05, mode=mode, fusion=fusion, float32=True).stream(clip.frames[:4])
    for sample, detections in zip(pickle.loads((tmp_path / 'out.pkl').read_bytes()), expected, strict=True):
        np.testing.assert_allclose(sample['pred_instances']['bboxes'], detections.rboxes, atol=1e-3)


def test_export_with_other_classes_is_rejected(directory, tmp_path, capsys):
    options = f'data_root={directory}/data', 'test_dataloader.dataset.metainfo.classes=person,vehicle'
    assert (
        run_aerial('test', DEFAULT_CONFIG, directory / 'm.onnx', '--work-dir', tmp_path, '--cfg-options', *options) == 2
    )
    assert 'num_classes=1, but the dataset has 2 classes' in capsys.readouterr().err
