"""HTTP and RTSP servers on loopback that send one H.264 clip to a client with the right password."""

import base64
import io
import re
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest

av = pytest.importorskip('av')

FPS, FRAME_COUNT = 5, 60  # longer than the 7 s that FFmpeg may probe
PASSWORD = 's3cret'
_AUTHORIZATION = b'Basic ' + base64.b64encode(f'pilot:{PASSWORD}'.encode())
_SDP = b'v=0\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n'


def encode_clip(image, container_format, **options):
    """Return the file content and the packets of a video in which ``image`` moves right by a pixel per frame."""
    content, packets = io.BytesIO(), []
    with av.open(content, 'w', container_format, options=options) as container:
        encoder_options = dict(crf='18', preset='veryfast', tune='zerolatency', g='20')
        stream = container.add_stream('libx264', FPS, encoder_options, width=image.shape[1], height=image.shape[0])
        for index in range(FRAME_COUNT):
            (packet,) = stream.encode(av.VideoFrame.from_ndarray(np.roll(image, index, 1), 'bgr24'))
            packets.append(bytes(packet))
            container.mux(packet)
    return content.getvalue(), packets


def packetize_rtp(packets):
    """Return RTP over TCP, with one NAL unit in each RTP packet (RFC 6184, RFC 2326 section 10.12)."""
    chunks = []
    for frame_index, packet in enumerate(packets):
        units = re.split(b'\0?\0\0\1', packet)[1:]
        for unit_index, unit in enumerate(units, 1):
            marker = 0x80 * (unit_index == len(units))
            header = struct.pack('>BBHII', 0x80, marker | 96, len(chunks), frame_index * 90_000 // FPS, 1)
            chunks.append(struct.pack('>cBH', b'$', 0, len(header + unit)) + header + unit)
    return b''.join(chunks)


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            while request := b''.join(iter(self._read_header_line, b'')):
                if self._answer_request(request):
                    self.wfile.write(self.server.body)
                    self.server.before_close()
                    return

    def _read_header_line(self):
        return self.rfile.readline().removeprefix(b'\r\n')

    def _answer_request(self, request):
        """Send the response header, and return whether the video follows."""
        method, _, protocol = request.split()[:3]
        status, headers, content = b'200 OK', re.findall(rb'CSeq: \d+', request), b''
        is_authorized = _AUTHORIZATION in request
        if not is_authorized:
            status = b'401 Unauthorized'
            headers += [b'WWW-Authenticate: Basic realm="test"', b'Content-Length: 0']
        elif method == b'DESCRIBE':
            content = _SDP
            headers += [b'Content-Type: application/sdp', b'Content-Length: %d' % len(content)]
        elif method == b'SETUP':
            headers += [b'Transport: RTP/AVP/TCP;unicast;interleaved=0-1', b'Session: 1']
        elif method == b'GET' and self.server.content_length:
            headers += [b'Content-Length: %d' % self.server.content_length]
        self.wfile.write(b'\r\n'.join([protocol + b' ' + status, *headers, b'', content]))
        return is_authorized and method in (b'GET', b'PLAY')


@contextmanager
def serve_stream(scheme, body, content_length=None, before_close=lambda: None):
    """Yield the URL, with credentials, of a server that sends ``body``, calls ``before_close`` and disconnects."""
    with socketserver.ThreadingTCPServer(('127.0.0.1', 0), _Handler) as server:
        server.body, server.content_length, server.before_close = body, content_length, before_close
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f'{scheme}://pilot:{PASSWORD}@127.0.0.1:{server.server_address[1]}/live?token={PASSWORD}'
        finally:
            server.shutdown()
