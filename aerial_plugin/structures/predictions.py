"""A predictor's result for one image."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Predictions(NamedTuple):
    """The N detections of one image or canvas."""

    rboxes: np.ndarray  # (N, 5) float32
    scores: np.ndarray  # (N,) float32
    labels: np.ndarray  # (N,) int64
    recalled: np.ndarray  # (N,) float32 from 0 to 1: how much of a box comes from earlier frames

    def select_rows(self, rows: np.ndarray) -> Predictions:
        """Return the rows that indices or a mask select."""
        return Predictions(*(column[rows] for column in self))

    def sort_indices(self) -> np.ndarray:
        """Return the row indices by descending score. On a tie the lower index is first."""
        return (-self.scores).argsort(kind='stable')

    def select_top_k(self, score_thr: float, max_count: int | None = None) -> Predictions:
        """Return at most ``max_count`` rows with a score above ``score_thr``, by descending score."""
        return self.select_rows(self.sort_indices()[: (self.scores > score_thr).sum()][:max_count])


def concat_predictions(predictions: Iterable[Predictions]) -> Predictions:
    """Return the rows of all ``predictions``, which may be none."""
    empty = np.zeros((0, 5), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64), np.zeros(0, np.float32)
    return Predictions(*map(np.concatenate, zip(empty, *predictions)))
