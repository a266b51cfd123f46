"""Results in the JSON Lines, CSV and MOTChallenge formats."""

from __future__ import annotations

import csv
import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...structures.detections import Detections
from ...tracking.counting import Line
from ..frames import VideoFrame
from ..sources import InputSource
from .base import ResultWriter, open_text_file

RESULTS_NAME = 'detections.jsonl'
_FORMULA_PREFIXES = tuple('=+-@')


class JsonLinesWriter(ResultWriter):
    """Writes a line for each image or frame."""

    FILE_NAMES = (RESULTS_NAME,)

    def start_run(self) -> None:
        self._file = open_text_file(self.output_directory / RESULTS_NAME, self.run_files, self.is_live)

    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        record = dict(source=str(frame.source), frame=frame.frame_index, detections=detections.to_dicts())
        self._file.write(json.dumps(record) + '\n')


class CsvWriter(ResultWriter):
    """Writes a row for each object."""

    FILE_NAMES = ('detections.csv',)
    _COLUMNS = 'source frame track label score x y width height degrees longitude latitude length_m width_m'

    def start_run(self) -> None:
        self._write_row = _open_csv(
            self.output_directory / self.FILE_NAMES[0], self._COLUMNS, self.run_files, self.is_live
        )

    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        rboxes, footprints = (detections.rboxes * (1, 1, 1, 1, 180 / np.pi)).round(2).tolist(), detections.footprints
        geo_rows = [[''] * 4] * len(detections)
        if footprints is not None:
            centers = np.unwrap(footprints.corners, axis=1, period=360).mean(1)
            geo_rows = np.column_stack([centers.round(8), footprints.sides.round(2)]).tolist()
        track_ids = [0] * len(detections) if detections.tracks is None else detections.tracks.ids.tolist()
        columns = track_ids, detections.names, detections.rounded_scores, rboxes, geo_rows
        for track_id, name, score, rbox, geo_row in zip(*columns):
            self._write_row(str(frame.source), frame.frame_index, track_id or '', name, score, *rbox, *geo_row)


class MotWriter(ResultWriter):
    """Writes ``frame,id,left,top,width,height,score,-1,-1,-1`` for each video. Frames, ids and pixels are 1-based."""

    _SUFFIX = '.mot.txt'
    _file: IO[str] | None = None

    def list_output_paths(self, sources: Sequence[InputSource]) -> Iterable[Path]:
        return (source.get_output_path(self._SUFFIX) for source in sources if source.is_sequence)

    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        if detections.tracks is None:
            return
        self._file = self._file or open_text_file(source.get_output_path(self._SUFFIX), self.source_files, self.is_live)
        top_left, bottom_right = detections.polygons.min(1), detections.polygons.max(1)
        table = np.column_stack([detections.tracks.ids, top_left + 1, bottom_right - top_left, detections.scores])
        row_format = f'{frame.frame_index + 1},%d,%.2f,%.2f,%.2f,%.2f,%.5f,-1,-1,-1\n'
        self._file.writelines(row_format % tuple(row) for row in table[detections.tracks.ids > 0].tolist())

    def finish_source(self) -> None:
        self._file = None
        super().finish_source()


class CountsWriter(ResultWriter):
    """Writes each line crossing, and each video's totals by line, class and direction."""

    FILE_NAMES = 'crossings.csv', 'counts.csv'

    def __init__(
        self, output_directory: Path, classes: Sequence[str], is_live: bool, lines: Sequence[Sequence[float]]
    ) -> None:
        super().__init__(output_directory, classes, is_live)
        self._directions = [sorted(Line(endpoints).directions) for endpoints in lines]
        self._source_counts: tuple[str, Counter] | None = None

    def start_run(self) -> None:
        crossings_path, counts_path = self.list_output_paths(())
        self._write_crossing = _open_csv(
            crossings_path, 'source frame seconds line track label direction', self.run_files, self.is_live
        )
        self._write_count = _open_csv(counts_path, 'source line label direction count', self.run_files, self.is_live)

    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        if detections.tracks is not None and frame.timing is not None:
            self._source_counts = str(source.location), detections.tracks.counts
            for crossing in detections.tracks.crossings:
                self._write_crossing(str(source.location), frame.frame_index, round(frame.timing.seconds, 3), *crossing)

    def finish_source(self) -> None:
        if self._source_counts is not None:
            (location, counts), self._source_counts = self._source_counts, None
            for line, directions in enumerate(self._directions, 1):
                for key in ((line, name, direction) for name in self.classes for direction in directions):
                    self._write_count(location, *key, counts[key])


def _open_csv(path: Path, columns: str, files: ExitStack, is_live: bool) -> Callable[..., Any]:
    """Return a row writer. For Excel, a BOM marks the encoding and an apostrophe escapes formula-like text."""
    writer = csv.writer(open_text_file(path, files, is_live, 'utf-8-sig'), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns.split())
    return lambda *cells: writer.writerow(
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES) else cell for cell in cells
    )
