"""Orderly shutdown on the signals of job schedulers, containers and closed terminals."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [member for member in signal.Signals if member.name in ('SIGTERM', 'SIGHUP')]  # Windows has no SIGHUP


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Raise ``KeyboardInterrupt`` in the block on SIGTERM or SIGHUP, unless the signal is ignored or handled."""
    is_main_thread = threading.current_thread() is threading.main_thread()  # only it may set handlers
    signals = [member for member in _SIGNALS if is_main_thread and signal.getsignal(member) == signal.SIG_DFL]

    def raise_interrupt(*_: object) -> None:
        for member in signals:  # `timeout` and process groups repeat the signal, which must not abort the cleanup
            signal.signal(member, signal.SIG_IGN)
        raise KeyboardInterrupt

    try:
        for member in signals:
            signal.signal(member, raise_interrupt)
        yield
    finally:
        for member in signals:
            signal.signal(member, signal.SIG_DFL)
