"""Detection over images, orthophotos, videos and streams, with the results passed to writers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from fractions import Fraction
from functools import partial
from itertools import count, groupby
from pathlib import Path
from typing import Any, NamedTuple

from ..fileio.video import StreamAddress
from ..fileio.video.sequential_reader import DEFAULT_FPS
from ..inference.frames import VideoFrame, load_frames, prefetch_items, read_image_frames, read_video_frames
from ..inference.sources import InputSource
from ..inference.task_queue import TaskQueue
from ..inference.writers import (
    OPTIONAL_WRITERS,
    CountsWriter,
    GeoJsonWriter,
    JsonLinesWriter,
    MotWriter,
    ResultWriter,
    StageVisualizationWriter,
    VisualizationWriter,
)
from ..inference.writers.tables import RESULTS_NAME
from ..structures.detections import Detections
from ..tracking import Tracker
from ..utils.errors import InputError
from .detector import Detector

type _ProgressCallback = Callable[[int, int], object] | None
type _Result = tuple[InputSource, VideoFrame, Detections | None]


class FrameResult(NamedTuple):
    """The detections of one image or frame, or the error for which it was skipped."""

    source: Path | StreamAddress
    detections: Detections | None
    error: str = ''


class Interrupted(KeyboardInterrupt):
    """An interrupt after which the partial results were saved."""


class OutputOptions(NamedTuple):
    """The files to write in addition to ``detections.jsonl``."""

    boxes: bool = True  # visualizations of the detections
    stages: bool = False  # a visualization of UFP's stages for each still image
    fps: Fraction = DEFAULT_FPS  # of a directory of frames
    formats: Sequence[str] = ()  # keys of ``OPTIONAL_WRITERS``
    tracks: bool = False
    lines: Sequence[Sequence[float]] = ()  # counting lines as (x1, y1, x2, y2)


def detect_files(
    detector: Detector,
    sources: Sequence[InputSource],
    output_directory: Path,
    on_result: Callable[[FrameResult], Any],
    options: OutputOptions,
    on_progress: _ProgressCallback = None,
) -> None:
    """Detect in ``sources`` and write the results. If none is readable, no file is written or replaced.

    Args:
        detector: The model and its settings.
        sources: From :func:`.find_sources`. An unreadable one is reported to ``on_result`` and skipped.
        output_directory: Receives ``detections.jsonl``, which is replaced at the end, and the other files. A stream's
            files are written as frames arrive, after earlier ones are moved to a new ``previous-N`` subdirectory.
        on_result: Called for each image and frame, in order.
        options: The other files to write.
        on_progress: Called during each raster with the number of finished windows and their total.

    Raises:
        InputError: Before any detection, if an output would overwrite an input or another output.
        Interrupted: After an interrupt, if the partial results were saved. They replace an existing
            ``detections.jsonl`` only if they include video frames.
    """
    writers = _build_writers(output_directory, detector.classes, options, any(source.is_stream for source in sources))
    output_paths = [path for writer in writers for path in writer.list_output_paths(sources)]
    _check_output_paths(sources, output_paths)
    background_writer, has_video_frames = _BackgroundWriter(writers), False
    try:
        for source, frame, detections in _iter_results(detector, sources, options, on_progress):
            if detections is not None:
                if source.is_stream and not has_video_frames:
                    _archive_outputs(output_directory, output_paths)
                has_video_frames |= source.is_sequence
                background_writer.write_frame(source, frame, detections)
            on_result(FrameResult(frame.source, detections, frame.error))
    except BaseException as error:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        background_writer.close(
            save=(is_interrupt and has_video_frames) or not (output_directory / RESULTS_NAME).exists()
        )
        if is_interrupt and background_writer.saved_position:
            raise Interrupted(
                f'The results in {output_directory} extend to {background_writer.saved_position}'
            ) from None
        raise
    background_writer.close(save=True)


def _build_writers(
    output_directory: Path, classes: Sequence[str], options: OutputOptions, is_live: bool
) -> list[ResultWriter]:
    is_enabled = {
        VisualizationWriter: options.boxes,
        StageVisualizationWriter: options.stages,
        MotWriter: options.tracks,
    }
    writer_types: list[Any] = [JsonLinesWriter, GeoJsonWriter, *filter(is_enabled.get, is_enabled)]
    writer_types += [OPTIONAL_WRITERS[name] for name in dict.fromkeys(options.formats)]
    writer_types += [partial(CountsWriter, lines=options.lines)] if options.lines else []
    return [writer_type(output_directory, classes, is_live) for writer_type in writer_types]


def _iter_results(
    detector: Detector, sources: Sequence[InputSource], options: OutputOptions, on_progress: _ProgressCallback
) -> Iterator[_Result]:
    for are_stills, iterator in groupby(sources, lambda source: not source.is_sequence and not source.is_raster):
        group = list(iterator)
        if are_stills:
            results = detector.detect_stills(load_frames([source.path for source in group]))
            for source, (frame, detections) in zip(group, results):
                yield source, frame._replace(frame_index=0), detections
        else:
            for source in group:
                yield from ((source, *result) for result in _detect_source(detector, source, options, on_progress))


def _detect_source(
    detector: Detector, source: InputSource, options: OutputOptions, on_progress: _ProgressCallback
) -> Iterator[tuple[VideoFrame, Detections | None]]:
    """Detect in a raster or a video. An ``InputError`` becomes its last result."""
    empty_frame = VideoFrame(source.location, 0, 0, None)
    try:
        if source.is_raster:
            detections = detector.survey(source.path, on_progress)
            yield empty_frame._replace(image=detections.survey and detections.survey.overview), detections
            return
        if source.frame_paths:
            frames = read_image_frames(source.frame_paths, options.fps)
        else:
            frames = prefetch_items(read_video_frames(source.location))
        yield from detector.detect_frames(frames, Tracker(options.lines) if options.tracks else None)
    except InputError as error:
        yield empty_frame.replace_error(error), None


class _BackgroundWriter:
    """Opens, writes and closes all files in another thread, where no signal can interrupt them."""

    def __init__(self, writers: Sequence[ResultWriter]) -> None:
        self.saved_position = ''  # the last frame in the files, once they are saved
        self._writers = writers
        self._queue = TaskQueue(1)
        self._source: InputSource | None = None
        self._frame_index = 0
        self._has_failed = False

    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        self._queue.submit_task(frame.pixel_count, self._dispatch_frame, source, frame, detections)
        while self._queue.is_full or self._queue.has_result:
            self._queue.pop_result()

    def close(self, save: bool) -> None:
        self._queue.submit_task(0, self._finish_run, save)
        self._queue.shutdown()
        while self._queue:
            self._queue.pop_result()

    def _dispatch_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        if self._has_failed:
            return
        self._has_failed = True  # until all writers have returned
        for writer in self._writers:
            if self._source is None:
                writer.start_run()
            elif source is not self._source:
                writer.finish_source()
            writer.write_frame(source, frame, detections)
        self._source, self._frame_index, self._has_failed = source, frame.frame_index, False

    def _finish_run(self, save: bool) -> None:
        with suppress(CancelledError), ExitStack() as files:
            for writer in self._writers:
                files.enter_context(writer.run_files)
            for writer in self._writers:
                files.callback(writer.finish_source)
            if self._has_failed or not save:
                raise CancelledError  # an exception makes the atomic files discard their content
        if save and not self._has_failed and self._source is not None:
            self.saved_position = f'frame {self._frame_index} of {self._source.location}'


def _check_output_paths(sources: Sequence[InputSource], output_paths: Sequence[Path]) -> None:
    file_sources = (source for source in sources if not source.is_stream)
    input_paths = {path.resolve() for source in file_sources for path in (source.path, *source.frame_paths)}
    for path, writer_count in Counter(output_paths).items():
        if path.exists() and path.resolve() in input_paths:
            raise InputError(f'{path} is an input and would be overwritten; choose another --out')
        if writer_count > 1:
            raise InputError(f'{path} is the path of two results; rename one of their sources')


def _archive_outputs(output_directory: Path, output_paths: Sequence[Path]) -> None:
    """Move existing files aside, since the results of an earlier stream cannot be computed again."""
    output_directory.mkdir(parents=True, exist_ok=True)
    directory = next(path for number in count(1) if not (path := output_directory / f'previous-{number}').exists())
    for path in filter(Path.exists, output_paths):
        directory.mkdir(exist_ok=True)
        path.rename(directory / path.name)
