"""Detection of the tracks that cross a line on the ground."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import compress

import numpy as np

from ..utils.errors import InputError
from .camera_motion import CameraMotion

# Hysteresis in object sizes: the displacement across the line that a crossing needs, so that jitter is not counted.
_MIN_DISPLACEMENT = 0.4

type TrackKey = tuple[int, int]  # the index of a class group, and the library's track id within that group


class Line:
    """A counting line that moves with the ground.

    Args:
        coordinates: ``(x1, y1, x2, y2)`` in the first frame's pixels.

    Raises:
        InputError: If ``coordinates`` are not two distinct finite points.
    """

    def __init__(self, coordinates: Sequence[float]) -> None:
        values = np.array(coordinates, float).ravel()
        if len(values) != 4 or not np.isfinite(values).all() or (values[:2] == values[2:]).all():
            raise InputError(f'a line must be x1, y1, x2, y2 of two different points, got {coordinates}')
        self.endpoints: np.ndarray = values.reshape(2, 2)
        dx, dy = self.endpoints[1] - self.endpoints[0]
        is_horizontal = abs(dx) > abs(dy)
        names = ('up', 'down') if is_horizontal else ('right', 'left')
        # The directions toward the negative and the positive side.
        self.directions = names if (dx if is_horizontal else dy) > 0 else names[::-1]
        # Where each track started, last crossed, or was last outside the hysteresis band.
        self._reference_points: dict[TrackKey, np.ndarray] = {}

    def check_in_frame(self, size_wh: Sequence[int]) -> None:
        """Raise ``InputError`` if the line is in normalized coordinates, or outside a frame of ``size_wh``."""
        low, high = self.endpoints.min(0), self.endpoints.max(0)
        if (high <= 1).all() or (low > size_wh).any() or (high < 0).any():
            coordinates = ' '.join(f'{value:g}' for value in self.endpoints.ravel())
            raise InputError(
                f'the line {coordinates} must be in pixels, and inside the first frame of {size_wh[0]}x{size_wh[1]}'
            )

    def apply_motion(self, motion: CameraMotion, active_keys: Collection[TrackKey]) -> None:
        """Move the line with the ground, and drop the state of tracks that are not in ``active_keys``."""
        keys = [key for key in self._reference_points if key in active_keys]
        points = motion.transform_points(np.vstack([self.endpoints, *(self._reference_points[key] for key in keys)]))
        self.endpoints, self._reference_points = points[:2], dict(zip(keys, points[2:]))

    def detect_crossings(self, keys: list[TrackKey], rboxes: np.ndarray) -> Iterator[tuple[TrackKey, str]]:
        """Record the ``(N, 5)`` boxes of N tracks, and yield the key and direction of each track that has crossed."""
        centers, min_displacements = rboxes[:, :2], _MIN_DISPLACEMENT * np.sqrt(rboxes[:, 2] * rboxes[:, 3])
        reference_points = np.reshape(list(map(self._reference_points.setdefault, keys, centers)), (-1, 2))
        starts, ends = map(self._convert_to_line_coordinates, (reference_points, centers))
        has_crossed = ((starts.imag > 0) != (ends.imag > 0)) & (np.abs(ends.imag - starts.imag) > min_displacements)
        is_outside_band = np.abs(ends.imag) > min_displacements
        self._reference_points.update(compress(zip(keys, centers), has_crossed | is_outside_band))
        for row in np.flatnonzero(has_crossed):
            start, end = starts[row], ends[row]
            intercept = start.real + (end.real - start.real) * start.imag / (start.imag - end.imag)
            if 0 <= intercept <= np.hypot(*self.endpoints[1] - self.endpoints[0]):
                yield keys[row], self.directions[int(end.imag > 0)]

    def _convert_to_line_coordinates(self, points: np.ndarray) -> np.ndarray:
        """Return complex numbers: the distance along the line from its start, and that to its right on screen."""
        start, end = self.endpoints @ (1, 1j)
        return (points @ (1, 1j) - start) * abs(end - start) / (end - start)
