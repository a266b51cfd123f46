"""Saving of Matplotlib figures."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from ..utils.paths import write_atomically


@contextmanager
def save_figure(path: Path, size_inches: tuple[float, float]) -> Iterator[Figure]:
    """Yield an empty figure of ``size_inches`` (width, height), and write it atomically to ``path`` on exit."""
    # Dollar signs in a class name must not start math mode.
    with rc_context({'text.parse_math': False, 'text.usetex': False}):
        figure = Figure(size_inches)
        yield figure
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, dpi=120, bbox_inches='tight')
