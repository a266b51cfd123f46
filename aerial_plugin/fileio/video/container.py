"""Opening of video containers, and conversion of frames to arrays."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...utils.dependencies import import_extra
from ...utils.errors import InputError
from ...utils.paths import VIDEO_SUFFIXES
from ..images import check_image_size, convert_to_bgr
from .stream_address import StreamAddress

# These may hold raw sensor values in a small part of their range, so they are scaled like a still image.
_DEEP_GRAY = re.compile(r'gray(9|1\d|f32)[bl]e')
_DEEP_COLOR = re.compile(r'(rgb48|bgr48|gbrp16|yuv4\d\dp16)[bl]e')


class Orientation(NamedTuple):
    """The transform that a player applies to a frame, in this order."""

    is_transposed: bool
    flips_x: bool
    flips_y: bool


def is_video(path: str | os.PathLike) -> bool:
    """Return whether ``path`` has a video suffix."""
    return os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES


def import_av(path: object) -> Any:
    """Import PyAV, or raise an ``InputError`` that names ``path``."""
    return import_extra('av', 'av', path)


@contextmanager
def translate_errors(location: str | StreamAddress) -> Iterator[None]:
    """Convert FFmpeg's errors in the block to an ``InputError`` that names ``location``."""
    av = import_av(location)
    try:
        yield
    except av.FFmpegError as error:
        summary = 'cannot open the stream' if isinstance(location, StreamAddress) else 'not a video, or corrupt'
        raise InputError(f'{location}: {summary} ({describe_error(error)})') from None


def describe_error(error: Any) -> str:
    """Return the cause of an ``FFmpegError``. Unlike ``str(error)``, it omits the URL, which may hold a password."""
    return 'timed out' if isinstance(error, TimeoutError) else error.strerror


def open_stream(location: str | StreamAddress) -> Any:
    """Open the first video stream of a file, URL or camera. The caller must close its ``container``."""
    av = import_av(location)
    if isinstance(location, StreamAddress):
        container = location.open_container(av)
    else:  # a playlist with a video suffix must not make FFmpeg open a connection
        container = av.open(os.path.abspath(location), options={'protocol_whitelist': 'file'})
    if not container.streams.video:
        raise InputError(f'{location}: it has no video stream')
    stream = container.streams.video[0]
    # A stream's size is 0 until its first keyframe.
    check_image_size(stream.codec_context.width or 1, stream.codec_context.height or 1, location)
    return stream


def get_orientation(frame: Any) -> Orientation:
    """Return the nearest of the eight orientations to the display matrix of ``frame``."""
    matrix = frame.side_data.get('DISPLAYMATRIX')
    # FFmpeg displays the pixel (x, y) at (a x + c y, b x + d y).
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5].tolist()
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)


def convert_frame(frame: Any, converter: Any) -> np.ndarray:
    """Return ``(H, W, 3)`` uint8 BGR in display orientation. ``converter`` is a ``VideoReformatter``."""
    is_transposed, flips_x, flips_y = get_orientation(frame)
    is_deep_gray, is_deep_color = (pattern.fullmatch(frame.format.name) for pattern in (_DEEP_GRAY, _DEEP_COLOR))
    pixel_format = frame.format.name if is_deep_gray else 'bgr48le' if is_deep_color else 'bgr24'
    image = converter.reformat(frame, format=pixel_format).to_ndarray()
    image = image.swapaxes(0, 1) if is_transposed else image
    return convert_to_bgr(np.ascontiguousarray(image[:: -1 if flips_y else 1, :: -1 if flips_x else 1]))
