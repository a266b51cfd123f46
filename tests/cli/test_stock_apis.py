"""mmdet's inference APIs and the stock analysis scripts, with plain, two-pass and temporal models."""

import re

import numpy as np
import pytest
import torch
from helpers import ROOT, SYNTHETIC_CONFIG
from mmdet.apis import DetInferencer, inference_detector, init_detector
from stock_tools import build_small_options, format_options, run_aerial, run_stock_tool, write_all_datasets

from aerial_plugin import Detector
from aerial_plugin.apis.mmdet_config import build_mmdet_config
from aerial_plugin.datasets.synthetic import write_scenes
from aerial_plugin.fileio.checkpoint import read_checkpoint
from aerial_plugin.fileio.images import write_image
from aerial_plugin.models import UFPDetector
from aerial_plugin.ops import rboxes_to_xyxy
from aerial_plugin.utils.resources import find_model

# Configs that the bundled `vehicles` model fits, with the inference mode that each corresponds to.
FAMILIES = {
    'tiny_yolo/tiny-yolo_vehicles.py': 'whole',
    'ufpmp/tiny-yolo-ufp_vehicles.py': 'ufp',
    'temporal/tiny-yolo-fusion_vehicles.py': 'whole',
}
SCORE_THRESHOLD = 0.4


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same_boxes(boxes, scores, expected):
    actual = np.asarray(boxes)[np.asarray(scores) > SCORE_THRESHOLD]
    assert len(expected) > 3
    np.testing.assert_allclose(actual, expected, atol=0.05)


@pytest.mark.parametrize('config', FAMILIES)
def test_mmdet_apis_need_only_a_config_and_a_checkpoint(config, scene, tmp_path):
    path = str(ROOT / 'configs' / config)
    expected = Detector('vehicles', path, SCORE_THRESHOLD, 'cpu', FAMILIES[config])(scene.image).rboxes
    model = init_detector(path, str(find_model('vehicles')), device='cpu')
    instances = inference_detector(model, scene.image).pred_instances
    assert_same_boxes(instances.bboxes, instances.scores, expected)

    write_image(tmp_path / 'a.png', scene.image)
    (predictions,) = DetInferencer(path, 'aerial://vehicles', 'cpu')('a.png', out_dir='out')['predictions']
    assert_same_boxes(predictions['bboxes'], predictions['scores'], expected)
    assert (tmp_path / 'out/vis/a.png').is_file() and not (tmp_path / 'data').exists()


@pytest.mark.parametrize('name', ['hit-uav', 'synthetic'])
def test_init_detector_needs_no_data_to_infer_classes_from(name, tmp_path):
    model = init_detector(str(ROOT / f'configs/tiny_yolo/tiny-yolo_{name}.py'), f'aerial://{name}', device='cpu')
    assert 'vehicle' in model.dataset_meta['classes'] and not list(tmp_path.iterdir())


@pytest.mark.parametrize('config', ['own_data.py', 'ufpmp/tiny-yolo-all_own-data.py'])
def test_mmdet_apis_take_auto_num_classes_from_the_checkpoint(config, tmp_path, scene):
    write_all_datasets(tmp_path, scene.image)
    path, options = ROOT / 'configs' / config, build_small_options(config)
    assert run_aerial('train', path, '--work-dir', 'run', *format_options(options)) == 0
    (tmp_path / 'data').rename('elsewhere')
    expected = read_checkpoint(tmp_path / 'run/iter_1.pth')[0]
    for model in (
        init_detector(str(path), 'run/iter_1.pth', device='cpu'),
        init_detector(f'run/{path.name}', 'run/iter_1.pth', device='cpu'),
        DetInferencer(str(path), 'run/iter_1.pth', 'cpu').model,
    ):
        assert model.dataset_meta['classes'] == ('bus', 'car')
        torch.testing.assert_close(dict(model.state_dict()), dict(expected), atol=0, rtol=0)
        if isinstance(model, UFPDetector):
            assert model.fine_predictor.num_classes == 2


@pytest.mark.parametrize('model, mode', [('synthetic', 'whole'), ('vehicles', 'ufp')])
def test_build_mmdet_config_gives_rotated_or_horizontal_boxes(model, mode, scene):
    rboxes = Detector(model, score_thr=SCORE_THRESHOLD, device='cpu', mode=mode)(scene.image).rboxes
    for horizontal, expected in ((False, rboxes), (True, rboxes_to_xyxy(rboxes))):
        detector = init_detector(build_mmdet_config(model, horizontal=horizontal), f'aerial://{model}', device='cpu')
        instances = inference_detector(detector, scene.image).pred_instances
        assert_same_boxes(instances.bboxes, instances.scores, expected)


@pytest.mark.parametrize('config', FAMILIES)
def test_sahi_predicts_the_enclosing_boxes(config, scene):
    sahi, path = pytest.importorskip('sahi'), ROOT / 'configs' / config
    expected = rboxes_to_xyxy(Detector('vehicles', path, SCORE_THRESHOLD, 'cpu', FAMILIES[config])(scene.image).rboxes)
    cfg = build_mmdet_config('vehicles', path, horizontal=True)
    model = sahi.AutoDetectionModel.from_pretrained('mmdet', 'aerial://vehicles', config_path=cfg, device='cpu')
    objects = pytest.importorskip('sahi.predict').get_prediction(scene.image[..., ::-1], model).object_prediction_list
    actual = [item.bbox.to_xyxy() for item in objects if item.score.value > SCORE_THRESHOLD]
    np.testing.assert_allclose(actual, expected.clip(0, scene.image.shape[1::-1] * 2), atol=0.05)


@pytest.mark.parametrize('resize_type', ['mmdet.Resize', 'RotatedResize'])
def test_build_mmdet_config_resizes_once_so_that_sahi_can_set_the_scale(resize_type, tmp_path):
    resize = dict(type=resize_type, scale=(240, 176), keep_ratio=True)
    text = f'_base_ = {str(SYNTHETIC_CONFIG)!r}\ntest_dataloader = dict(dataset=dict(pipeline=[{resize}]))'
    (tmp_path / 'c.py').write_text(text)
    pipeline = build_mmdet_config('synthetic', 'c.py', horizontal=True).test_dataloader.dataset.pipeline
    assert [(step.type, step.get('scale')) for step in pipeline[1:-1]] == [('mmdet.Resize', (240, 176))]


def test_sahi_example_of_the_manual_runs(tmp_path, scene):
    pytest.importorskip('sahi')
    write_image(tmp_path / 'photos/a.jpg', scene.image)
    (code,) = re.findall(r'```py\n(.*?)```', (ROOT / 'docs/mixing.md').read_text(encoding='utf-8'), re.DOTALL)
    exec(code, variables := {})
    assert len(variables['result'].object_prediction_list) > 3


@pytest.mark.parametrize('package', ['mmrotate', 'mmdet'])
def test_get_flops_counts_the_same_network_in_each_family(package, tmp_path, scene, capsys):
    write_all_datasets(tmp_path, scene.image)  # mmdet's script takes its input from the validation set
    for config in FAMILIES:
        arguments = ['--shape', 128] if package == 'mmrotate' else []
        run_stock_tool(package, 'analysis_tools/get_flops.py', ROOT / 'configs' / config, *arguments)
    counts = re.findall(r'^Flops: ([\d.]+)', capsys.readouterr().out, re.MULTILINE)
    assert len(counts) == len(FAMILIES) and len(set(counts)) == 1 and float(counts[0]) > 0


@pytest.mark.parametrize(
    'config, package', [('own_data.py', 'mmrotate'), ('ufpmp/ufp-gfl-r50_visdrone.py', 'mmdet')], ids=['plain', 'ufp']
)
def test_browse_dataset_draws_each_training_image(config, package, tmp_path, scene):
    write_all_datasets(tmp_path, scene.image)
    arguments = ROOT / 'configs' / config, '--not-show', '--output-dir', 'out'
    run_stock_tool(package, 'analysis_tools/browse_dataset.py', *arguments)
    assert [path.stem for path in (tmp_path / 'out').iterdir()] == ['a']


def test_browse_dataset_draws_one_frame_of_each_clip(tmp_path, scene):
    write_all_datasets(tmp_path, scene.image)
    arguments = ROOT / 'configs/temporal/tiny-yolo-fusion_own-data.py', '--not-show', '--output-dir', 'out'
    options = format_options({'train_dataloader.dataset.length': 2})
    run_stock_tool('mmrotate', 'analysis_tools/browse_dataset.py', *arguments, *options)
    assert [path.name for path in (tmp_path / 'out').iterdir()] == ['clip0.jpg']


def test_train_refuses_to_validate_on_its_training_images(tmp_path, capsys):
    write_scenes(tmp_path / 'flat', range(2), (200, 150))
    options = format_options({'data_root': 'flat', 'model.bbox_head.num_classes': 1, 'train_cfg.max_iters': 1})
    assert run_aerial('train', ROOT / 'configs/tiny_yolo/tiny-yolo_hit-uav.py', *options) == 2
    assert 'flat has no val split' in capsys.readouterr().err


def test_confusion_matrix_reads_the_predictions_of_aerial_test(tmp_path, scene):
    write_all_datasets(tmp_path, scene.image)
    config = ROOT / 'configs/ufpmp/tiny-yolo-ufp_vehicles.py'
    assert run_aerial('test', config, 'vehicles', '--out', 'out.pkl') == 0
    run_stock_tool('mmrotate', 'analysis_tools/confusion_matrix.py', config, 'out.pkl', 'out')
    assert (tmp_path / 'out/confusion_matrix.png').is_file()
