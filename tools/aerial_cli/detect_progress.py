"""The progress display of ``aerial detect``."""

from __future__ import annotations

import time

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_LOG_INTERVAL_SECONDS = 10


class DetectionProgress(Progress):
    """Progress bars on a terminal, and a line at intervals in a log file.

    Args:
        console: The output.
        frame_count: The total of images and frames, or ``None`` if it is unknown.
    """

    def __init__(self, console: Console, frame_count: int | None) -> None:
        super().__init__(*self.get_default_columns(), MofNCompleteColumn(), console=console)
        self._frame_task = self.add_task('Detecting', total=frame_count)
        self._window_task = self.add_task('Windows', visible=False)
        self._log_time = time.monotonic()

    def advance_frame(self) -> None:
        """Count one finished image or frame."""
        self.advance(self._frame_task)
        self.update(self._window_task, visible=False)
        self._log_progress()

    def update_windows(self, finished_count: int, window_count: int) -> None:
        """Show the progress within the current raster."""
        if finished_count == 1:
            self.reset(self._window_task)  # discard the previous raster's time estimate
        self.update(self._window_task, completed=finished_count, total=window_count, visible=True)
        self._log_progress()

    def _log_progress(self) -> None:
        if self.console.is_interactive or time.monotonic() - self._log_time < _LOG_INTERVAL_SECONDS:
            return
        self._log_time = time.monotonic()
        tasks = (task for task in self.tasks if task.visible)
        self.console.print(', '.join(f'{task.description} {task.completed}/{task.total or "?"}' for task in tasks))
