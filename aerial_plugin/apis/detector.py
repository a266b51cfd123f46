"""The Python API."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, repeat, starmap
from pathlib import Path
from typing import overload

import numpy as np

from ..fileio.onnx_file import is_onnx
from ..fileio.raster import open_orthophoto
from ..fileio.video.sequential_reader import DEFAULT_FPS
from ..fileio.video.stream_address import build_camera_address, parse_stream_address
from ..inference.frames import (
    Image,
    VideoFrame,
    batch_frames,
    load_frame,
    load_frames,
    pair_with_next,
    prefetch_items,
    read_image_frames,
    read_video_frames,
)
from ..inference.loading import load_export
from ..inference.modes import InferenceMode, ModeResult, UFPMode, build_mode
from ..inference.raster import compute_scale_factors, detect_raster
from ..inference.runtimes import choose_runtime
from ..ops import as_rboxes
from ..predictors.stitching import MIN_MERGE_SCORE
from ..predictors.tiling import OVERLAP
from ..structures.detections import Detections
from ..structures.frame_context import FrameContext, StreamState
from ..tracking import Tracker
from ..tracking.tracker import LOW_SCORE_THRESHOLD, NO_TRACK
from ..utils.allocator import reuse_freed_memory
from ..utils.dependencies import import_components
from ..utils.errors import InputError
from ..utils.paths import IMAGE_SUFFIXES, find_files, is_visualization

type Images = list[Image] | tuple[Image, ...]
type _FrameDetections = tuple[VideoFrame, Detections | None]
DEFAULT_SCORE_THR = 0.4


class Detector:
    """Detects objects in images and videos.

    Args:
        model: A bundled model's name, a checkpoint or an ONNX export. By default ``'vehicles'``, or the checkpoint
            that ``config`` names.
        config: The config of a checkpoint that our ``tools/train.py`` did not write. It is executed as code.
        score_thr: Only objects with a score above this are reported.
        device: A torch device. By default a GPU if one is available.
        mode: ``'whole'`` is one pass over each image, and ``'tile'`` one over each of its tiles. ``'ufp'`` is a coarse
            pass, then a fine pass over the detected regions, upscaled and packed. ``'auto'`` chooses for each image.
        scale: The factor by which images are resized first; in ``'ufp'``, for the coarse pass.
        tile_size: The maximum width and height of a tile in pixels, after scaling.
        overlap: The fraction of a tile's size by which adjacent tiles overlap.
        fusion: Whether :meth:`stream` uses earlier frames, if the model supports it.
        runtime: For an export, ``'openvino'`` or ``'onnxruntime'``. By default the fastest that is installed.
        float32: Disable the 16-bit precision that OpenVINO uses where the CPU supports it.

    Raises:
        InputError: If the model cannot be loaded, or an argument is invalid.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        config: str | Path | None = None,
        score_thr: float = DEFAULT_SCORE_THR,
        device: str | None = None,
        mode: str = 'auto',
        scale: float | None = None,
        tile_size: int | None = None,
        overlap: float = OVERLAP,
        fusion: bool = True,
        runtime: str | None = None,
        float32: bool = False,
    ) -> None:
        if not 0 <= score_thr <= 1:
            raise InputError(f'score_thr must be from 0 to 1, got {score_thr}')
        if model is not None and is_onnx(model):
            if config:
                raise InputError(f'{model} is an ONNX export, which needs no config, got config={str(config)!r}')
            self.model = load_export(Path(model), choose_runtime(runtime, device, float32))
        elif runtime:
            raise InputError(f'runtime={runtime!r} requires an .onnx model, which `aerial export` writes')
        else:
            import_components('models')
            from ..inference.torch_loading import load_model

            self.model = load_model(model, Path(config) if config else None, device)
        reuse_freed_memory()
        self.model = self.model._replace(pipeline=self.model.pipeline.replace_score_thr(score_thr))
        self.classes = self.model.classes
        self._fusion = fusion
        self._mode = build_mode(self.model, mode, scale, tile_size, overlap)

    @overload
    def __call__(self, images: Image) -> Detections: ...

    @overload
    def __call__(self, images: Images) -> list[Detections]: ...

    def __call__(self, images: Image | Images) -> Detections | list[Detections]:
        """Detect in one image, or in a list or an ``(N, H, W, C)`` array of them.

        Files are decoded in advance by several threads, and the model takes batches that suit its device.

        Args:
            images: Each is a path, or a uint8 or uint16 array in gray, BGR or BGRA, as OpenCV reads it.

        Returns:
            The detections of each image. They do not depend on the other images.

        Raises:
            InputError: If an image is unreadable, too large or of an unsupported type.
        """
        if isinstance(images, np.ndarray) and images.ndim == 4:
            images = list(images)
        if not isinstance(images, (list, tuple)):
            return self([images])[0]
        return list(starmap(_require_detections, self.detect_stills(load_frames(images))))

    def survey(self, path: str | Path, on_progress: Callable[[int, int], object] | None = None) -> Detections:
        """Detect in a GeoTIFF of any size, window by window.

        Args:
            path: The GeoTIFF.
            on_progress: Called with the number of finished windows and their total.

        Returns:
            Detections in the file's pixels, with geographic ``footprints`` if it is georeferenced.

        Raises:
            InputError: If the file is unreadable or too large.
        """
        mode, config, scale = self._mode.lower_score_thr(MIN_MERGE_SCORE), self.model.pipeline.config, None
        if not isinstance(mode, UFPMode) and not mode.single_pass_predictor.transform.input_size:
            scale, mode = mode.scale, replace(mode, scale=None)  # the windows are read at that scale
        with open_orthophoto(Path(path)) as raster:
            zooms = compute_scale_factors(raster, scale, config.finest_metres)
            predictions, raster_info = detect_raster(
                raster, zooms, lambda window: mode.detect_images([window])[0].predictions, config.score_thr, on_progress
            )
        return replace(self._build_detections(ModeResult(predictions, 'tile')), survey=raster_info)

    def stream(
        self, source: str | Path | int | Iterable[Image], tracker: Tracker | None = None
    ) -> Iterator[Detections]:
        """Detect in each frame of a video, with a separate fusion state for each call.

        Args:
            source: A video file, a directory of frames in natural order, a stream's URL, a camera index, or any
                iterable of images.
            tracker: A new tracker. Results then have ``tracks``, and include low-score boxes that continue a track.

        Raises:
            InputError: At a corrupt frame or a lost connection, after the results of the preceding frames.
        """
        frames: Iterable[VideoFrame]
        if not isinstance(source, (str, Path, int)):  # it may be a live camera, so nothing is prefetched
            frames = map(load_frame, source, count())
        elif isinstance(source, int):
            frames = prefetch_items(read_video_frames(build_camera_address(source)))
        elif address := parse_stream_address(str(source)):
            frames = prefetch_items(read_video_frames(address))
        elif Path(source).is_dir():
            paths = [path for path in find_files(Path(source), IMAGE_SUFFIXES) if not is_visualization(path)]
            if len({path.parent for path in paths}) != 1:
                raise InputError(f'{source}: a sequence requires images in exactly one directory')
            frames = read_image_frames(paths, DEFAULT_FPS)
        else:
            frames = prefetch_items(read_video_frames(Path(source)))
        yield from starmap(_require_detections, self.detect_frames(frames, tracker))

    def detect_stills(self, frames: Iterable[VideoFrame]) -> Iterator[_FrameDetections]:
        """Detect in unrelated images in batches, and yield each with its detections, or with ``None`` and an error."""
        for batch in batch_frames(frames, self.model.pipeline.coarse.batch_pixels):
            yield from self._detect_still_batch(batch)

    def detect_frames(self, frames: Iterable[VideoFrame], tracker: Tracker | None = None) -> Iterator[_FrameDetections]:
        """Yield each of the ``frames`` of one video with its detections, or with ``None`` if it is unreadable."""
        state, fusion = StreamState(), self.model.pipeline.coarse.fusion
        uses_fusion = self._fusion and fusion is not None
        mode = self._mode.lower_score_thr(LOW_SCORE_THRESHOLD) if tracker else self._mode
        pairs = pair_with_next(frames) if uses_fusion and fusion.method.looks_ahead else zip(frames, repeat(None))
        for frame, next_frame in pairs:
            if frame.image is None:
                yield frame, None
                continue
            next_image = next_frame.image if next_frame and next_frame.frame_number == frame.frame_number + 1 else None
            next_image = next_image if next_image is not None and next_image.shape == frame.image.shape else None
            context = FrameContext('stream', frame.frame_number, state, next_image)
            (detections,) = self._detect_batch([frame.image], [context] if uses_fusion else [], mode)
            yield frame, self._update_tracks(detections, frame, tracker, state) if tracker else detections

    def _detect_still_batch(self, frames: list[VideoFrame]) -> list[_FrameDetections]:
        """If the mode rejects an image, retry each separately, so that only that one fails."""
        images = [frame.image for frame in frames if frame.image is not None]
        try:
            results = iter(self._detect_batch(images) if images else ())
        except InputError as error:
            if len(frames) == 1:
                return [(frames[0].replace_error(error), None)]
            return [result for frame in frames for result in self._detect_still_batch([frame])]
        return [(frame, None if frame.image is None else next(results)) for frame in frames]

    def _detect_batch(
        self, images: list[np.ndarray], contexts: Sequence[FrameContext] = (), mode: InferenceMode | None = None
    ) -> list[Detections]:
        return list(map(self._build_detections, (mode or self._mode).detect_images(images, contexts)))

    def _build_detections(self, result: ModeResult) -> Detections:
        rboxes, scores, labels, _ = result.predictions
        if result.mode != 'whole':  # stitched boxes may be in another angle convention
            rboxes = as_rboxes(self.model.pipeline.fine.convert_rboxes(rboxes))
        return Detections(rboxes, scores, labels, self.classes, result.mode, result.stages)

    def _update_tracks(
        self, detections: Detections, frame: VideoFrame, tracker: Tracker, state: StreamState
    ) -> Detections:
        assert frame.image is not None
        score_thr, fps = self.model.pipeline.config.score_thr, frame.timing.fps if frame.timing else DEFAULT_FPS
        thumbnail = None if state.fusion_state is None else state.fusion_state.thumbnail  # caches the motion
        tracks = tracker.update(
            frame.image, detections.rboxes, detections.scores, detections.names, score_thr, float(fps), thumbnail
        )
        return replace(detections, tracks=tracks)[(detections.scores > score_thr) | (tracks.ids != NO_TRACK)]


def _require_detections(frame: VideoFrame, detections: Detections | None) -> Detections:
    if detections is None:
        raise InputError(frame.error)
    return detections
