from fractions import Fraction

import numpy as np
import pytest
from layouts import write_video

from aerial_plugin import InputError
from aerial_plugin.fileio.images import read_image, write_image
from aerial_plugin.fileio.video import RandomAccessReader, VideoReader
from aerial_plugin.inference.sources import find_media

av = pytest.importorskip('av')


def read_first_frames(path):
    """Return frame 0 from each of the two readers."""
    return next(iter(VideoReader(str(path))))[0], RandomAccessReader(str(path)).frame(0)


@pytest.mark.parametrize('suffix', ['mp4', 'mkv', 'avi', 'ts'])
def test_random_access_reader_is_independent_of_read_order(tmp_path, suffix):
    write_video(tmp_path / f'é a.{suffix}', 23, (64, 48), bf='2', sc_threshold='0')
    reader = RandomAccessReader(str(tmp_path / f'é a.{suffix}'))
    assert (len(reader), reader.size) == (23, (64, 48))
    for index in [*range(23), 22, *np.random.randint(23, size=40)]:
        assert reader.frame(index).mean() == pytest.approx(10 * index, abs=4.9)
    with pytest.raises(InputError, match='frame 23 is missing'):
        reader.frame(23)


def test_random_access_reader_rejects_invalid_file(tmp_path):
    (tmp_path / 'a.mp4').write_text('junk')
    with pytest.raises(InputError, match='a.mp4: not a video'):
        RandomAccessReader(str(tmp_path / 'a.mp4'))


@pytest.mark.parametrize('suffix', ['MTS', 'm2ts', 'flv', 'h264'])
def test_find_media_includes_camcorder_and_recorder_formats(tmp_path, suffix):
    write_video(tmp_path / f'00001.{suffix}', 6, (64, 48))
    (path,) = find_media([str(tmp_path)])
    actual = [image.mean() for image, _ in VideoReader(str(path))]
    assert actual == pytest.approx([0, 10, 20, 30, 40, 50], abs=4.9)


@pytest.mark.parametrize('degrees', [0, 90, 180, -90])
@pytest.mark.parametrize('hflip, vflip', [(False, False), (True, False), (False, True)])
def test_readers_apply_display_matrix(tmp_path, degrees, hflip, vflip):
    stored = np.random.randint(256, size=(16, 32, 3), dtype=np.uint8)
    with av.open(tmp_path / 'a.mp4', 'w') as container:
        stream = container.add_stream('libx264rgb', 25, options=dict(qp='0'), width=32, height=16, pix_fmt='bgr24')
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(degrees, hflip=hflip, vflip=vflip)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(stored, 'bgr24')) + stream.encode())
    expected = np.flip(np.rot90(stored, degrees // 90), [1] * hflip + [0] * vflip)
    for actual in read_first_frames(tmp_path / 'a.mp4'):
        np.testing.assert_array_equal(actual, expected)
    ((_, timing),) = VideoReader(str(tmp_path / 'a.mp4'))
    assert timing.pixel_aspect == (0.5 if degrees % 180 else 2)


@pytest.mark.parametrize('pixel_format, offset', [('gray16le', 29_000), ('gray14le', 7000), ('gbrp16le', 300)])
def test_readers_scale_raw_values_like_tiff(tmp_path, detector, scene, pixel_format, offset):
    is_gray = pixel_format.startswith('gray')
    raw = (scene.image[..., 1] if is_gray else scene.image).astype(np.uint16) * 3 + offset
    write_image(tmp_path / 'a.tif', raw)
    with av.open(tmp_path / 'a.mkv', 'w') as container:
        stream = container.add_stream('ffv1', 25, width=raw.shape[1], height=raw.shape[0], pix_fmt=pixel_format)
        frame = av.VideoFrame.from_ndarray(raw, pixel_format if is_gray else 'bgr48le')
        container.mux(stream.encode(frame) + stream.encode())
    for actual in read_first_frames(tmp_path / 'a.mkv'):
        np.testing.assert_array_equal(actual, read_image(tmp_path / 'a.tif'))
    (detections,) = detector.stream(tmp_path / 'a.mkv')
    assert len(detections) > 5 and detections.to_dicts() == detector(tmp_path / 'a.tif').to_dicts()


def test_readers_scale_raw_values_in_16_bit_luma(tmp_path):
    expected = np.tile(np.arange(256, dtype=np.uint16), (16, 1))
    planes = np.stack([7400 + 4 * expected, *np.full((2, 16, 256), 32768, np.uint16)])
    with av.open(tmp_path / 'a.mkv', 'w') as container:
        stream = container.add_stream('ffv1', 25, width=256, height=16, pix_fmt='yuv444p16le')
        frame = av.VideoFrame(256, 16, 'yuv444p16le')
        for plane, values in zip(frame.planes, planes):
            plane.update(values)
        container.mux(stream.encode(frame) + stream.encode())
    for actual in read_first_frames(tmp_path / 'a.mkv'):
        np.testing.assert_allclose(actual, np.dstack([expected] * 3), atol=2)
