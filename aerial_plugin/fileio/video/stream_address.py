"""The address of a network stream or a camera."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import urlsplit

from ...utils.errors import InputError

TIMEOUT_SECONDS = 15
_SCHEMES = ('rtsp', 'rtsps', 'rtmp', 'rtmps', 'http', 'https')
# Without 'file', a remote playlist cannot name a local file.
_PROTOCOLS = 'crypto,http,httpproxy,https,rtmp,rtmps,rtp,srtp,tcp,tls,udp'
# A single letter is a Windows drive.
_SCHEME_PREFIX = re.compile(r'([a-z][a-z0-9+.-]+):/', re.IGNORECASE)


@dataclass(frozen=True)
class StreamAddress:
    """A URL or a camera index. Its ``str`` and ``repr`` omit credentials.

    Attributes:
        name: For messages and result files.
        stem: For the names of output files.
        target: The complete URL, or the camera index.
    """

    name: str
    stem: str
    target: str | int = field(repr=False)

    def __str__(self) -> str:
        return self.name

    def open_container(self, av: Any) -> Any:
        """Connect with the PyAV module ``av``. Connecting and each later read time out after ``TIMEOUT_SECONDS``."""
        if isinstance(self.target, int):
            return self._open_camera(av, self.target)
        options = {'protocol_whitelist': _PROTOCOLS}
        if self.target.startswith('rtsp'):
            options['rtsp_flags'] = 'prefer_tcp'  # UDP loses packets whenever detection is slower than the stream
        return av.open(self.target, options=options, timeout=TIMEOUT_SECONDS)

    def download_file(self, av: Any, file: IO[bytes]) -> None:
        """Copy the content of the URL to ``file``, with the protocols and the timeout of :meth:`open_container`."""
        options = {'protocol_whitelist': _PROTOCOLS, 'raw_packet_size': str(1 << 16)}
        with av.open(self.target, format='data', options=options, timeout=TIMEOUT_SECONDS) as container:
            file.writelines(map(bytes, container.demux()))

    def _open_camera(self, av: Any, index: int) -> Any:
        if sys.platform == 'darwin':  # most cameras reject AVFoundation's default of 29.97 fps
            return av.open(f'{index}:none', format='avfoundation', options={'framerate': '30'})
        if sys.platform == 'win32':
            names = [device.name for device in av.enumerate_input_devices('dshow') if 'video' in device.media_types]
            if index >= len(names):
                raise InputError(f'{self}: the camera index must be less than {len(names)}')
            return av.open(f'video={names[index]}', format='dshow')
        return av.open(f'/dev/video{index}', format='v4l2')


def build_camera_address(index: int) -> StreamAddress:
    """Return the address of the camera with this 0-based ``index``."""
    return StreamAddress(f'camera {index}', f'camera{index}', index)


def parse_stream_address(text: str) -> StreamAddress | None:
    """Parse a URL or a camera index.

    Returns:
        ``None`` if ``text`` is neither, or is an existing path.

    Raises:
        InputError: If the URL is malformed or its scheme is unsupported. The message omits the URL.
    """
    if os.path.exists(text):
        return None
    if text.isdecimal():
        return build_camera_address(int(text))
    if not (match := _SCHEME_PREFIX.match(text)):
        return None
    if (scheme := match[1].lower()) not in _SCHEMES:
        raise InputError(f"a stream's URL scheme must be one of {', '.join(_SCHEMES)}, got {scheme!r}")
    try:
        parts = urlsplit(text)
        is_valid = bool(parts.hostname) and parts.port != 0
    except ValueError:  # its message may quote the password
        is_valid = False
    if not is_valid:
        raise InputError(
            f"a stream's URL must be {scheme}://[USER:PASSWORD@]HOST[:PORT]/PATH, with '/', '?', '#', '[' and ']' "
            'in PASSWORD percent-encoded'
        )
    url = scheme + text[len(scheme) :]
    if '@' in parts.path + parts.query + parts.fragment:  # any part before it may belong to a password
        return StreamAddress(f'{scheme}://***', 'stream', url)
    # Cameras also take credentials in the query, or as key=value in the path.
    host, path = parts.netloc.rpartition('@')[2], re.split('[=;&]', parts.path)[0]
    stem = re.sub(r'[^\w-]+', '_', PurePosixPath(path).stem)[:100]
    return StreamAddress(f'{scheme}://{host}{path}', stem or 'stream', url)
