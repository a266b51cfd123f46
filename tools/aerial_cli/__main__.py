"""``python -m aerial_cli`` is the ``aerial`` command."""

from .main import run_process

run_process()
