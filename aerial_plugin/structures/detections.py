"""The public result for one image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..ops import rboxes_to_quads, rboxes_to_xyxy
from ..ops.packing import Layout
from ..utils.dependencies import check_dependencies, import_extra
from .raster_info import Footprints, RasterInfo
from .tracks import Tracks

if TYPE_CHECKING:
    import supervision
    from mmdet.structures import DetDataSample


class Stages(NamedTuple):
    """The intermediate results between UFP's two passes."""

    coarse_rboxes: np.ndarray
    layout: Layout


@dataclass(frozen=True, eq=False)
class Detections:
    """N objects, by descending score, in the pixels of the source image.

    Attributes:
        rboxes: ``(N, 5)`` center x, center y, width, height, and radians clockwise on screen.
        scores: ``(N,)`` from 0 to 1.
        labels: ``(N,)`` indices into ``classes``.
        classes: The model's class names.
        mode: The inference mode that was used: ``'whole'``, ``'tile'`` or ``'ufp'``.
        stages: In mode ``'ufp'``, the input of :func:`.draw_stages`.
        tracks: With a :class:`.Tracker`, the track ``ids``, trails and counts.
        survey: For an orthophoto, its ``size``, an ``overview`` and the ``footprints``.
    """

    rboxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    mode: str = 'whole'
    stages: Stages | None = None
    tracks: Tracks | None = None
    survey: RasterInfo | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Detections:
        """Select objects, together with their track ids and footprints.

        Args:
            index: An ``(N,)`` boolean mask, indices, a slice, or one index.

        Raises:
            IndexError: If an index is out of range, or a mask does not have shape ``(N,)``.
        """
        rows = np.atleast_1d(np.arange(len(self))[index])
        tracks, survey = self.tracks, self.survey
        if tracks is not None:
            tracks = tracks._replace(ids=tracks.ids[rows])
        if survey is not None and survey.footprints is not None:
            survey = survey._replace(footprints=Footprints(*(column[rows] for column in survey.footprints)))
        rboxes, scores, labels = self.rboxes[rows], self.scores[rows], self.labels[rows]
        return replace(self, rboxes=rboxes, scores=scores, labels=labels, tracks=tracks, survey=survey)

    @property
    def names(self) -> list[str]:
        """The class name of each object."""
        return [self.classes[label] for label in self.labels]

    @property
    def polygons(self) -> np.ndarray:
        """``(N, 4, 2)`` corners, clockwise on screen."""
        return rboxes_to_quads(self.rboxes)

    @property
    def xyxy(self) -> np.ndarray:
        """``(N, 4)`` left, top, right and bottom of the axis-aligned boxes that enclose ``rboxes``."""
        return rboxes_to_xyxy(self.rboxes)

    @property
    def footprints(self) -> Footprints | None:
        """For a georeferenced orthophoto, the objects' geographic corners and their sizes in meters."""
        return None if self.survey is None else self.survey.footprints

    @property
    def rounded_scores(self) -> list[float]:
        """The scores with the five decimals of the result files."""
        return self.scores.astype(float).round(5).tolist()

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return the ``detections`` field of a line of ``detections.jsonl``."""
        columns = self.names, self.rounded_scores, format_shape_fields(self.rboxes, self.polygons)
        records: list[dict[str, Any]] = [dict(label=name, score=score, **shape) for name, score, shape in zip(*columns)]
        for record, track_id in zip(records, self.tracks.ids.tolist() if self.tracks else ()):
            record['track'] = track_id or None
        return records

    def to_supervision(self) -> supervision.Detections:
        """Convert to ``supervision.Detections``, with the polygons in ``data['xyxyxyxy']``.

        ``data['class_name']`` holds the names. ``tracker_id`` is -1 for an object without a confirmed track.

        Raises:
            InputError: If supervision is not installed.
        """
        return import_extra('supervision', 'supervision', 'Detections.to_supervision').Detections(
            xyxy=self.xyxy,
            confidence=self.scores.copy(),
            class_id=self.labels.copy(),
            tracker_id=None if self.tracks is None else np.where(self.tracks.ids > 0, self.tracks.ids, -1),
            data=dict(xyxyxyxy=self.polygons, class_name=np.array(self.names, str)),
        )

    def to_data_sample(self) -> DetDataSample:
        """Convert to a ``DetDataSample`` whose ``pred_instances`` has ``(N, 5)`` ``bboxes``, as in mmrotate."""
        check_dependencies()
        import torch
        from mmdet.structures import DetDataSample
        from mmengine.structures import InstanceData

        bboxes, scores, labels = map(torch.tensor, (self.rboxes, self.scores, self.labels))
        return DetDataSample(pred_instances=InstanceData(bboxes=bboxes, scores=scores, labels=labels))


def format_shape_fields(rboxes: np.ndarray, polygons: np.ndarray) -> list[dict[str, list]]:
    """Format ``(N, 5)`` rboxes and ``(N, 4, 2)`` polygons as the ``rbox`` and ``polygon`` of ``detections.jsonl``."""
    rboxes = rboxes.astype(float)
    # Angles are not rounded, which could take them out of their convention's range.
    rboxes[:, :4] = rboxes[:, :4].round(2)
    corners = polygons.astype(float).round(2).tolist()
    return [dict(rbox=rbox, polygon=polygon) for rbox, polygon in zip(rboxes.tolist(), corners)]
