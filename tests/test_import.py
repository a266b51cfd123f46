import json
import subprocess
import sys

import pytest
from helpers import ROOT

from aerial_plugin.fileio.images import write_image


def run_python(code):
    return subprocess.run([sys.executable, '-c', code], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    'module, hint', [('mmrotate', 'pip install onedl-mmrotate'), ('mmcv._ext', 'force-reinstall onedl-mmcv')]
)
def test_import_reports_missing_dependency_with_hint(module, hint):
    result = run_python(f'import sys; sys.modules[{module!r}] = None; import aerial_plugin')
    assert result.stderr.count('Traceback') == 1
    assert hint in result.stderr.splitlines()[-1] and 'make env' in result.stderr.splitlines()[-1]


def run_command_without(modules, *arguments):
    setup = f'import sys; sys.modules.update(dict.fromkeys({modules!r})); from aerial_cli.main import main'
    result = run_python(f'{setup}; sys.exit(main({list(map(str, arguments))!r}))')
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_help_runs_without_torch():
    assert '--score-thr' in run_command_without(['torch'], 'detect', '--help')


@pytest.mark.parametrize(
    'modules, options',
    [
        (['torch', 'mmengine'], ['--model', ROOT / 'tests/apis/format-1.onnx', '--mode', 'ufp']),
        (['mmdet.datasets', 'mmrotate.models'], []),
    ],
    ids=['export', 'bundled'],
)
def test_detect_runs_without_unneeded_libraries(modules, options, scene, tmp_path):
    write_image(tmp_path / 'a.png', scene.image)
    run_command_without(modules, 'detect', tmp_path / 'a.png', '--out', tmp_path / 'out', *options)
    assert len(json.loads((tmp_path / 'out/detections.jsonl').read_text())['detections']) > 3
