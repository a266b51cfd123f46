"""The totals and warnings that ``aerial detect`` prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..fileio.video import StreamAddress
from .batch import FrameResult


class Summary:
    """Accumulates the results of a run."""

    def __init__(self) -> None:
        self.frame_count = self.error_count = self._unaligned_count = 0
        self._class_counts: Counter[str] = Counter()
        self._crossing_counts: Counter[tuple[int, str, str]] = Counter()

    def add_result(self, result: FrameResult) -> list[str]:
        """Count ``result``, and return the warnings to print immediately."""
        detections = result.detections
        if detections is None:
            self.error_count += 1
            return [result.error if isinstance(result.source, StreamAddress) else f'skipped {result.error}']
        self.frame_count += 1
        self._class_counts.update(detections.names)
        if detections.tracks is not None:
            self._unaligned_count += not detections.tracks.is_aligned
            self._crossing_counts.update(crossing.kind for crossing in detections.tracks.crossings)
        if detections.survey is not None and detections.footprints is None:
            return [f'{result.source} has no coordinate system or no geotransform, so no GeoJSON is written']
        return []

    def format_class_counts(self) -> str:
        """Return the number of detections of each class, such as ``'3 car, 1 van'``."""
        return ', '.join(f'{count} {name}' for name, count in self._class_counts.most_common()) or 'nothing'

    def format_crossings(self, line_count: int) -> Iterator[str]:
        """Yield the totals of each counting line, and a warning if frames were not aligned."""
        totals = sorted(self._crossing_counts.items())
        for line_number in range(1, line_count + 1):
            counts = [f'{count} {name} {direction}' for (line, name, direction), count in totals if line == line_number]
            yield f'Across line {line_number}: {", ".join(counts) or "nothing"}.'
        if line_count and self._unaligned_count:
            yield f'{self._unaligned_count} frames could not be aligned. Camera motion in them has offset the lines.'
