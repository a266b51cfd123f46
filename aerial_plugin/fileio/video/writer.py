"""Writing of videos that browsers can play."""

from __future__ import annotations

from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...utils.paths import write_atomically
from .container import import_av
from .sequential_reader import Timing

# A time base finer than the frame rate preserves the timestamps of a variable-rate video.
_TICKS_PER_FRAME = 16
_BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M, which OpenCV converts to
# One fragment per second, flushed at once.
_FRAGMENTED_OPTIONS = {'movflags': 'empty_moov+default_base_moof', 'frag_duration': '1000000', 'flush_packets': '1'}


class VideoWriter(AbstractContextManager):
    """Writes H.264 in MP4, at the first frame's size. Exiting the context creates the file, if a frame was written.

    Args:
        path: The output file.
        is_live: Write a fragmented MP4 directly to ``path`` instead, so that it is playable while it grows.
    """

    def __init__(self, path: Path, is_live: bool = False) -> None:
        self.path, self._is_live = path, is_live
        self._av = import_av(path)
        self._exit_stack = ExitStack()
        self._stream: Any = None
        self._last_pts = -1

    def write(self, image: np.ndarray, timing: Timing) -> None:
        """Encode an ``(H, W, 3)`` uint8 BGR frame."""
        # Browsers play only 4:2:0, which needs even dimensions.
        image = cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)
        stream = self._stream or self._open_stream(image, timing)
        if image.shape[:2] != (stream.codec_context.height, stream.codec_context.width):
            image = cv2.resize(
                image, (stream.codec_context.width, stream.codec_context.height), interpolation=cv2.INTER_AREA
            )
        frame = self._av.VideoFrame.from_ndarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), 'yuv420p')
        frame.time_base = stream.codec_context.time_base
        frame.pts = self._last_pts = max(round(timing.seconds / frame.time_base), self._last_pts + 1)
        self._encode_frame(frame)

    def __exit__(self, *exc_info: object) -> None:
        """Flush the encoder and finalize the file."""
        with self._exit_stack:
            if self._stream is not None:
                self._encode_frame(None)

    def _encode_frame(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = _TICKS_PER_FRAME
            self._stream.container.mux(packet)

    def _open_stream(self, image: np.ndarray, timing: Timing) -> Any:
        path = self.path if self._is_live else self._exit_stack.enter_context(write_atomically(self.path))
        muxer_options = _FRAGMENTED_OPTIONS if self._is_live else {'movflags': 'faststart'}
        container = self._av.open(str(path.absolute()), 'w', 'mp4', options=muxer_options)
        self._exit_stack.enter_context(container)
        options = dict(preset='superfast', crf='23', bf='0')
        self._stream = stream = container.add_stream('libx264', timing.fps, options=options)
        stream.codec_context.height, stream.codec_context.width = image.shape[:2]
        context = stream.codec_context
        context.time_base, context.sample_aspect_ratio = 1 / (timing.fps * _TICKS_PER_FRAME), timing.pixel_aspect
        context.colorspace, context.thread_type = _BT601, 'FRAME'
        return stream
