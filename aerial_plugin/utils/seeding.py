"""Reproducible use of the global random generators."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def use_temporary_seed(seed: int) -> Iterator[None]:
    """Seed NumPy's and Python's global generators, which data transforms use, and restore their states on exit."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        np.random.seed(seed)
        random.seed(seed)
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
