"""Background tasks on images, with a bound on the memory that they hold."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

# Two GPU batches, or 100 MB of BGR.
MAX_QUEUED_PIXELS = 1 << 25
_MAX_QUEUED_TASKS = 256


class TaskQueue:
    """A thread pool whose results are taken in submission order. The caller pops results while it ``is_full``."""

    def __init__(self, thread_count: int) -> None:
        self._pool = ThreadPoolExecutor(thread_count)
        self._tasks: deque[tuple[Future, int]] = deque()
        self._pixel_count = 0

    def __len__(self) -> int:
        return len(self._tasks)

    @property
    def is_full(self) -> bool:
        """Whether it exceeds its limits. One task of any size is allowed, so that work always overlaps."""
        return len(self) > _MAX_QUEUED_TASKS or (len(self) > 1 and self._pixel_count > MAX_QUEUED_PIXELS)

    @property
    def has_result(self) -> bool:
        """Whether the oldest task has finished."""
        return bool(self._tasks) and self._tasks[0][0].done()

    def submit_task(self, pixel_count: int, function: Callable[..., Any], *args: Any) -> None:
        """Schedule ``function(*args)``, whose arguments or result hold ``pixel_count`` pixels."""
        self._tasks.append((self._pool.submit(function, *args), pixel_count))
        self._pixel_count += pixel_count

    def pop_result(self) -> Any:
        """Wait for the oldest task, and return its result or raise its error."""
        future, pixel_count = self._tasks.popleft()
        self._pixel_count -= pixel_count
        return future.result()

    def shutdown(self, cancel: bool = False) -> None:
        """Wait for all tasks or, with ``cancel``, drop those that have not started and return immediately."""
        self._pool.shutdown(wait=not cancel, cancel_futures=cancel)
