"""Annotated images and videos."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from ...fileio.images import write_image
from ...fileio.video import VideoWriter
from ...structures.detections import Detections
from ...utils.paths import VISUALIZATION_SUFFIX
from ..drawing import draw_detections, draw_stages
from ..frames import VideoFrame
from ..sources import InputSource
from .base import ResultWriter


class VisualizationWriter(ResultWriter):
    """Writes each source with its detections drawn."""

    _video_writer: VideoWriter | None = None

    def list_output_paths(self, sources: Sequence[InputSource]) -> Iterable[Path]:
        return (source.visualization_path for source in sources)

    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        assert frame.image is not None
        visualization = draw_detections(frame.image, detections)
        if not source.is_sequence:
            write_image(source.visualization_path, visualization)
            return
        assert frame.timing is not None
        self._video_writer = self._video_writer or self.source_files.enter_context(
            VideoWriter(source.visualization_path, self.is_live)
        )
        self._video_writer.write(visualization, frame.timing)

    def finish_source(self) -> None:
        self._video_writer = None
        super().finish_source()


class StageVisualizationWriter(ResultWriter):
    """Writes the intermediate results of each still image that ran in mode ``'ufp'``."""

    def list_output_paths(self, sources: Sequence[InputSource]) -> Iterable[Path]:
        return map(_get_stages_path, sources)

    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        if detections.stages and frame.image is not None:
            write_image(_get_stages_path(source), draw_stages(frame.image, detections))


def _get_stages_path(source: InputSource) -> Path:
    return source.get_output_path(f'.stages{VISUALIZATION_SUFFIX}{source.visualization_path.suffix}')
