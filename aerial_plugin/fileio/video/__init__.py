"""Reading of video files and streams, and writing of videos. PyAV is an optional dependency."""

from .container import is_video
from .random_access_reader import RandomAccessReader, open_video, read_image_or_frame
from .sequential_reader import Timing, VideoReader
from .stream_address import StreamAddress, parse_stream_address
from .writer import VideoWriter

__all__ = [
    'VideoReader',
    'Timing',
    'RandomAccessReader',
    'StreamAddress',
    'VideoWriter',
    'is_video',
    'open_video',
    'parse_stream_address',
    'read_image_or_frame',
]
