"""Sequential reading of a video file or stream, in constant memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import chain
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from ...utils.errors import InputError
from .container import convert_frame, describe_error, get_orientation, import_av, open_stream, translate_errors
from .stream_address import StreamAddress

DEFAULT_FPS = Fraction(25)
# If a stream's rate is unknown, FFmpeg guesses its clock rate, such as 90 kHz.
_MAX_FPS = 1000
# A file is truncated if its frames end this many seconds before its header's duration.
_DURATION_TOLERANCE = 0.5


class Timing(NamedTuple):
    """A frame's presentation timestamp, frame rate and pixel aspect ratio."""

    seconds: float
    fps: Fraction
    pixel_aspect: Fraction = Fraction(1)


class VideoReader:
    """Iterates once over the ``(H, W, 3)`` uint8 BGR pixels and the timing of each frame.

    Corruption or a lost connection raises ``InputError`` after the last valid frame. A live stream, which states no
    duration, continues after corrupt packets instead; unless it states its size, its end counts as a lost connection.

    Args:
        location: A file's path, or a stream's address.
    """

    def __init__(self, location: str | StreamAddress) -> None:
        self.location = location
        with translate_errors(location), ExitStack() as files:
            self._stream, self._packets = _open_packets(location, files)
            self._files = files.pop_all()
        stream = self._stream
        rates = (Fraction(rate) for rate in (stream.guessed_rate, stream.average_rate, DEFAULT_FPS) if rate)
        self.fps = next(rate for rate in rates if rate <= _MAX_FPS).limit_denominator(1001)
        self._duration = self._get_header_duration()
        self._is_live = isinstance(location, StreamAddress) and not self._duration
        # From the header, so it may be wrong, or 0.
        self.frame_count = stream.frames or round(self._duration * self.fps)

    def __iter__(self) -> Iterator[tuple[np.ndarray, Timing]]:
        av, stream = import_av(self.location), self._stream
        converter, aspect = av.video.reformatter.VideoReformatter(), stream.sample_aspect_ratio or Fraction(1)
        decoded_count, packet_count, first_timestamp, seconds, cause = 0, 0, None, 0.0, ''
        with self._files, stream.container:
            try:
                for packet in self._packets:
                    packet_count += packet.size > 0
                    cause = 'incomplete packet' if packet.is_corrupt and not self._is_live else ''
                    frames = []
                    with suppress(*[av.InvalidDataError] * self._is_live):
                        frames = stream.decode(None if cause else packet)
                    for frame in frames:
                        timestamp = decoded_count / self.fps if frame.time is None else frame.time
                        first_timestamp = timestamp if first_timestamp is None else first_timestamp
                        seconds, decoded_count = float(timestamp - first_timestamp), decoded_count + 1
                        pixel_aspect = 1 / aspect if get_orientation(frame).is_transposed else aspect
                        yield convert_frame(frame, converter), Timing(seconds, self.fps, pixel_aspect)
                    if cause:
                        break
                cause = cause or self._describe_early_end(packet_count, seconds)
            except av.FFmpegError as error:
                cause = describe_error(error)
        if cause or not decoded_count:
            summary = 'connection lost' if isinstance(self.location, StreamAddress) else 'truncated or corrupt'
            raise InputError(f'{self.location}: {summary} after {decoded_count} frames ({cause or "no valid frame"})')

    def _describe_early_end(self, packet_count: int, seconds: float) -> str:
        """Return why the end of the input, at a frame at ``seconds``, is an error; or ``''`` if it is none."""
        if self._is_live:
            return '' if (self._stream.container.size or 0) > 0 else 'closed by the sender'
        # An AVI counts the frames that it repeats, so a lower packet_count alone is no error.
        is_early = packet_count != self._stream.frames and seconds + 1 / self.fps < self._duration - _DURATION_TOLERANCE
        return f'the header states {self._duration:.1f} s' if is_early else ''

    def _get_header_duration(self) -> float:
        stream = self._stream
        if stream.frames and stream.average_rate:
            return float(stream.frames / stream.average_rate)
        # The container's duration may be that of its audio.
        is_only_stream = len(stream.container.streams) == 1
        if stream.duration or not is_only_stream or not stream.container.duration:
            return float((stream.duration or 0) * stream.time_base)
        return stream.container.duration / 1e6 - float((stream.start_time or 0) * stream.time_base)


def _open_packets(location: str | StreamAddress, files: ExitStack) -> tuple[Any, Iterator[Any]]:
    """Return the video stream at ``location`` and its packets. A temporary file, if needed, is added to ``files``."""
    av, stream = import_av(location), open_stream(location)
    container, packets = stream.container, stream.container.demux(stream)
    if not isinstance(location, StreamAddress) or 'mp4' not in container.format.name or (container.size or 0) <= 0:
        return stream, packets
    try:
        return stream, chain([next(packets)], packets)
    except av.InvalidDataError:
        container.close()
    # The index of an MP4 usually follows its frames, and a server without range requests cannot return to them.
    file = files.enter_context(TemporaryFile())  # noqa: SIM115
    location.download_file(av, file)
    file.seek(0)
    stream = av.open(file, 'r', 'mp4').streams.video[0]
    return stream, stream.container.demux(stream)
