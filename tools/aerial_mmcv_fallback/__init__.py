"""Supply ``mmcv._ext`` when mmcv was built without its compiled operators.

``aerial_mmcv_fallback.pth`` imports this package at interpreter startup, because the stock tools import mmdet before
``custom_imports``. It therefore imports only the standard library; the operators in
:mod:`aerial_plugin.ops.mmcv_ext` are imported at the first call.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_EXTENSION_NAME = 'mmcv._ext'
_IMPLEMENTATION_NAME = 'aerial_plugin.ops.mmcv_ext'


def register_finder() -> None:
    """Append the fallback finder to ``sys.meta_path``, unless it is already registered."""
    if not any(isinstance(finder, _FallbackFinder) for finder in sys.meta_path):
        sys.meta_path.append(_FallbackFinder())


def is_fallback_active() -> bool:
    """Import ``mmcv._ext`` and report its origin.

    Returns:
        True for the fallback, False for compiled operators.

    Raises:
        ImportError: If mmcv or its compiled extension does not import.
    """
    return isinstance(import_module(_EXTENSION_NAME).__loader__, _FallbackFinder)


class _FallbackFinder:
    """The meta path finder and loader of ``mmcv._ext``."""

    def find_spec(self, name: str, path: object = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != _EXTENSION_NAME:
            return None
        # Editable installs append their finders after this one, and may provide a compiled extension.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):  # type: ignore[arg-type]
                return spec
        return ModuleSpec(name, self, origin=__name__)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)['__getattr__'] = _create_operator_proxy


def _create_operator_proxy(name: str) -> Callable[..., object]:
    """Return a proxy for any public ``name``: mmcv asserts at import that each of its operators exists."""
    if name.startswith('_'):
        raise AttributeError(f'module {_EXTENSION_NAME!r} has no attribute {name!r}')

    def call_operator(*args: object, **kwargs: object) -> object:
        return import_module(_IMPLEMENTATION_NAME).get_operator(name)(*args, **kwargs)

    return call_operator
