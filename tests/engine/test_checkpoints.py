"""Loading and keeping checkpoints in ``train`` and ``test``."""

import os
import shutil
import threading
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from helpers import DEFAULT_CONFIG, ROOT
from mmengine.logging import HistoryBuffer
from mmengine.registry import MODELS
from stock_tools import build_small_options, format_options, run_aerial, run_stock_tool

from aerial_plugin import InputError
from aerial_plugin.datasets.synthetic import write_scenes
from aerial_plugin.engine.checkpoints import load_matching_weights
from aerial_plugin.engine.runner import load_config
from aerial_plugin.fileio.checkpoint import read_checkpoint, read_full_checkpoint
from aerial_plugin.fileio.settings import fill_num_classes
from aerial_plugin.utils.resources import find_model

CONFIG = ROOT / 'configs/own_data.py'
OPTIONS = ['--work-dir', 'run', *format_options(build_small_options('own_data.py'))]


class DirectoryCreator:
    """Creates the directory ``executed`` when it is unpickled."""

    def __reduce__(self):
        return os.mkdir, ('executed',)


@pytest.fixture(scope='module')
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp('trained')
    write_scenes(directory / 'data/mine', range(5), (200, 150))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        assert run_aerial('train', CONFIG, *OPTIONS, 'train_cfg.max_iters=2') == 0
    return directory


@pytest.fixture
def work_dir(trained_directory, tmp_path, monkeypatch):
    """Change to a copy of the data and of a finished run, which has iter_1.pth and iter_2.pth."""
    monkeypatch.chdir(shutil.copytree(trained_directory, tmp_path / 'copy'))
    return tmp_path / 'copy/run'


def add_to_checkpoint(path, **meta):
    content = torch.load(path, weights_only=False)
    content['meta'].update(meta)
    torch.save(content, path)


@pytest.mark.parametrize(
    'arguments',
    [
        ['test', CONFIG, 'run/iter_2.pth', *OPTIONS],
        ['train', CONFIG, *OPTIONS, 'load_from=run/iter_2.pth'],
        ['train', CONFIG, '--resume', 'run/iter_2.pth', *OPTIONS],
        ['train', CONFIG, '--resume', *OPTIONS],
        ['train', CONFIG, *OPTIONS, 'model.init_cfg.type=Pretrained', 'model.init_cfg.checkpoint=run/iter_2.pth'],
    ],
    ids=['test', 'load_from', 'resume-file', 'resume', 'init_cfg'],
)
def test_command_runs_no_code_from_a_checkpoint(work_dir, arguments, capsys):
    add_to_checkpoint(work_dir / 'iter_2.pth', extra=DirectoryCreator())
    assert run_aerial(*arguments) == 2 and 'disallowed global' in capsys.readouterr().err
    with pytest.raises(InputError, match='disallowed global'):
        run_stock_tool('mmdet', f'{arguments[0]}.py', *arguments[1:])
    assert not os.path.exists('executed')


def test_load_from_url_runs_no_code(work_dir, tmp_path, monkeypatch, capsys):
    add_to_checkpoint(work_dir / 'iter_2.pth', extra=DirectoryCreator())
    monkeypatch.setenv('TORCH_HOME', str(tmp_path))
    monkeypatch.setenv('no_proxy', '127.0.0.1')
    with HTTPServer(('127.0.0.1', 0), partial(SimpleHTTPRequestHandler, directory=work_dir)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        status = run_aerial('train', CONFIG, *OPTIONS, f'load_from=http://127.0.0.1:{server.server_port}/iter_2.pth')
    assert status == 2 and 'disallowed global' in capsys.readouterr().err and not os.path.exists('executed')


def test_resume_does_not_execute_config_text(work_dir):
    add_to_checkpoint(work_dir / 'iter_2.pth', config="__import__('os').mkdir('executed')")
    assert run_aerial('train', CONFIG, '--resume', *OPTIONS, 'train_cfg.max_iters=3') == 0
    assert (work_dir / 'iter_3.pth').is_file() and not os.path.exists('executed')


@pytest.mark.parametrize('tool', ['mmrotate', 'aerial'])
def test_resume_takes_a_bundled_load_from_as_the_initial_weights(work_dir, tool):
    options = [*OPTIONS, 'load_from=vehicles-permissive', 'train_cfg.max_iters=3']
    if tool == 'mmrotate':
        run_stock_tool(tool, 'train.py', CONFIG, '--resume', *options)
    else:
        assert run_aerial('train', CONFIG, *options, 'resume=True') == 0
    assert (work_dir / 'iter_3.pth').is_file() and not (work_dir / 'run_1').exists()


def test_config_copy_of_a_resumed_run_keeps_the_initial_weights(work_dir):
    assert run_aerial('train', CONFIG, '--resume', *OPTIONS, 'train_cfg.max_iters=3') == 0
    cfg = load_config(work_dir / 'own_data.py')
    assert (cfg.load_from, cfg.resume) == ('aerial://vehicles', False)


def test_resume_rejects_a_checkpoint_without_training_state(work_dir, capsys):
    assert run_aerial('train', CONFIG, '--resume', 'aerial://vehicles', *OPTIONS) == 2
    assert 'no training state' in capsys.readouterr().err


@pytest.mark.parametrize('is_zip', [True, False], ids=['zip', 'legacy'])
def test_read_full_checkpoint_restores_training_state(tmp_path, is_zip):
    array = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    state = dict(milestones=Counter([8, 11]), score=np.float32(0.5), array=array, history=HistoryBuffer([3, 5], [1, 1]))
    torch.save(dict(state, state_dict=dict(a=torch.ones(2))), tmp_path / 'm.pth', _use_new_zipfile_serialization=is_zip)
    actual = read_full_checkpoint(tmp_path / 'm.pth')
    assert (actual['milestones'], actual['score'], actual['history'].mean()) == (Counter([8, 11]), 0.5, 4)
    assert actual['array'].tolist() == array.tolist() and actual['state_dict']['a'].tolist() == [1, 1]


@pytest.mark.parametrize(
    'config, name, fine_tunes, tests',
    [
        ('tiny_yolo/tiny-yolo_hit-uav.py', 'hit-uav', True, True),
        ('tiny_yolo/tiny-yolo_hit-uav.py', 'vehicles', True, False),
        ('tiny_yolo/tiny-yolo_vehicles.py', 'vehicles', True, True),
        ('tiny_yolo/tiny-yolo_synthetic.py', 'vehicles', True, False),  # it has a surplus level
        ('own_data.py', 'hit-uav', True, False),
        ('tiny_yolo/tiny-yolo_dota.py', 'vehicles', True, False),
        ('ufpmp/tiny-yolo-all_own-data.py', 'vehicles', True, False),
        ('ufpmp/tiny-yolo-ufp_hit-uav.py', 'hit-uav', True, True),
        ('tiny_yolo/tiny-yolo-large_hit-uav.py', 'hit-uav', False, False),
        ('tiny_yolo/tiny-yolo-small_hit-uav.py', 'hit-uav', False, False),
        ('tiny_yolo/tiny-yolo_paper_hit-uav.py', 'hit-uav', False, False),
        ('baselines/rtmdet-r-tiny_hit-uav.py', 'hit-uav', False, False),
    ],
)
def test_load_matching_weights_requires_the_backbone_to_fine_tune_and_all_to_test(config, name, fine_tunes, tests):
    settings = load_config(ROOT / 'configs' / config).model
    fill_num_classes(settings, lambda: 'abc')
    model = MODELS.build(settings)
    for is_fine_tuning, is_accepted in ((True, fine_tunes), (False, tests)):
        weights = read_checkpoint(find_model(name))[0]
        if is_accepted:
            load_matching_weights(model, weights, name, is_fine_tuning)
            key = 'backbone.stem.0.conv.weight'
            assert torch.equal(model.state_dict()[key], weights[key].float())
        else:
            with pytest.raises(InputError, match=rf'{name} does not match the model: \d+ (missing|unexpected) keys'):
                load_matching_weights(model, weights, name, is_fine_tuning)


def test_commands_reject_a_checkpoint_of_another_architecture(work_dir, capsys):
    assert run_aerial('train', CONFIG, *OPTIONS, 'load_from=hit-uav-large') == 2
    assert run_aerial('test', DEFAULT_CONFIG, 'hit-uav-large', '--cfg-options', 'data_root=data/mine') == 2
    assert capsys.readouterr().err.count('missing keys (absent or of another shape): backbone.') == 2
    assert not (work_dir / 'run_1').exists()


@pytest.mark.parametrize(
    'arguments',
    [OPTIONS, [*OPTIONS, 'load_from=run/iter_2.pth'], ['--resume', 'run/iter_1.pth', *OPTIONS]],
    ids=['repeat', 'load_from', 'resume-earlier'],
)
def test_second_run_keeps_the_files_of_the_first(work_dir, arguments):
    expected = {name: (work_dir / name).read_bytes() for name in ('iter_1.pth', 'iter_2.pth', 'own_data.py')}
    assert run_aerial('train', CONFIG, *arguments, 'train_cfg.max_iters=2', 'train_dataloader.batch_size=1') == 0
    assert {path.name: path.read_bytes() for path in (work_dir / 'run_1').iterdir()} == expected
    assert (work_dir / 'iter_2.pth').read_bytes() != expected['iter_2.pth']


def test_train_does_not_overwrite_its_config(work_dir):
    text = f'_base_ = {str(CONFIG)!r}  # a comment'
    (work_dir / 'mine.py').write_text(text)
    assert run_aerial('train', 'run/mine.py', *OPTIONS) == 0
    assert (work_dir / 'mine.py').read_text() == text


def test_show_dir_does_not_overwrite_an_original(work_dir, capsys):
    originals = shutil.copytree('data/mine/images', work_dir / 'originals')
    expected = {path: path.read_bytes() for path in originals.iterdir()}
    assert run_aerial('test', CONFIG, 'vehicles', '--show-dir', originals, *OPTIONS) == 0
    run_stock_tool('mmdet', 'test.py', CONFIG, 'vehicles', '--show-dir', originals, *OPTIONS)
    assert {path: path.read_bytes() for path in expected} == expected and any(originals.glob('*.boxes.jpg'))
    assert run_aerial('test', CONFIG, 'vehicles', '--show-dir', 'data/mine/images', *OPTIONS) == 2
    assert '--show-dir must be outside' in capsys.readouterr().err
