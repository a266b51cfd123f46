"""The shipped configs under ``Config.fromfile`` and the stock tools. ALL_CONFIGS=1 runs the tools on each."""

import os
import pickle

import pytest
import torch
import yaml
from helpers import ROOT
from mmdet.structures.bbox import get_box_tensor
from mmengine import Config
from mmengine.registry import RUNNERS
from stock_tools import build_small_options, format_options, run_aerial, run_stock_tool, write_all_datasets

from aerial_plugin.engine import AerialRunner
from aerial_plugin.engine.runner import load_config
from aerial_plugin.fileio.checkpoint import read_checkpoint
from aerial_plugin.fileio.settings import has_type, iter_config_nodes
from aerial_plugin.utils.resources import find_model

CONFIG_ROOT = ROOT / 'configs'
CONFIGS = sorted(str(path.relative_to(CONFIG_ROOT)) for path in CONFIG_ROOT.rglob('*.py') if '_base_' not in path.parts)
# One config for each of the plain, two-pass and temporal families, with the package whose scripts run it.
REPRESENTATIVE_RUNS = [
    ('own_data.py', 'mmrotate'),
    ('ufpmp/tiny-yolo-ufp_hit-uav.py', 'mmdet'),
    ('temporal/tiny-yolo-fusion_uavdt.py', 'mmdet'),
]
RUNS_ALL = bool(os.environ.get('ALL_CONFIGS'))
# These differ from ufpmp-det-r50_visdrone.py in depth, dataset or a stock head, and their training step is slow.
DUPLICATE_MODELS = ('ufpmp/ufp-gfl', 'ufpmp/ufpmp-det-r101', 'ufpmp/ufpmp-det-r50_uavdt')
ALL_RUNS = [(config, ('mmdet', 'mmrotate')[index % 2]) for index, config in enumerate(CONFIGS)]
# By the last field of a config's file name.
DATA_ROOTS = {
    **{name: f'data/{name.upper()}' for name in ('dota', 'uavdt', 'oirds', 'vivid')},
    **{name: f'data/{name}' for name in ('hit-uav', 'synthetic')},
    **{'visdrone': 'data/VisDrone', 'visdrone-vid': 'data/VisDrone-VID', 'data': 'data/mine', 'own-data': 'data/mine'},
    **{'vehicles': 'data/minsk', 'vehicles-public': 'data/minsk'},
}


@pytest.fixture(scope='module')
def data_directory(tmp_path_factory, scene):
    directory = tmp_path_factory.mktemp('configs')
    write_all_datasets(directory, scene.image)
    return directory


@pytest.mark.parametrize('config', CONFIGS)
def test_config_needs_no_resolution_of_data_paths_or_samplers(config):
    actual, expected = Config.fromfile(CONFIG_ROOT / config), load_config(CONFIG_ROOT / config)
    for key in ('train_dataloader', 'val_dataloader', 'test_dataloader'):
        assert actual[key].dataset == expected[key].dataset
    if not config.startswith('mix/'):
        assert actual.test_dataloader.dataset.data_root == DATA_ROOTS[config.removesuffix('.py').rpartition('_')[2]]
    is_temporal = any(has_type(node, 'TemporalDetector') for node in iter_config_nodes(actual.model))
    for loader in (actual.val_dataloader, actual.test_dataloader):
        assert (loader.sampler == dict(type='SequenceSampler')) == is_temporal
        assert loader.dataset.get('look_ahead', False) == ('paper-fusion' in config)


@pytest.mark.parametrize('config', CONFIGS)
def test_config_builds_a_runner_that_trains_and_predicts(config, data_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(data_directory)
    monkeypatch.setattr(AerialRunner, '_log_env', lambda *_: None)  # it starts several subprocesses
    cfg = Config.fromfile(CONFIG_ROOT / config)
    cfg.merge_from_dict(dict(build_small_options(config), work_dir=str(tmp_path), log_level='ERROR'))
    runner = RUNNERS.build(cfg)
    assert isinstance(runner, AerialRunner)
    assert len(runner.train_dataloader.dataset) and len(runner.test_dataloader.dataset)
    if config.startswith(DUPLICATE_MODELS) and not RUNS_ALL:
        return
    model, optim_wrapper = runner.model, runner.build_optim_wrapper(cfg.optim_wrapper)
    model.init_weights()
    with optim_wrapper.optim_context(model.train()):
        batch = model.data_preprocessor(next(iter(runner.train_dataloader)), True)
        loss, _ = model.parse_losses(model(**batch, mode='loss'))
    optim_wrapper.backward(loss)
    parameters = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    assert 0 < loss < torch.inf and not [name for name, parameter in parameters.items() if parameter.grad is None]
    with torch.no_grad():
        instances = model.eval().test_step(next(iter(runner.test_dataloader)))[0].pred_instances
    assert len(instances) and get_box_tensor(instances.bboxes).isfinite().all()
    initial_values = [parameter.clone() for parameter in parameters.values()]
    optim_wrapper.step()
    assert not all(map(torch.equal, initial_values, parameters.values()))


@pytest.mark.parametrize('config, package', ALL_RUNS if RUNS_ALL else REPRESENTATIVE_RUNS)
def test_stock_tools_train_resume_and_test_like_ours(config, package, data_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(data_directory)
    options, path = build_small_options(config), CONFIG_ROOT / config
    length_key, name = (
        ('max_iters', 'iter_2.pth') if 'train_cfg.max_iters' in options else ('max_epochs', 'epoch_2.pth')
    )

    def run_workflow(run_tool, work_dir):
        arguments = ['--work-dir', work_dir, *format_options(options)]
        run_tool('train', path, *arguments)
        run_tool('train', path, '--resume', *arguments, f'train_cfg.{length_key}=2')
        assert not (work_dir / 'run_1').exists()  # a restart would have archived the first checkpoint
        run_tool('test', path, work_dir / name, '--out', work_dir / 'out.pkl', *arguments)
        weights, samples = read_checkpoint(work_dir / name)[0], pickle.loads((work_dir / 'out.pkl').read_bytes())
        for checkpoint in work_dir.glob('*.pth'):
            checkpoint.unlink()
        return weights, [(sample['img_path'], sample['pred_instances']['scores'].tolist()) for sample in samples]

    actual = run_workflow(
        lambda tool, *arguments: run_stock_tool(package, f'{tool}.py', *arguments), tmp_path / 'stock'
    )
    expected = run_workflow(run_aerial, tmp_path / 'ours')
    torch.testing.assert_close(actual[0], expected[0], atol=0, rtol=0)
    assert actual[1] == expected[1] and expected[1][0][1]


@pytest.mark.parametrize('name', ['baselines', 'mix', 'temporal', 'tiny_yolo', 'ufpmp'])
def test_metafile_lists_each_config_and_existing_weights(name):
    models = yaml.safe_load((ROOT / 'configs' / name / 'metafile.yml').read_text())['Models']
    assert {ROOT / model['Config'] for model in models} == set((ROOT / 'configs' / name).glob('*.py'))
    assert all(find_model(model['Weights']).is_file() for model in models if 'Weights' in model)
