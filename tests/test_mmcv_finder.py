"""The finder and its .pth file, in interpreters that see only the standard library and a minimal mmcv package."""

import shutil
import subprocess
import sys

import pytest
from helpers import ROOT


@pytest.fixture
def run_python(tmp_path):
    shutil.copytree(ROOT / 'tools/aerial_mmcv_fallback', tmp_path / 'aerial_mmcv_fallback')
    shutil.copy(ROOT / 'tools/aerial_mmcv_fallback.pth', tmp_path)
    (tmp_path / 'mmcv').mkdir()
    (tmp_path / 'mmcv/__init__.py').touch()

    def run(code):
        setup = 'import site, sys; site.addsitedir("."); assert "aerial_mmcv_fallback" in sys.modules\n'
        command = [sys.executable, '-I', '-S', '-c', f'{setup}from aerial_mmcv_fallback import *\n{code}']
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        return (result.stdout + result.stderr).splitlines()[-1]

    return run


def test_pth_file_supplies_missing_extension_without_importing_operators(run_python):
    code = 'from mmcv import _ext; print(is_fallback_active(), callable(_ext.nms), hasattr(_ext, "__file__"))'
    assert run_python(code) == 'True True False'


def test_finder_supplies_no_other_module(run_python):
    assert run_python('import mmcv._other') == "ModuleNotFoundError: No module named 'mmcv._other'"


def test_register_finder_is_idempotent(run_python):
    assert run_python('finders = sys.meta_path[:]; register_finder(); print(finders == sys.meta_path)') == 'True'


def test_installed_extension_takes_precedence(run_python, tmp_path):
    (tmp_path / 'mmcv/_ext.py').write_text('nms = "compiled"')
    assert run_python('from mmcv import _ext; print(is_fallback_active(), _ext.nms)') == 'False compiled'


def test_extension_from_later_finder_takes_precedence(run_python, tmp_path):
    (tmp_path / 'editable.py').write_text('nms = "compiled"')
    code = """
from importlib.util import spec_from_file_location
class EditableFinder:
    def find_spec(name, path, target=None):
        return spec_from_file_location(name, 'editable.py') if name == 'mmcv._ext' else None
sys.meta_path.append(EditableFinder)
from mmcv import _ext
print(_ext.nms)
"""
    assert run_python(code) == 'compiled'


def test_broken_extension_raises_its_own_error(run_python, tmp_path):
    (tmp_path / 'mmcv/_ext.py').write_text('raise ImportError("undefined symbol")')
    assert run_python('import mmcv._ext') == 'ImportError: undefined symbol'
