"""The error for faults that the user can correct, and the suppression of libraries' warnings."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_warnings_lock = threading.RLock()


class InputError(ValueError):
    """A file, directory or setting is missing or invalid. The commands print the message without a traceback."""


@contextmanager
def suppress_warnings(category: type[Warning]) -> Iterator[None]:
    """Ignore ``category`` in the block. The filters are process-wide, so decoding threads must take turns."""
    with _warnings_lock, warnings.catch_warnings(action='ignore', category=category):
        yield
