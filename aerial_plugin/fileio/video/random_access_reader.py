"""Random access to the frames of a video file."""

from __future__ import annotations

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...utils.errors import InputError
from ..images import read_image
from .container import convert_frame, import_av, is_video, open_stream, translate_errors


class RandomAccessReader:
    """Reads frames by index, from 0 in presentation order, and in display orientation.

    Sequential access decodes each frame once. A seek decodes from the keyframe before its target.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._av = import_av(path)
        self._container: Any = None
        with translate_errors(self.path):
            self._reopen_container()
            packets = [(packet.pts, packet.is_keyframe) for packet in self._iter_packets() if not packet.is_discard]
        self._frame_count = len(packets)
        # Some containers store no timestamps. Their frames can only be counted from the start.
        has_timestamps = all(pts is not None for pts, _ in packets)
        self._timestamps = sorted(pts for pts, _ in packets) if has_timestamps else []
        self._keyframe_indices = sorted(
            bisect_left(self._timestamps, pts) for pts, is_keyframe in packets if is_keyframe and has_timestamps
        )
        self._next_index, self._cached_frame = self._frame_count, (-1, np.zeros(0))
        height, width = self.frame(0).shape[:2]
        self.size = width, height

    def __len__(self) -> int:
        return self._frame_count

    def frame(self, index: int) -> np.ndarray:
        """Return frame ``index`` as ``(H, W, 3)`` uint8 BGR, or raise ``InputError`` if it is missing or corrupt."""
        if index == self._cached_frame[0]:  # a look-ahead requests each frame twice
            return self._cached_frame[1].copy()
        if 0 <= index < self._frame_count:
            with translate_errors(self.path):
                self._seek_to_frame(index)
                for frame in self._frames:
                    decoded_index = bisect_left(self._timestamps, frame.pts) if self._has_seeked else self._next_index
                    self._next_index = decoded_index + 1
                    if decoded_index == index:
                        self._cached_frame = index, self._convert_to_array(frame)
                        return self._cached_frame[1].copy()
                    if decoded_index > index:
                        break
        raise InputError(f'{self.path}: frame {index} is missing or corrupt')

    def _convert_to_array(self, frame: Any) -> np.ndarray:
        # PyAV's shared converter keeps threads, which a forked loader process would wait on forever.
        return convert_frame(frame, self._av.video.reformatter.VideoReformatter())

    def _seek_to_frame(self, index: int) -> None:
        """Position the decoder at or before frame ``index``."""
        position = bisect_right(self._keyframe_indices, index)
        keyframe_index = self._keyframe_indices[position - 1] if position else 0
        if keyframe_index <= self._next_index <= index:
            return
        # Only these containers index their keyframes by presentation timestamp.
        if keyframe_index and self._container.format.name.startswith(('mov', 'matroska')):
            self._container.seek(self._timestamps[keyframe_index], stream=self._stream)
            self._frames, self._has_seeked = self._container.decode(self._stream), True
        elif self._next_index > index:
            self._reopen_container()

    def _reopen_container(self) -> None:
        if self._container is not None:
            self._container.close()
        self._stream = open_stream(self.path)
        self._container = self._stream.container
        # Decoding threads would not survive the fork that starts a loader process.
        self._stream.codec_context.thread_count = 1
        self._frames, self._next_index, self._has_seeked = self._container.decode(self._stream), 0, False

    def _iter_packets(self) -> Iterator[Any]:
        return (packet for packet in self._container.demux(self._stream) if packet.size)


def read_image_or_frame(path: str, frame: int) -> np.ndarray:
    """Return ``(H, W, 3)`` uint8 BGR of an image file, or of frame index ``frame`` of a video file."""
    return open_video(path).frame(frame) if is_video(path) else read_image(Path(path))


def open_video(path: str) -> RandomAccessReader:
    """Return the reader of ``path``, which is cached for later calls."""
    # A forked loader process must not share its parent's position in the file.
    return _open_cached_reader(path, os.getpid(), os.stat(path).st_mtime_ns)


@lru_cache(maxsize=16)
def _open_cached_reader(path: str, *cache_key: int) -> RandomAccessReader:
    return RandomAccessReader(path)
