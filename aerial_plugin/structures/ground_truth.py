"""The annotations of one image."""

from __future__ import annotations

from typing import NamedTuple

from ..utils.arrays import Array


class GroundTruth(NamedTuple):
    """N annotated objects, as NumPy arrays or CPU tensors."""

    rboxes: Array  # (N, 5)
    labels: Array  # (N,) class indices
    ignored: Array  # (N,): neither a positive nor background
    enclosing: Array  # (N,): the box only encloses its object, whose angle is unknown

    def select_rows(self, rows: Array) -> GroundTruth:
        """Return the rows that indices or a mask select."""
        return GroundTruth(*(column[rows] for column in self))
