"""Interleaved timing, so that load on the machine slows all compared jobs equally."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class RatioStatistics(NamedTuple):
    """The distribution of a ratio over several rounds."""

    median: float
    minimum: float
    maximum: float

    def __str__(self) -> str:
        return f'{self.median:.2f}x ({self.minimum:.2f} to {self.maximum:.2f})'


def compute_ratio_statistics(times: Sequence[float], reference_times: Sequence[float]) -> RatioStatistics:
    """Summarize the ratios of ``times`` to ``reference_times``, which are computed per round."""
    ratios = [duration / max(reference, 1e-9) for duration, reference in zip(times, reference_times)]
    return RatioStatistics(statistics.median(ratios), min(ratios), max(ratios))


def time_jobs(jobs: Mapping[str, Callable[[], object]], rounds: int, repeats: int) -> dict[str, list[float]]:
    """Time the jobs in round-robin order.

    Args:
        jobs: Functions by name.
        rounds: The number of measurements of each job.
        repeats: The number of timed calls in a measurement. One more call before them warms the caches.

    Returns:
        For each job, the median milliseconds of each round.
    """
    medians: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            job()
            medians[name].append(statistics.median(time_call(job) for _ in range(repeats)))
    return medians


def time_call(job: Callable[[], object]) -> float:
    """Return the duration of one call of ``job``, in milliseconds."""
    start = time.perf_counter()
    job()
    return 1000 * (time.perf_counter() - start)


def print_timings(title: str, times: Mapping[str, list[float]]) -> None:
    """Print each job's median time, and the median and range over the rounds of its ratio to the first job's."""
    reference_times = next(iter(times.values()))
    print(title)
    for name, job_times in times.items():
        ratio = compute_ratio_statistics(job_times, reference_times)
        print(f'  {name:<28}{statistics.median(job_times):>10.2f} ms  {ratio}', flush=True)
