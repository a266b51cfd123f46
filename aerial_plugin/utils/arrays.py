"""The few operations that differ between NumPy and torch, so that one function serves both without importing torch."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

# A NumPy array or a tensor. A function returns the kind that it is given.
type Array = Any


def get_array_module(values: Array) -> Any:
    """Return ``numpy`` or ``torch``, whichever ``values`` belongs to."""
    return np if isinstance(values, (np.ndarray, np.generic)) else sys.modules['torch']


def convert_dtype(values: Array, dtype: Any) -> Array:
    """Return ``values`` as ``dtype``, without a copy if it has that type. Gradients pass through."""
    return values.astype(dtype, copy=False) if get_array_module(values) is np else values.to(dtype)


def convert_to_numpy(values: Array) -> np.ndarray:
    """Return ``values`` on the host, without gradients. The result may share its memory."""
    return values if get_array_module(values) is np else values.numpy(force=True)


def make_contiguous(values: Array) -> Array:
    """Return ``values`` in row-major memory order."""
    return np.asarray(values, order='C') if get_array_module(values) is np else values.contiguous()


def unstack_columns(values: Array) -> tuple[Array, ...]:
    """Split ``(..., K)`` values into K arrays of shape ``(...)``."""
    return tuple(np.moveaxis(values, -1, 0)) if get_array_module(values) is np else values.unbind(-1)


def take_rows(values: Array, indices: Array) -> Array:
    """Return ``values[indices]`` for ``(N,)`` indices, several times as fast as indexing."""
    return values.take(indices, 0) if get_array_module(values) is np else values.index_select(0, indices)


def repeat_indices(counts: Array) -> Array:
    """Return each index ``k`` repeated ``counts[k]`` times."""
    xp = get_array_module(counts)
    return np.arange(len(counts)).repeat(counts) if xp is np else xp.repeat_interleave(counts)
