"""Predicts the positions of previously detected objects from the camera's motion and their own velocity.

A *tracklet* is one object's record, in the pixels of the network's input. It is internal to the fusion, and has no
track id. The loops are compiled: as array operations they would take a tenth of a frame's time.

Shapes: K tracklets, N detections. An object's *size* is the square root of its area.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from .shapes import check_shape

_FIELDS = (
    *('x', 'y'),
    *('velocity_x', 'velocity_y'),  # relative to the ground, in pixels per frame
    'box_size',
    'score',  # the mean over the frames in which it was visible
    'hits',  # frames in which it was detected, each weighted by its visibility
    'misses',  # frames since its last detection
    'occluded_frames',  # frames since it was visible
    'mean_residual',  # the distance of its detections from their predicted positions, in sizes
    # The score, the residual and the log size ratio of its last detection; 0 after a miss.
    *('last_score', 'last_residual', 'last_log_scale'),
)
TRACKLET = np.dtype([(name, np.float64) for name in _FIELDS])
NUM_MOTION_FEATURES = 13
# The maximum distance of a matching detection, in sizes. It is doubled for a new tracklet, which has no velocity.
_MATCH_RADIUS = 0.6
_MAX_SIZE_RATIO = 2.2
# The number of visible frames over which the motion is fitted, and over which the size and the score are averaged.
_FIT_WINDOW, _MEAN_WINDOW = 20, 8
_TYPICAL_LOG_SCALE, _TYPICAL_RESIDUAL = 0.12, 0.2
_MAX_MISSES = 12
# Five seconds of video. No object is recalled for longer.
_MAX_OCCLUDED_FRAMES = 150
# The minimum weight of a detection while the gate is closed. It falls to 0 as the gate opens.
_MIN_DETECTION_WEIGHT = 0.2
# The fraction of a stored patch that a visible detection replaces, if its score is at least the mean and if below.
_UPDATE_RATES = 0.5, 0.08


class TrackletUpdate(NamedTuple):
    """The tracklets after a frame."""

    tracklets: np.ndarray
    # (2, K): each one's predecessor and detection, as indices into the previous tracklets followed by the detections.
    source_indices: np.ndarray
    update_rates: np.ndarray  # (K,): the fraction of its patch that the detection replaces; 0 after a miss
    recalled: np.ndarray  # (N,): the fraction of each detection that is due to stored features


def create_tracklets(rboxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return a new tracklet for each of ``(N, 5)`` rboxes with ``(N,)`` scores.

    Raises:
        ValueError: If the shapes do not match.
    """
    check_shape('rboxes', rboxes, (len(scores), 5))
    tracklets = np.zeros(len(scores), TRACKLET)
    tracklets['x'], tracklets['y'] = rboxes.T[:2]
    tracklets['box_size'] = np.sqrt(np.maximum(rboxes[:, 2] * rboxes[:, 3], 1))
    tracklets['score'], tracklets['last_score'], tracklets['hits'] = scores, scores, 1
    return tracklets


@numba.njit(cache=True)
def predict_tracklets(tracklets: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Advance ``tracklets`` by one frame. The ``(2, 3)`` affine ``matrix`` maps the ground into the new frame."""
    predicted = tracklets.copy()
    for old, new in zip(tracklets, predicted):
        x, y = old.x + old.velocity_x, old.y + old.velocity_y
        new.x = matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]
        new.y = matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]
        new.velocity_x = matrix[0, 0] * old.velocity_x + matrix[0, 1] * old.velocity_y
        new.velocity_y = matrix[1, 0] * old.velocity_x + matrix[1, 1] * old.velocity_y
    return predicted


@numba.njit(cache=True)
def compute_motion_features(tracklets: np.ndarray) -> np.ndarray:
    """Return ``(K, NUM_MOTION_FEATURES)`` values near 1. They saturate, so long videos resemble training clips."""
    features = np.empty((len(tracklets), NUM_MOTION_FEATURES), np.float32)
    for row, tracklet in zip(features, tracklets):
        speed = math.hypot(tracklet.velocity_x, tracklet.velocity_y) / tracklet.box_size
        occluded = tracklet.occluded_frames
        history = speed * 30, speed * 5, tracklet.hits / 6, tracklet.misses / 3, occluded / 5, occluded * speed / 2
        latest = tracklet.last_score * 2, tracklet.last_residual * 8, tracklet.last_log_scale * 8
        for column, value in enumerate(history + (tracklet.mean_residual * 8,) + latest):
            row[column] = 2 * math.tanh(value)
        row[10], row[11] = 4 * tracklet.score - 2, 6 * (tracklet.score - tracklet.last_score)
        row[12] = math.log(tracklet.box_size / 24)
    return features


def update_tracklets(
    tracklets: np.ndarray,
    detections: np.ndarray,
    visible_probs: np.ndarray,
    gate_values: np.ndarray,
    size_wh: tuple[int, int],
) -> TrackletUpdate:
    """Match tracklets with a frame's detections, correct the matched ones, and remove the lost ones.

    Args:
        tracklets: ``(K,)`` from :func:`predict_tracklets`.
        detections: ``(N,)`` from :func:`create_tracklets`. Unmatched ones become tracklets.
        visible_probs: ``(K,)`` probabilities that the objects are unoccluded.
        gate_values: ``(K,)`` weights with which their stored features were blended in.
        size_wh: The size of the frame. Tracklets outside it are removed.

    Returns:
        The remaining tracklets, followed by the new ones.

    Raises:
        ValueError: If the shapes do not match.
    """
    check_shape('visible_probs', visible_probs, tracklets.shape)
    check_shape('gate_values', gate_values, tracklets.shape)
    order = detections['x'].argsort()
    matches = _match_detections(tracklets, detections, order, detections['x'][order])
    return TrackletUpdate(*_apply_matches(tracklets, detections, *matches, visible_probs, gate_values, *size_wh))


@numba.njit(cache=True)
def _match_detections(
    tracklets: np.ndarray, detections: np.ndarray, order: np.ndarray, sorted_x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each tracklet's detection index or -1, and whether it lost a close detection to another tracklet."""
    matches, is_duplicate = np.full(len(tracklets), -1), np.zeros(len(tracklets), np.bool_)
    tracklet_indices, costs = np.full(len(detections), -1), np.full(len(detections), np.inf)
    for index, tracklet in enumerate(tracklets):
        radius = min_distance = tracklet.box_size * _MATCH_RADIUS * (2 if tracklet.hits <= 1 else 1)
        nearest = -1
        start, stop = np.searchsorted(sorted_x, tracklet.x - radius), np.searchsorted(sorted_x, tracklet.x + radius)
        for candidate in order[start:stop]:
            distance = math.hypot(detections[candidate].x - tracklet.x, detections[candidate].y - tracklet.y)
            if distance < min_distance:
                min_distance, nearest = distance, candidate
        if nearest >= 0 and 1 / _MAX_SIZE_RATIO < detections[nearest].box_size / tracklet.box_size < _MAX_SIZE_RATIO:
            is_duplicate[index] = min_distance < 0.4 * tracklet.box_size
            # Older tracklets are preferred, so that a fragment beside an occluder does not displace its object.
            cost = min_distance / tracklet.box_size + 0.3 / tracklet.hits
            if cost < costs[nearest]:
                tracklet_indices[nearest], costs[nearest] = index, cost
    for detection_index, tracklet_index in enumerate(tracklet_indices):
        if tracklet_index >= 0:
            matches[tracklet_index], is_duplicate[tracklet_index] = detection_index, False
    return matches, is_duplicate


@numba.njit(cache=True)
def _apply_matches(
    tracklets: np.ndarray,
    detections: np.ndarray,
    matches: np.ndarray,
    is_duplicate: np.ndarray,
    visible_probs: np.ndarray,
    gate_values: np.ndarray,
    width: int,
    height: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    capacity, count = len(tracklets) + len(detections), 0
    updated, sources = np.empty(capacity, TRACKLET), np.empty((2, capacity), np.int64)
    update_rates = np.zeros(capacity, np.float32)
    recalled, is_new = np.zeros(len(detections), np.float32), np.ones(len(detections), np.bool_)
    for index, match in enumerate(matches):
        updated[count] = tracklets[index]
        tracklet, rate = updated[count], 0.0
        if match < 0:
            tracklet.misses, tracklet.occluded_frames = tracklet.misses + 1, tracklet.occluded_frames + 1
            tracklet.last_score = tracklet.last_residual = tracklet.last_log_scale = 0
        else:
            # A recalled object is detected at its predicted position, which is no independent measurement.
            weight = max(visible_probs[index], _MIN_DETECTION_WEIGHT * (1 - gate_values[index]))
            # A low score has a low rate, or the start of an occlusion would overwrite the stored patch.
            rate = weight**3 * (_UPDATE_RATES[0] if detections[match].score >= tracklet.score else _UPDATE_RATES[1])
            recalled[match], is_new[match] = gate_values[index] * (1 - visible_probs[index]), False
            _correct_tracklet(tracklet, detections[match], weight)
        is_lost = tracklet.misses >= min(tracklet.hits, _MAX_MISSES) or tracklet.occluded_frames >= _MAX_OCCLUDED_FRAMES
        if 0 < tracklet.x < width and 0 < tracklet.y < height and not is_lost and not is_duplicate[index]:
            sources[0, count], sources[1, count], update_rates[count] = index, len(tracklets) + match, rate
            count += 1
    for index in range(len(detections)):
        if is_new[index]:
            updated[count] = detections[index]
            sources[0, count] = sources[1, count] = len(tracklets) + index
            count += 1
    return updated[:count], sources[:, :count], update_rates[:count], recalled


@numba.njit(cache=True)
def _correct_tracklet(tracklet: Any, detection: Any, weight: float) -> None:
    """Move ``tracklet`` toward ``detection`` in place, with a ``weight`` in [0, 1]."""
    error_x, error_y = detection.x - tracklet.x, detection.y - tracklet.y
    residual = math.hypot(error_x, error_y) / tracklet.box_size
    log_scale = math.log(detection.box_size / tracklet.box_size)
    if tracklet.hits > 2:  # after a sudden change of size, the box probably covers only part of the object
        weight /= 1 + (log_scale / _TYPICAL_LOG_SCALE) ** 2
    # These gains fit a line to the last n positions. Large residuals indicate turning or braking, and reduce n.
    n = min(tracklet.hits, 2 + _FIT_WINDOW / (1 + (tracklet.mean_residual / _TYPICAL_RESIDUAL) ** 4)) + 1
    fit_gain, mean_gain = weight / (n * (n + 1)), weight / min(tracklet.hits + 1, _MEAN_WINDOW)
    tracklet.x += error_x * (4 * n - 2) * fit_gain
    tracklet.y += error_y * (4 * n - 2) * fit_gain
    tracklet.velocity_x += error_x * 6 * fit_gain
    tracklet.velocity_y += error_y * 6 * fit_gain
    tracklet.box_size *= math.exp(log_scale * mean_gain)
    tracklet.score += (detection.score - tracklet.score) * mean_gain
    if tracklet.hits > 1:
        tracklet.mean_residual += (residual - tracklet.mean_residual) * mean_gain
    tracklet.hits, tracklet.misses = tracklet.hits + weight, 0
    tracklet.occluded_frames = (tracklet.occluded_frames + 1) * max(1 - 2 * weight, 0) ** 0.25
    tracklet.last_score, tracklet.last_residual, tracklet.last_log_scale = detection.score, residual, log_scale
