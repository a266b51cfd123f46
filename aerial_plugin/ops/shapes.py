"""Validation of the shapes of array arguments."""

from __future__ import annotations

from ..utils.arrays import Array


def check_shape(name: str, values: Array, expected_shape: tuple[int, ...]) -> None:
    """Raise a ``ValueError`` that names the argument ``name`` unless ``values`` has ``expected_shape``."""
    if values.shape != expected_shape:
        raise ValueError(f'{name} must have shape {expected_shape}, got {tuple(values.shape)}')


def check_trailing_shape(name: str, values: Array, *sizes: int) -> None:
    """Raise a ``ValueError`` that names the argument ``name`` unless the shape of ``values`` ends with ``sizes``."""
    if values.shape[-len(sizes) :] != sizes:
        raise ValueError(f'{name} must have shape (..., {", ".join(map(str, sizes))}), got {tuple(values.shape)}')
