"""Network streams and cameras through ``aerial detect``. All servers are on loopback, and the camera is a mock."""

import json
import threading
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from stream_servers import FRAME_COUNT, PASSWORD, av, encode_clip, packetize_rtp, serve_stream

from aerial_cli.main import main
from aerial_plugin import InputError
from aerial_plugin.fileio.video import VideoReader, parse_stream_address, stream_address

RESULTS_PATH = Path('out/detections.jsonl')


@pytest.fixture(autouse=True)
def isolate_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv('http_proxy', raising=False)


@pytest.fixture(scope='module')
def image(scene):
    return scene.image[96:224, 160:320]


def run_detect(*arguments):
    return main(['detect', '--model', 'synthetic', '--out', 'out', *arguments])


def read_records():
    return [json.loads(line) for line in RESULTS_PATH.read_text().splitlines()]


def wait_until(predicate, timeout=60):
    deadline = time.monotonic() + timeout
    while not predicate() and time.monotonic() < deadline:
        time.sleep(0.01)
    return predicate()


def assert_password_is_absent(captured):
    assert PASSWORD not in captured.out + captured.err
    for path in filter(Path.is_file, Path().rglob('*')):
        assert PASSWORD not in str(path) and PASSWORD.encode() not in path.read_bytes()


def test_detect_http_video_matches_file(detector, image, capsys):
    content, _ = encode_clip(image, 'matroska')
    Path('a.mkv').write_bytes(content)
    expected = [detections.to_dicts() for detections in detector.stream('a.mkv')]
    with serve_stream('http', content, len(content)) as url:
        assert run_detect(url, '--save', 'csv') == 0
    assert [record['detections'] for record in read_records()] == expected and any(expected)
    assert read_records()[0]['source'] == 'http://' + url.split('@')[1].split('?')[0]
    assert len(list(VideoReader('out/live.boxes.mp4'))) == FRAME_COUNT
    assert_password_is_absent(capsys.readouterr())


@pytest.mark.parametrize('scheme', ['rtsp', 'http'])
def test_detect_live_stream_writes_during_run_and_survives_disconnect(image, scheme, capsys):
    content, packets = encode_clip(image, 'mpegts')
    was_written_during_run = []

    def has_results():
        paths = RESULTS_PATH, Path('out/live.mot.txt'), Path('out/live.boxes.mp4')
        return all(map(Path.exists, paths)) and RESULTS_PATH.read_text().count('\n') >= FRAME_COUNT - 5

    def wait_for_results():
        was_written_during_run.append(wait_until(has_results) and b'moof' in Path('out/live.boxes.mp4').read_bytes())

    body = packetize_rtp(packets) if scheme == 'rtsp' else content
    with serve_stream(scheme, body, before_close=wait_for_results) as url:
        assert run_detect(url, '--line', '80', '0', '80', '128') == 1
    captured = capsys.readouterr()
    assert was_written_during_run == [True] and f'/live: connection lost after {FRAME_COUNT} frames' in captured.err
    assert [record['frame'] for record in read_records()] == list(range(FRAME_COUNT))
    assert len(list(VideoReader('out/live.boxes.mp4'))) == FRAME_COUNT
    assert len(Path('out/counts.csv').read_text().splitlines()) == 3
    assert_password_is_absent(captured)


def test_video_reader_downloads_mp4_from_server_without_range_requests():
    with av.open('a.mp4', 'w') as container:
        stream = container.add_stream('libx264', 25, {'crf': '5', 'preset': 'ultrafast'}, width=128, height=128)
        for pixels in np.random.default_rng(0).integers(0, 256, (30, 128, 128, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    content = Path('a.mp4').read_bytes()
    assert content.rindex(b'moov') > 1 << 18  # beyond FFmpeg's read buffer
    with serve_stream('http', content, len(content)) as url:
        actual = [image for image, _ in VideoReader(parse_stream_address(url))]
    np.testing.assert_array_equal(actual, [image for image, _ in VideoReader('a.mp4')])


def test_detect_stream_never_overwrites_earlier_results(image, capsys):
    content, _ = encode_clip(image[:32, :32], 'mpegts')
    RESULTS_PATH.parent.mkdir()
    RESULTS_PATH.write_text('first run')
    Path('out/previous-1').mkdir()
    with serve_stream('http', content, len(content)) as url:
        assert run_detect(url.replace('pilot', 'guest')) == 1
        captured = capsys.readouterr()
        assert 'cannot open the stream' in captured.err and '401' in captured.err
        assert RESULTS_PATH.read_text() == 'first run'
        assert run_detect(url) == 0
    assert Path('out/previous-2/detections.jsonl').read_text() == 'first run' and len(read_records()) == FRAME_COUNT
    assert_password_is_absent(captured)


@pytest.mark.parametrize('container_format', ['mpegts', 'matroska'])
def test_video_reader_reports_incomplete_download(image, container_format):
    content, _ = encode_clip(image, container_format)
    frames = []
    with (
        serve_stream('http', content[: len(content) * 3 // 4], len(content)) as url,
        pytest.raises(InputError, match='connection lost') as error,
    ):
        frames.extend(VideoReader(parse_stream_address(url)))
    assert 20 < len(frames) < FRAME_COUNT and f'after {len(frames)} frames' in str(error.value)


def test_video_reader_continues_after_corrupt_packet_of_live_stream(image):
    _, packets = encode_clip(image, 'mpegts')
    packets[45] = b'\0\0\1\x41' + b'\x01' * 40
    frames = []
    with serve_stream('rtsp', packetize_rtp(packets)) as url, pytest.raises(InputError, match='closed by the sender'):
        frames.extend(VideoReader(parse_stream_address(url)))
    assert len(frames) == FRAME_COUNT - 1


def test_stream_times_out_if_server_stalls(detector, image, monkeypatch):
    monkeypatch.setattr(stream_address, 'TIMEOUT_SECONDS', (60, 0.2))
    (_, packets), is_finished, results = encode_clip(image[:32, :32], 'mpegts'), threading.Event(), []
    with serve_stream('rtsp', packetize_rtp(packets), before_close=lambda: is_finished.wait(60)) as url:
        with pytest.raises(InputError, match=r'connection lost after \d+ frames \(timed out\)') as error:
            results.extend(detector.stream(url))
        is_finished.set()
    assert len(results) >= FRAME_COUNT - 2 and PASSWORD not in ''.join(traceback.format_exception(error.value))


def test_detect_camera_index_reads_device(detector, image, monkeypatch):
    Path('camera.mkv').write_bytes(encode_clip(image[:32, :32], 'matroska')[0])
    devices, open_file = [], av.open

    def open_mock_camera(name, format, **_):
        devices.append((name, format))
        return open_file('camera.mkv')

    monkeypatch.setattr(av, 'open', open_mock_camera)
    monkeypatch.setattr(stream_address, 'sys', SimpleNamespace(platform='linux'))
    assert run_detect('2', '--no-draw') == 0
    assert [record['source'] for record in read_records()] == ['camera 2'] * FRAME_COUNT
    assert len(list(detector.stream(0))) == FRAME_COUNT
    assert devices == [('/dev/video2', 'v4l2'), ('/dev/video0', 'v4l2')]


@pytest.mark.parametrize(
    'url, expected_name, expected_stem',
    [
        ('RTSP://pilot:a@b@127.0.0.1:554/cam/main', 'rtsp://127.0.0.1:554/cam/main', 'main'),
        ('https://127.0.0.1/flight%201.mp4?password=secret', 'https://127.0.0.1/flight%201.mp4', 'flight_201'),
        ('rtsp://127.0.0.1/user=pilot_password=secret_channel=1.sdp', 'rtsp://127.0.0.1/user', 'user'),
        ('rtsp://pilot:123/secret@127.0.0.1/live', 'rtsp://***', 'stream'),
        ('rtsp://[::1]', 'rtsp://[::1]', 'stream'),
    ],
)
def test_parse_stream_address_omits_credentials(url, expected_name, expected_stem):
    actual = parse_stream_address(url)
    assert (str(actual), actual.stem, actual.target[5:]) == (expected_name, expected_stem, url[5:])
    assert 'pilot' not in repr(actual) and 'secret' not in repr(actual)


def test_parse_stream_address_prefers_existing_path():
    Path('2024').mkdir()
    assert [parse_stream_address(text) for text in ('2024', 'C:/flight.mp4', 'missing.mp4')] == [None] * 3


@pytest.mark.parametrize(
    'old, new, arguments, message',
    [
        ('rtsp:', 'rstp:', [], "got 'rstp'"),
        ('//', '/', [], 'must be rtsp://'),
        ('@', '/x@', [], 'percent-encoded'),
        ('', '', ['a.jpg'], 'must be the only source'),
        ('', '', ['--save', 'dota'], 'not for videos or streams'),
    ],
)
def test_detect_rejects_invalid_stream_arguments(old, new, arguments, message, capsys):
    with serve_stream('rtsp', b'') as url:
        assert run_detect(url.replace(old, new), *arguments) == 2
    captured = capsys.readouterr()
    assert message in captured.err
    assert_password_is_absent(captured)


def test_detector_call_rejects_url_without_password(detector):
    with serve_stream('http', b'') as url, pytest.raises(InputError, match='Detector.stream') as error:
        detector(url)
    assert PASSWORD not in str(error.value)
