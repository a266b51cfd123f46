"""The wheel, installed and used outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions

import pytest
from helpers import ROOT, write_frames
from mmengine import Config

USER_CONFIG = """_base_ = __import__('aerial_plugin').config_path('own_data.py')
data_root = 'labels'
train_cfg = dict(max_iters=2, val_interval=2)
"""


def run_command(*command, **settings):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **settings)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout


@pytest.fixture(scope='module')
def site_directory(tmp_path_factory):
    source, target = tmp_path_factory.mktemp('build') / 'source', tmp_path_factory.mktemp('site')
    ignored_patterns = shutil.ignore_patterns('.*', '__pycache__', '*.egg-info', 'data', 'work_dirs', 'out', 'build')
    shutil.copytree(ROOT, source, ignore=ignored_patterns)
    pip, offline = (sys.executable, '-m', 'pip'), ('--no-deps', '--no-index')
    run_command(*pip, 'wheel', *offline, '--no-build-isolation', '--wheel-dir', source.parent, source)
    run_command(*pip, 'install', *offline, '--target', target, *source.parent.glob('*.whl'))
    return target


def test_wheel_contains_configs_and_weights_and_requires_openmmlab(site_directory):
    def list_files(directory, pattern):
        return {path.relative_to(directory) for path in directory.rglob(pattern)}

    for pattern in ('*.py', '*.md', '*.yml'):
        assert list_files(site_directory / 'aerial_plugin/configs', pattern) == list_files(ROOT / 'configs', pattern)
    assert list_files(site_directory / 'aerial_plugin/weights', '*') == list_files(ROOT / 'aerial_plugin/weights', '*')
    (package,) = distributions(path=[str(site_directory)])
    required = [line for line in package.requires if 'extra ==' not in line]
    assert {'torch', 'onedl-mmcv', 'onedl-mmdetection', 'onedl-mmrotate'} <= {line.split('>')[0] for line in required}
    assert (site_directory / 'aerial_mmcv_fallback.pth').is_file()
    assert (site_directory / 'aerial_mmcv_fallback/__init__.py').is_file()


def test_installed_package_trains_on_a_bundled_base_and_detects(site_directory, tmp_path, clip):
    write_frames(tmp_path / 'labels', 'a', clip)
    (tmp_path / 'mine.py').write_text(USER_CONFIG)
    settings = dict(cwd=tmp_path, env=dict(os.environ, PYTHONPATH=str(site_directory)))
    run_command(site_directory / 'bin/aerial', 'train', 'mine.py', **settings)
    script = """import aerial_plugin, aerial_cli.main as cli
assert not cli.main('test configs/own_data.py work_dirs/mine/iter_2.pth --cfg-options data_root=labels'.split())
assert not cli.main('detect labels/images/a/frame0.png --out out'.split())
print(aerial_plugin.config_path('own_data.py'))"""
    assert run_command(sys.executable, '-c', script, **settings).splitlines()[-1] == str(
        site_directory / 'aerial_plugin/configs/own_data.py'
    )
    assert len(json.loads((tmp_path / 'out/detections.jsonl').read_text())['detections']) > 3


def test_config_path_resolves_in_a_checkout(tmp_path):
    (tmp_path / 'mine.py').write_text(USER_CONFIG)
    cfg = Config.fromfile(tmp_path / 'mine.py')
    assert (cfg.load_from, cfg.data_root) == ('aerial://vehicles', 'labels')
