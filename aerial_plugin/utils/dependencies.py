"""Imports of OpenMMLab and of optional libraries, with one clear message when one is missing or broken."""

from __future__ import annotations

import gc
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from typing import Any

from aerial_mmcv_fallback import register_finder

from .errors import InputError

_ENVIRONMENT_HINT = 'Or run `make env` in the aerial_plugin checkout, which builds a working environment in .venv/.'
_OPERATOR_HINT = (
    'Rebuild mmcv for this torch, or run `pip install --no-cache-dir --no-deps --force-reinstall onedl-mmcv`.'
)
_OPENCV_HINT = 'Run `pip uninstall opencv-python` and `pip install --force-reinstall --no-deps opencv-python-headless`.'
# In dependency order: (module, description, hint).
_DEPENDENCIES = (
    ('torch', 'PyTorch', 'Run `pip install torch torchvision`.'),
    ('cv2', 'OpenCV', _OPENCV_HINT),
    ('mmengine', 'mmengine', 'Run `pip install onedl-mmengine`.'),
    ('mmcv', 'mmcv', 'Run `pip install onedl-mmcv`.'),
    # The fallback always imports, so only an incompatible compiled extension fails here.
    ('mmcv._ext', "mmcv's operator module", _OPERATOR_HINT),
    ('mmdet.structures', 'mmdet 3', 'Run `pip install onedl-mmdetection`.'),
    ('mmrotate.structures', 'mmrotate 1', 'Run `pip install onedl-mmrotate`.'),
)


def check_dependencies() -> None:
    """Register the operator fallback, in case its ``.pth`` file has not run, and import each dependency.

    Raises:
        ImportError: If a dependency does not import. The message names the first one and how to install it.
    """
    register_finder()
    for module, description, hint in _DEPENDENCIES:
        try:
            import_module(module)
        except (ImportError, OSError, AssertionError) as error:  # OpenMMLab checks versions with assert
            message = f'aerial_plugin needs {description}, which does not import ({error}). {hint} {_ENVIRONMENT_HINT}'
            raise ImportError(message, name='aerial_plugin') from None


def register_all_modules() -> None:
    """Register every component with mmengine. Importing the package does so, unless ``AERIAL_PLUGIN_LAZY=1``.

    Raises:
        ImportError: As :func:`check_dependencies` does.
    """
    import_components('models', 'datasets', 'evaluation', 'engine')


def import_components(*packages: str) -> None:
    """Import those of our ``packages`` that are not imported yet, after :func:`check_dependencies`."""
    if not (names := [name for package in packages if (name := f'aerial_plugin.{package}') not in sys.modules]):
        return
    # The imports make a million objects that all stay; scanning them takes a second.
    was_collecting, log_level = gc.isenabled(), logging.root.manager.disable
    gc.disable()
    # mmdet and mmrotate report, as they load, on an operator and on data sets that nothing here uses.
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(io.StringIO()):
            check_dependencies()
            for name in names:
                import_module(name)
    finally:
        logging.disable(log_level)
        if was_collecting:
            gc.enable()


@contextmanager
def hide_module(name: str) -> Iterator[None]:
    """Make ``import name`` fail in the block, unless it is already imported, so that a library skips it."""
    if name in sys.modules:
        yield
        return
    sys.modules[name] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]


def import_extra(module: str, package: str, needed_for: object) -> Any:
    """An optional dependency, or an error that says how to get it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f'{needed_for}: it needs `pip install {package}`') from None
