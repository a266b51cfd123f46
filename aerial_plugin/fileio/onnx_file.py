"""Reads ONNX files that are self-contained and use only standard operators."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..utils.dependencies import import_extra
from ..utils.errors import InputError

# Several times the size of the largest detectors.
MAX_BYTES = 1 << 30


def is_onnx(path: str | Path) -> bool:
    """Return whether ``path`` has the suffix ``.onnx``, in any case."""
    return Path(path).suffix.lower() == '.onnx'


def import_onnx() -> Any:
    """Import the optional ``onnx`` package."""
    return import_extra('onnx', 'onnx', 'an ONNX file')


def read_onnx(path: Path) -> Any:
    """Read a ``ModelProto`` that cannot make a runtime load a library or read another file.

    Raises:
        InputError: If the file exceeds ``MAX_BYTES``, is invalid, or has a custom operator or external data.
    """
    onnx = import_onnx()
    if (num_bytes := path.stat().st_size) > MAX_BYTES:
        raise InputError(f'{path}: an ONNX file must have at most {MAX_BYTES:,} bytes, got {num_bytes:,}')
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except Exception:  # protobuf's DecodeError
        raise InputError(f'{path}: not an ONNX file, or truncated') from None
    for message in _iter_messages(model):
        if isinstance(message, onnx.NodeProto) and message.domain not in ('', 'ai.onnx'):
            raise InputError(f'{path}: custom operator {message.domain}.{message.op_type} is not allowed')
        if isinstance(message, onnx.TensorProto) and (message.external_data or message.data_location):
            raise InputError(f'{path}: tensors with external data are not allowed')
    try:
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, ValueError) as error:
        raise InputError(f'{path}: not a valid ONNX model: {str(error)[:200]}') from None
    return model


def _iter_messages(message: Any) -> Iterator[Any]:
    """Yield ``message`` and all nested messages, such as the subgraphs of a node."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, 'ListFields') else value:
                yield from _iter_messages(child)
