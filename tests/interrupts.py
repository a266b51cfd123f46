"""Delivery of a signal to the test's own process at a defined point of a detection run."""

import signal
from itertools import count

import pytest

from aerial_plugin import Detector

_detect_batch = Detector._detect_batch


def schedule_signal(monkeypatch, signal_number, call_index):
    """Raise ``signal_number`` at the start of the model's call with index ``call_index``."""
    if signal.getsignal(signal_number) == signal.SIG_IGN:
        pytest.skip('the parent process, such as nohup, has set this signal to be ignored')
    call_indices = count()

    def detect_or_signal(*args):
        if next(call_indices) == call_index:
            assert callable(signal.getsignal(signal_number)), 'the default action would terminate pytest'
            signal.raise_signal(signal_number)
        return _detect_batch(*args)

    monkeypatch.setattr(Detector, '_detect_batch', detect_or_signal)
