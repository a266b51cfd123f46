"""Decoding, prefetching and batching of images and video frames."""

from __future__ import annotations

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..fileio.images import check_image_size, convert_to_bgr, read_image, read_image_size
from ..fileio.video import StreamAddress, Timing, VideoReader, parse_stream_address
from ..utils.errors import InputError
from ..utils.paths import parse_frame_numbers
from .task_queue import TaskQueue

type Image = str | Path | np.ndarray
_PREFETCH_COUNT = 4
_MAX_DECODE_THREADS = 8


class VideoFrame(NamedTuple):
    """One frame or still image. An unreadable one has an ``error`` message instead of an ``image``."""

    source: Path | StreamAddress
    frame_index: int
    frame_number: int  # fusion resets where these are not consecutive
    image: np.ndarray | None
    timing: Timing | None = None
    error: str = ''

    @property
    def pixel_count(self) -> int:
        """The height times the width of ``image``, or 0."""
        return 0 if self.image is None else math.prod(self.image.shape[:2])

    def replace_error(self, error: InputError) -> VideoFrame:
        """Return the frame without pixels, and with a message that names its source unless that is an array."""
        is_named = self.source == Path() or str(error).startswith(str(self.source))
        return self._replace(image=None, error=str(error) if is_named else f'{self.source}: {error}')


def load_frame(image: Image, index: int) -> VideoFrame:
    """Decode a path, or convert an array, to a frame of uint8 BGR. An invalid ``image`` sets its ``error``."""
    frame = VideoFrame(Path(image) if isinstance(image, (str, Path)) else Path(), index, index, None)
    try:
        pixels = _read_path(image) if isinstance(image, (str, Path)) else _convert_array(image)
    except InputError as error:
        return frame._replace(error=str(error))
    return frame._replace(image=pixels)


def load_frames(images: Sequence[Image]) -> Iterator[VideoFrame]:
    """Yield :func:`load_frame` of each of ``images`` in order. Several threads decode files in advance."""
    if len(images) == 1 or not any(isinstance(image, (str, Path)) for image in images):
        yield from map(load_frame, images, range(len(images)))
        return
    queue = TaskQueue(min(os.cpu_count() or 1, _MAX_DECODE_THREADS))
    try:
        for index, image in enumerate(images):
            queue.submit_task(_count_pixels(image), load_frame, image, index)
            while queue.is_full:
                yield queue.pop_result()
        while queue:
            yield queue.pop_result()
    finally:
        queue.shutdown(cancel=True)


def batch_frames(frames: Iterable[VideoFrame], max_pixels: int) -> Iterator[list[VideoFrame]]:
    """Group consecutive ``frames`` into batches of at most ``max_pixels``. A larger frame is a batch by itself."""
    batch: list[VideoFrame] = []
    pixel_count = 0
    for frame in frames:
        if batch and pixel_count + frame.pixel_count > max_pixels:
            yield batch
            batch, pixel_count = [], 0
        batch.append(frame)
        pixel_count += frame.pixel_count
        if pixel_count >= max_pixels:  # without waiting for the next frame, which may be huge too
            yield batch
            batch, pixel_count = [], 0
    if batch:
        yield batch


def read_video_frames(location: Path | StreamAddress) -> Iterator[VideoFrame]:
    """Yield the frames of a video file or stream. An ``InputError`` is raised after the last valid frame."""
    for index, (image, timing) in enumerate(VideoReader(str(location) if isinstance(location, Path) else location)):
        yield VideoFrame(location, index, index, image, timing)


def read_image_frames(paths: Sequence[Path], fps: Fraction) -> Iterator[VideoFrame]:
    """Yield image files as frames. ``frame_number`` is the last number in each name, if those are ascending."""
    numbers = parse_frame_numbers([path.stem for path in paths])
    numbers = numbers if numbers and numbers == sorted(numbers) else list(range(len(paths)))
    for frame, number in zip(load_frames(paths), numbers):
        yield frame._replace(frame_number=number, timing=Timing(float(frame.frame_index / fps), fps))


def prefetch_items[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yield ``items`` and raise their errors, while another thread produces a few in advance."""
    iterator, sentinel = iter(items), object()
    pool = ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, iterator, sentinel) for _ in range(_PREFETCH_COUNT))
        while (item := pending.popleft().result()) is not sentinel:
            pending.append(pool.submit(next, iterator, sentinel))
            yield item  # type: ignore[misc]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # a stalled stream must not delay saving the results


def pair_with_next[Item](items: Iterable[Item]) -> Iterator[tuple[Item, Item | None]]:
    """Yield each item with its successor. The last valid item is yielded before any ``InputError`` is raised."""
    previous: list[Item] = []
    try:
        for item in items:
            if previous:
                yield previous.pop(), item
            previous.append(item)
    except InputError:
        yield from ((item, None) for item in previous)
        raise
    yield from ((item, None) for item in previous)


def _count_pixels(image: Image) -> int:
    """Read a file's size from its header. An invalid image counts 0, and is reported when it is loaded."""
    try:
        return math.prod(read_image_size(image) if isinstance(image, (str, Path)) else getattr(image, 'shape', ())[:2])
    except InputError:
        return 0


def _read_path(path: str | Path) -> np.ndarray:
    """Reject a URL before ``read_image`` would quote it with its password."""
    if ':/' in str(path) and (address := parse_stream_address(str(path))):
        raise InputError(f'{address}: an image must be a file; pass a video URL to Detector.stream')
    return read_image(Path(path))


def _convert_array(image: object) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        raise InputError(f'image must be a path or a NumPy array, got {type(image).__name__}')
    channel_count = image.shape[2] if image.ndim == 3 else 1
    if image.dtype not in (np.uint8, np.uint16) or image.ndim not in (2, 3) or channel_count not in (1, 3, 4):
        raise InputError(
            f'image must be uint8 or uint16 of shape (H, W) or (H, W, 1|3|4), got {image.dtype} {image.shape}'
        )
    check_image_size(image.shape[1], image.shape[0], 'the array')
    return convert_to_bgr(image, has_alpha=False)  # screen capture leaves the fourth channel at 0
