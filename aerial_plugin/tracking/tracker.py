"""Track ids from the BoT-SORT of the ``trackers`` library, with camera motion compensation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ops import rboxes_to_xyxy
from ..ops.similarity import Thumbnail
from ..structures.tracks import Crossing, Tracks
from ..utils.dependencies import import_extra
from .camera_motion import CameraMotion, CameraMotionEstimator
from .class_groups import NUM_CLASS_GROUPS, get_class_group, suppress_class_duplicates
from .counting import Line, TrackKey

# Boxes above the first score continue a track, and boxes above the second start one.
LOW_SCORE_THRESHOLD, _ACTIVATION_SCORE = 0.1, 0.3
# A track gets its id, and its crossings are counted, once this many of its boxes were above the output threshold.
_MIN_CONFIDENT_BOXES = 4
NO_TRACK = 0
_LOST_TIMEOUT_SECONDS, _TRAIL_SECONDS = 2, 2
_ASSOCIATION_THRESHOLDS = dict(
    minimum_iou_threshold_first_assoc=0.15,
    minimum_iou_threshold_second_assoc=0.6,
    minimum_iou_threshold_unconfirmed_assoc=0.1,
)


@dataclass
class _TrackState:
    """The state that is kept for each of the library's tracks."""

    id: int = NO_TRACK
    num_confident_boxes: int = 0
    class_scores: Counter[str] = field(default_factory=Counter)  # the class with the highest sum is the track's
    pending_crossings: list[tuple[int, str]] = field(default_factory=list)  # line numbers and directions


class Tracker:
    """The tracks and line counts of one video. Pass it to :meth:`.Detector.stream`.

    Args:
        lines: Counting lines, each ``(x1, y1, x2, y2)`` in the first frame's pixels. They move with the ground.
        compensation: Whether to remove the camera motion from the motion of the tracks.

    Raises:
        InputError: If a line is invalid, or ``trackers`` is not installed.
    """

    def __init__(self, lines: Sequence[Sequence[float]] = (), compensation: bool = True) -> None:
        self._library = import_extra('trackers', 'trackers', 'tracking')
        self._supervision = import_extra('supervision', 'trackers', 'tracking')
        self.lines = list(map(Line, lines))
        self.counts: Counter[tuple[int, str, str]] = Counter()
        self._compensation, self._motion_estimator = compensation, CameraMotionEstimator()
        # One for each class group, so that a rider and a motorcycle cannot exchange ids.
        self._group_trackers: list[Any] = []
        self._trails: np.ndarray = np.zeros((0, 3))
        self._trail_ages: np.ndarray = np.zeros(0)
        self._states: dict[TrackKey, _TrackState] = {}
        self._last_id = NO_TRACK

    def update(
        self,
        image: np.ndarray,
        rboxes: np.ndarray,
        scores: np.ndarray,
        names: list[str],
        score_thr: float,
        fps: float,
        fusion_thumbnail: Thumbnail | None = None,
    ) -> Tracks:
        """Advance to the next frame.

        Args:
            image: The ``(H, W, 3)`` frame.
            rboxes: ``(N, 5)`` as ``(cx, cy, w, h, radians)``.
            scores: ``(N,)``.
            names: The class name of each box.
            score_thr: Only boxes above this score confirm a track.
            fps: The frame rate.
            fusion_thumbnail: The fusion's thumbnail of this frame, whose camera motion estimate is reused.

        Returns:
            The tracks. Of the boxes that give one object several classes, only that with the highest score has an id.

        Raises:
            InputError: If a line is outside the first frame.
        """
        motion = self._motion_estimator.estimate_motion(image, fusion_thumbnail)
        if not self._group_trackers:
            for line in self.lines:
                line.check_in_frame(motion.size_wh)
            self._group_trackers = [self._build_bot_sort(score_thr, fps) for _ in range(NUM_CLASS_GROUPS)]
        rows, keys = self._associate_boxes(motion, rboxes, scores, names)
        self._states = {key: self._states.get(key) or _TrackState() for key in self._list_active_keys()}
        ids = np.full(len(scores), NO_TRACK)
        for row, score, key in zip(rows, scores[rows].tolist(), keys):
            state = self._states[key]
            state.class_scores[names[row]] += score
            state.num_confident_boxes += score > score_thr
            if not state.id and state.num_confident_boxes >= _MIN_CONFIDENT_BOXES:
                state.id = self._last_id = self._last_id + 1
            ids[row] = state.id
        crossings = self._collect_crossings(motion, keys, rboxes[rows])
        self.counts.update(crossing.kind for crossing in crossings)
        self._extend_trails(motion, np.column_stack([rboxes[:, :2], ids])[ids != NO_TRACK], fps)
        endpoints = np.reshape([line.endpoints for line in self.lines], (-1, 2, 2))
        return Tracks(ids, self._trails, endpoints, crossings, self.counts.copy(), motion.is_aligned)

    def _build_bot_sort(self, score_thr: float, fps: float) -> Any:
        return self._library.BoTSORTTracker(
            lost_track_buffer=_LOST_TIMEOUT_SECONDS * 30,  # in frames at 30 fps
            frame_rate=fps,
            track_activation_threshold=min(score_thr, _ACTIVATION_SCORE),
            high_conf_det_threshold=min(score_thr, _ACTIVATION_SCORE),
            enable_cmc=False,
            iou=self._library.BIoU(0.3),
            **_ASSOCIATION_THRESHOLDS,
        )

    def _associate_boxes(
        self, motion: CameraMotion, rboxes: np.ndarray, scores: np.ndarray, names: list[str]
    ) -> tuple[list[int], list[TrackKey]]:
        """Return the rows that belong to a track, and the keys of those tracks."""
        xyxy, kept_rows = rboxes_to_xyxy(rboxes), suppress_class_duplicates(rboxes, scores, names)
        groups = np.array([get_class_group(names[row]) for row in kept_rows])
        tracked_rows, keys = [], []
        for group, bot_sort in enumerate(self._group_trackers):
            if motion.is_scene_cut:
                bot_sort.tracks.clear()  # reset() would reuse track ids
            if self._compensation:
                self._library.CMC.apply_batch(motion.affine, bot_sort.tracks)
            rows = kept_rows[groups == group]
            # BoT-SORT ignores class_id, so that field passes the row indices through.
            matches = bot_sort.update(self._supervision.Detections(xyxy[rows], confidence=scores[rows], class_id=rows))
            is_tracked = matches.tracker_id >= 0
            tracked_rows += matches.class_id[is_tracked].tolist()
            keys += [(group, tracker_id) for tracker_id in matches.tracker_id[is_tracked].tolist()]
        return tracked_rows, keys

    def _list_active_keys(self) -> list[TrackKey]:
        return [
            (group, track.tracker_id)
            for group, bot_sort in enumerate(self._group_trackers)
            for track in bot_sort.tracks
            if track.tracker_id >= 0
        ]

    def _collect_crossings(self, motion: CameraMotion, keys: list[TrackKey], rboxes: np.ndarray) -> list[Crossing]:
        """Record new crossings, and return the pending ones of confirmed tracks."""
        for line_number, line in enumerate(self.lines, 1):
            line.apply_motion(motion, self._states)
            for key, direction in line.detect_crossings(keys, rboxes):
                self._states[key].pending_crossings.append((line_number, direction))
        crossings = []
        for state in (self._states[key] for key in keys):
            while state.id and state.pending_crossings:
                line_number, direction = state.pending_crossings.pop(0)
                crossings.append(Crossing(line_number, state.id, state.class_scores.most_common(1)[0][0], direction))
        return crossings

    def _extend_trails(self, motion: CameraMotion, new_points: np.ndarray, fps: float) -> None:
        is_kept = (self._trail_ages < _TRAIL_SECONDS * fps) & (not motion.is_scene_cut)
        trails = self._trails[is_kept]
        trails[:, :2] = motion.transform_points(trails[:, :2])
        self._trails = np.concatenate([trails, new_points])
        self._trail_ages = np.concatenate([self._trail_ages[is_kept] + 1, np.zeros(len(new_points))])
