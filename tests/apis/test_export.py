"""Compares the files of ``aerial export`` with torch, in both runtimes."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import FIXED_MODEL, PAPER_CONFIG, ROOT, SYNTHETIC_CONFIG, write_frames
from mmengine import Config
from mmengine.registry import MODELS

from aerial_cli.main import main
from aerial_plugin import Detector, InputError
from aerial_plugin.apis.export.exporter import export_model
from aerial_plugin.inference.runtimes import RUNTIMES, get_openvino_core, import_onnxruntime
from aerial_plugin.ops import rotated_iou

onnx = pytest.importorskip('onnx')


@pytest.fixture(scope='module')
def export_path(tmp_path_factory):
    path = tmp_path_factory.mktemp('export') / 'modèle 1.onnx'
    assert main(['export', '--model', FIXED_MODEL, '--out', str(path)]) == 0
    return path


def run_plain_runtime(path, runtime, images):
    if runtime == 'onnxruntime':
        return import_onnxruntime().InferenceSession(str(path)).run(None, dict(images=images))
    compiled = get_openvino_core().compile_model(str(path), 'CPU', dict(INFERENCE_PRECISION_HINT='f32'))
    return compiled(dict(images=images)).to_tuple()


def compute_match_fraction(expected, actual, iou=0.98):
    """Return the matched fraction of the longer list. The graph's NMS may keep the other box of a pair."""
    overlaps = rotated_iou(torch.from_numpy(expected.rboxes), torch.from_numpy(actual.rboxes)).numpy()
    is_match = (overlaps > iou) & (np.abs(expected.scores[:, None] - actual.scores) < 1 - iou)
    return is_match.any(1).sum() / max(len(expected), len(actual))


@pytest.mark.parametrize('runtime', RUNTIMES)
@pytest.mark.parametrize(
    'options', [dict(), dict(mode='tile', tile_size=256), dict(mode='ufp'), dict(mode='whole', scale=1.3)]
)
def test_export_matches_torch_in_every_mode(export_path, scene, runtime, options):
    image, detector = scene.image[:333, :471], Detector(export_path, runtime=runtime, float32=True, **options)
    original = Detector(FIXED_MODEL, device='cpu', **options)
    for instance in (original, detector):  # one different low-score coarse box would change the whole mosaic
        vars(instance.model.pipeline.config)['coarse_thr'] = 0.6
    expected = original(image)
    assert len(expected) > 10 and compute_match_fraction(expected, detector(image)) > 0.9
    assert len(detector(np.full((40, 1, 3), 99, np.uint8))) == 0


@pytest.mark.parametrize('runtime', RUNTIMES)
def test_export_fusion_recalls_occluded_vehicle_like_torch(export_path, clip, runtime):
    frames = [frame.copy() for frame in clip.frames]
    x, y = Detector(FIXED_MODEL, device='cpu')(frames[-1]).rboxes[0, :2].astype(int)
    for frame in frames[-2:]:
        frame[max(y - 16, 0) : y + 16, max(x - 16, 0) : x + 16] = 40, 90, 50
    *_, expected = Detector(FIXED_MODEL, device='cpu', score_thr=0.25).stream(frames)
    results = [
        list(Detector(export_path, score_thr=0.25, runtime=runtime, float32=True, fusion=fusion).stream(frames))[-1]
        for fusion in (True, False)
    ]
    fused, plain = (compute_match_fraction(expected, actual, 0.95) for actual in results)
    assert fused > 0.85 and fused > plain


@pytest.mark.parametrize('runtime', RUNTIMES)
def test_export_runs_in_plain_runtime_with_any_batch_and_size(export_path, scene, runtime):
    images = np.stack([scene.image[:250, :301], np.full((250, 301, 3), 99, np.uint8), scene.image[-250:, -301:]])
    boxes, _, _, image_indices = run_plain_runtime(export_path, runtime, images)[:4]
    assert set(image_indices) == {0, 2}
    for index, image in enumerate(images):
        expected = Detector(export_path, mode='whole', float32=True)(image)
        assert np.allclose(boxes[image_indices == index], expected.rboxes, atol=0.05)


def test_int8_export_keeps_and_reports_ap(tmp_path, clip, capsys):
    write_frames(tmp_path, 'a', clip)
    out = tmp_path / 'int8.onnx'
    assert main(['export', '--out', str(out), '--int8', str(tmp_path), '--score', str(tmp_path)]) == 0
    assert 'QuantizeLinear' in {node.op_type for node in onnx.load(out).graph.node}
    words = capsys.readouterr().out.split('labeled images: ')[1].split()
    assert float(words[0]) > 60 and abs(float(words[0]) - float(words[3])) < 3
    assert len(list(Detector(out).stream(clip.frames[:3]))[-1]) > 3


@pytest.mark.parametrize('runtime', RUNTIMES)
def test_format_1_export_still_runs(clip, runtime):
    """`vehicles` in INT8. Never regenerate this file."""
    *_, actual = Detector(Path(__file__).with_name('format-1.onnx'), runtime=runtime).stream(clip.frames[:4])
    *_, expected = Detector(FIXED_MODEL, device='cpu').stream(clip.frames[:4])
    assert actual.classes == ('vehicle',) and compute_match_fraction(expected, actual, 0.7) > 0.75


def test_export_combines_coarse_and_fine_networks(tmp_path, scene):
    config = tmp_path / 'two.py'
    passes = dict(coarse=dict(checkpoint='vehicles'), fine=dict(checkpoint='synthetic'))
    config.write_text(f'model = {dict(passes, type="UFPDetector", packing=dict(margin=16, zoom_range=(1, 1)))}')
    export_model(None, config, tmp_path / 'two.onnx')
    actual = Detector(tmp_path / 'two.onnx', float32=True)(scene.image)
    assert actual.mode == 'ufp'
    assert compute_match_fraction(Detector(config=config, device='cpu')(scene.image), actual, 0.7) > 0.85


@pytest.mark.parametrize('config', [PAPER_CONFIG, ROOT / 'configs/ufpmp/tiny-yolo-mp_hit-uav.py'])
def test_export_supports_other_heads_and_resizing(tmp_path, config):
    model = MODELS.build(Config.fromfile(config).model)
    for weight in model.bbox_head.parameters():
        torch.nn.init.normal_(weight, std=0.05)
    model.train()(torch.rand(2, 3, 128, 128))
    torch.save(dict(state_dict=model.state_dict()), tmp_path / 'random.pth')
    assert export_model(tmp_path / 'random.pth', config, tmp_path / 'a.onnx').match_fraction > 0.6


@pytest.mark.parametrize('runtime', RUNTIMES)
def test_export_voting_matches_torch_in_batch(tmp_path, scene, runtime):
    voting_config = tmp_path / 'vote.py'
    voting_config.write_text(f'_base_ = {str(SYNTHETIC_CONFIG)!r}\nmodel = dict(test_cfg=dict(vote_radius=0.3))')
    export_model('synthetic', voting_config, tmp_path / 'a.onnx')
    images = [scene.image[:250, :301], scene.image[-250:, -301:]]
    boxes, _, _, image_indices = run_plain_runtime(tmp_path / 'a.onnx', runtime, np.stack(images))[:4]
    for index, image in enumerate(images):
        voted, plain = (Detector('synthetic', config, device='cpu')(image) for config in (voting_config, None))
        overlaps = [
            rotated_iou(*map(torch.tensor, (result.rboxes, boxes[image_indices == index]))) for result in (voted, plain)
        ]
        assert overlaps[0].amax(1).median() > 0.999 > 0.99 > overlaps[1].amax(1).median()


def corrupt_model(model, corruption):
    if corruption == 'no metadata':
        del model.metadata_props[:]
    elif corruption == 'custom operator':
        model.graph.node[0].domain = 'ai.onnx.contrib'
    elif corruption == 'external data':
        model.graph.initializer[0].external_data.add(key='location', value='../weights.bin')
    elif corruption == 'bit flip':
        weights = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
        weights.raw_data = bytes([weights.raw_data[0] ^ 1]) + weights.raw_data[1:]
    fields = {field.key: field for field in model.metadata_props}
    if corruption == 'newer format':
        fields['aerial_plugin.format'].value = '2'
    elif corruption == 'disallowed type':
        settings = json.loads(fields['aerial_plugin'].value)
        settings['model']['coarse']['transforms'] = [dict(type='os.mkdir', path='created')]
        fields['aerial_plugin'].value = json.dumps(settings)
    return model.SerializeToString()[: 5000 if corruption == 'truncation' else None]


@pytest.mark.parametrize(
    'corruption, message',
    [
        ('truncation', 'truncated'),
        ('bit flip', 'checksum'),
        ('no metadata', 'not written by `aerial export`'),
        ('custom operator', 'custom operator'),
        ('external data', 'external data'),
        ('newer format', 'upgrade'),
        ('disallowed type', 'os.mkdir'),
    ],
)
def test_detector_rejects_invalid_onnx_file(export_path, tmp_path, monkeypatch, corruption, message):
    monkeypatch.chdir(tmp_path)
    Path('bad.onnx').write_bytes(corrupt_model(onnx.load(export_path), corruption))
    with pytest.raises(InputError, match=f'bad.onnx.*{message}'):
        Detector('bad.onnx')
    assert not Path('created').exists()


def test_benchmark_accepts_exports_and_third_party_onnx(export_path, tmp_path):
    convolution, pixels = torch.nn.Conv2d(3, 8, 3, padding=1), torch.zeros(1, 3, 64, 96)
    torch.onnx.export(convolution, (pixels,), tmp_path / 'third_party.onnx', dynamo=False)
    files = str(export_path), str(tmp_path / 'third_party.onnx')
    assert main(['benchmark', *files, '--size', '96', '64', '--rounds', '1', '--out', str(tmp_path)]) == 0
    exported_row, third_party_row = json.loads((tmp_path / 'benchmark.json').read_text())['models'].values()
    assert third_party_row['macs'] == 64 * 96 * 8 * 27 and third_party_row['parameters'] == 8 * 27 + 8
    assert 7e5 < exported_row['parameters'] < 9e5
