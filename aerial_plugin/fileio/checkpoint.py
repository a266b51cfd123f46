"""Reads checkpoints without running any code that they reference."""

from __future__ import annotations

import io
import pickle
import zipfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer

from ..utils.errors import InputError

# The globals that tensors need. torch resolves the storage types itself.
_TENSOR_GLOBALS = {
    ('collections', 'OrderedDict'),
    ('torch._utils', '_rebuild_tensor_v2'),
    ('torch._utils', '_rebuild_parameter'),
    ('torch', 'Size'),
}
# mmengine's logs and schedules reference these packages. Their objects are read as data.
_RECORD_PACKAGES = ('mmengine', 'numpy', 'collections')
_ZIP_MAGIC, _PICKLE_MAGIC = b'PK\x03\x04', b'\x80'


class _Record(dict):
    """Replaces an object in a pickle, and keeps its constructor arguments, items and state."""

    args: tuple = ()
    state: Any = None

    def __init__(self, *args: Any) -> None:
        super().__init__()
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def convert(self) -> Any:
        """Return the data of the replaced object."""
        return _convert_records(dict(self) or self.state)


class _ArrayRecord(_Record):
    def convert(self) -> np.ndarray:
        _, shape, dtype, is_fortran, data = self.state
        if isinstance(data, list):  # an array of objects
            return np.array(_convert_records(data), object).reshape(shape)
        return np.frombuffer(data, dtype.args[0]).reshape(shape, order='F' if is_fortran else 'C').copy()


class _HistoryRecord(_Record):
    def convert(self) -> HistoryBuffer:
        return HistoryBuffer(self.state['_log_history'].convert(), self.state['_count_history'].convert())


# Data-only replacements, by top-level package and name. np.frombuffer rejects dtypes that hold pointers.
_REPLACEMENTS = {
    ('numpy', '_reconstruct'): _ArrayRecord,
    ('numpy', 'scalar'): lambda dtype, data: np.frombuffer(data, dtype.args[0])[0],
    ('mmengine', 'HistoryBuffer'): _HistoryRecord,
    ('collections', 'Counter'): lambda counts=(): Counter(counts),
    ('_codecs', 'encode'): lambda text, encoding: text.encode('latin1'),
    ('builtins', 'bytes'): lambda: b'',
    ('builtins', 'set'): lambda items=(): set(items),
    ('builtins', 'getattr'): _Record,
}


class _RestrictedUnpickler(pickle.Unpickler):
    """torch's ``weights_only`` rejects mmengine's logs, which most checkpoints contain."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _TENSOR_GLOBALS:
            return super().find_class(module, name)
        package = 'builtins' if module == '__builtin__' else module.partition('.')[0]
        if (package, name) in _REPLACEMENTS or package in _RECORD_PACKAGES:
            return _REPLACEMENTS.get((package, name), _Record)
        raise pickle.UnpicklingError(f'pickle references disallowed global {module}.{name}')


_RESTRICTED_PICKLE = SimpleNamespace(
    __name__=__name__,
    Unpickler=_RestrictedUnpickler,
    load=lambda file, **options: _RestrictedUnpickler(file, **options).load(),
)


def read_full_checkpoint(path: Path, map_location: Any = 'cpu') -> dict[str, Any]:
    """Read a checkpoint with its training state, or a bare state dict.

    Args:
        path: A file that ``torch.save`` wrote.
        map_location: As in ``torch.load``.

    Raises:
        InputError: If the file is truncated, references code or holds no dict.
    """
    try:
        with path.open('rb') as file:
            magic = file.read(len(_ZIP_MAGIC))
            if magic == _ZIP_MAGIC:
                # torch.load would pass such a file to the TorchScript interpreter.
                if any(name.lower().endswith('constants.pkl') for name in zipfile.ZipFile(file).namelist()):
                    raise ValueError('it is a TorchScript program')
            elif not magic.startswith(_PICKLE_MAGIC):
                raise zipfile.BadZipFile
            file.seek(0)
            # In the format before PyTorch 1.6, torch.load would try to extract a real file as a tar archive.
            source = file if magic == _ZIP_MAGIC else io.BytesIO(file.read())
            content = _convert_records(torch.load(source, map_location, _RESTRICTED_PICKLE, weights_only=False))
    except zipfile.BadZipFile:
        raise InputError(f'{path}: not a PyTorch checkpoint, or truncated') from None
    except Exception as error:  # a corrupt pickle can raise any exception
        raise InputError(f'{path}: not a usable checkpoint: {error}') from None
    if not isinstance(content, dict) or not isinstance(content.get('state_dict', content), dict):
        raise InputError(f'{path}: the file holds no weights')
    if not isinstance(content.get('meta', {}), dict):
        del content['meta']
    return content


def read_checkpoint(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """Return the state dict and the ``meta`` of a checkpoint, on the CPU. A bare state dict has an empty ``meta``.

    Raises:
        InputError: As :func:`read_full_checkpoint` does, or if the state dict holds anything but tensors.
    """
    content = read_full_checkpoint(path)
    weights = content.get('state_dict', content)
    if not weights or not all(map(torch.is_tensor, weights.values())):
        raise InputError(f'{path}: the file holds no weights')
    return weights, content.get('meta', {})


def _convert_records(value: Any) -> Any:
    """Replace each ``_Record``. Dicts change in place, since a state dict has a ``_metadata`` attribute."""
    if isinstance(value, _Record):
        return value.convert()
    if isinstance(value, dict):
        for key in value:
            value[key] = _convert_records(value[key])
    return type(value)(map(_convert_records, value)) if type(value) in (list, tuple) else value
