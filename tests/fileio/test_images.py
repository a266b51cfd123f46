"""Image files as cameras and editors write them, compared with Pillow's rendering or with the 8-bit original."""

import struct
import zlib

import cv2
import numpy as np
import pytest
import rasterio
import tifffile
from helpers import format_dota_row, write_split
from PIL import Image, ImageOps

from aerial_plugin import InputError
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.fileio.images import read_image, read_image_size

pytestmark = pytest.mark.filterwarnings('ignore::rasterio.errors.NotGeoreferencedWarning')
# Invertible maps from 8-bit values to each sample type.
ENCODERS = {
    'uint8': lambda values: values,
    'int8': lambda values: values - 128,
    'uint16': lambda values: values * 257,
    'int16': lambda values: values * 20 - 3000,
    'uint32': lambda values: values + 4_000_000_000,
    'int32': lambda values: values * 1000 - 5,
    'float16': lambda values: values / 4 - 10,
    'float32': lambda values: values / 255,
    'float64': lambda values: values / 1000 + 1e6,
}


@pytest.fixture
def rgb():
    coarse = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    return cv2.resize(coarse, (64, 48))


@pytest.fixture
def full_range_rgb(rgb):
    """Has a black and a white row, so that stretching reproduces it."""
    rgb[0], rgb[1] = 0, 255
    return rgb


def encode_samples(values, dtype):
    return ENCODERS[dtype](values.astype(np.int64)).astype(dtype)


def build_nodata_tag(value):
    return [('GDAL_NODATA', 's', 0, str(value), True)]


@pytest.mark.parametrize('suffix', ['.jpg', '.png', '.webp', '.tif'])
@pytest.mark.parametrize('orientation', range(1, 9))
def test_read_image_applies_orientation(tmp_path, rgb, suffix, orientation):
    path, image = tmp_path / f'é 1{suffix}', Image.fromarray(rgb)
    image.getexif()[0x0112] = orientation
    image.save(path, exif=image.getexif(), lossless=True, **dict(quality=100) if suffix == '.jpg' else {})
    expected = np.array(ImageOps.exif_transpose(image))[..., ::-1]
    assert read_image_size(path) == expected.shape[1::-1]
    assert np.abs(read_image(path) - expected.astype(int)).mean() < 4


@pytest.mark.parametrize('mode, suffix', [('L', '.jpg'), ('L', '.png'), ('P', '.png'), ('CMYK', '.jpg'), ('1', '.tif')])
def test_read_image_converts_color_modes_to_bgr(tmp_path, rgb, mode, suffix):
    image = Image.fromarray(rgb).convert(mode)
    image.save(tmp_path / f'a{suffix}', **dict(quality=100) if suffix == '.jpg' else {})
    expected = np.array(image.convert('RGB'))[..., ::-1]
    assert np.abs(read_image(tmp_path / f'a{suffix}') - expected.astype(int)).mean() < 2


@pytest.mark.parametrize(
    'mode, compression',
    [('RGB', 'tiff_lzw'), ('RGB', 'jpeg'), ('YCbCr', 'jpeg'), ('L', 'packbits'), ('P', 'raw'), ('CMYK', 'raw')],
)
def test_read_image_matches_opencv_on_8_bit_tiffs(tmp_path, rgb, mode, compression):
    Image.fromarray(rgb).convert(mode).save(tmp_path / 'a.tif', compression=compression)
    assert np.array_equal(read_image(tmp_path / 'a.tif'), cv2.imread(str(tmp_path / 'a.tif')))


@pytest.mark.parametrize('image_format, suffix', [('TIFF', '.png'), ('PNG', '.tif')])
def test_read_image_ignores_a_wrong_suffix(tmp_path, rgb, image_format, suffix):
    Image.fromarray(rgb).save(tmp_path / f'a{suffix}', image_format)
    assert np.array_equal(read_image(tmp_path / f'a{suffix}'), rgb[..., ::-1])


@pytest.mark.parametrize('mode', ['RGBA', 'LA'])
@pytest.mark.parametrize('suffix', ['.png', '.webp'])
def test_read_image_composites_alpha_on_gray(tmp_path, rgb, mode, suffix):
    alpha = np.tile(np.repeat(np.uint8([0, 102, 255]), [20, 10, 34]), (48, 1))
    image = Image.fromarray(np.dstack([rgb, alpha])).convert(mode)
    image.save(tmp_path / f'a{suffix}', lossless=True, exact=True)
    opacity = alpha[..., None] / 255
    expected = np.rint(np.array(image.convert('RGB'))[..., ::-1] * opacity + 128 * (1 - opacity))
    assert np.array_equal(read_image(tmp_path / f'a{suffix}'), expected)


@pytest.mark.parametrize('dtype, opaque', [('uint8', 255), ('uint16', 65535), ('uint16', 255), ('float32', 255)])
def test_read_image_finds_alpha_after_a_fourth_band(tmp_path, full_range_rgb, dtype, opaque):
    alpha = np.tile(np.repeat([0, opaque], 32), (48, 1)).astype(dtype)
    samples = np.dstack([encode_samples(full_range_rgb, dtype), alpha[:, ::-1], alpha])
    tifffile.imwrite(tmp_path / 'a.tif', samples, photometric='rgb', extrasamples=['unspecified', 'unassalpha'])
    expected = np.where(alpha[..., None], full_range_rgb[..., ::-1], 128)
    assert np.array_equal(read_image(tmp_path / 'a.tif'), expected)


@pytest.mark.parametrize('mode', ['RGBA', 'LA'])
def test_read_image_uses_tiff_alpha_only_as_a_mask(tmp_path, rgb, mode):
    infrared = np.tile(np.arange(64, dtype=np.uint8), (48, 1))
    image = Image.fromarray(np.dstack([rgb, infrared])).convert(mode)
    image.save(tmp_path / 'a.tif')
    expected = np.where(infrared[..., None], np.array(image.convert('RGB'))[..., ::-1], 128)
    assert np.array_equal(read_image(tmp_path / 'a.tif'), expected)


def test_read_image_rejects_a_tiff_that_starts_with_a_thumbnail(tmp_path, rgb):
    with tifffile.TiffWriter(tmp_path / 'a.tif') as writer:
        writer.write(rgb[::8, ::8], subfiletype=1)
        writer.write(rgb)
    with pytest.raises(InputError, match='a.tif: the first image in the TIFF is a thumbnail'):
        read_image(tmp_path / 'a.tif')


def test_read_image_logs_nothing_for_the_lowest_float_as_nodata(tmp_path, caplog):
    tifffile.imwrite(tmp_path / 'a.tif', np.ones((8, 8), np.float32), extratags=build_nodata_tag('-3.40282e+38'))
    with caplog.at_level('WARNING'):
        read_image(tmp_path / 'a.tif')
    assert not caplog.records


def test_read_image_drops_a_fourth_band_that_is_not_alpha(tmp_path, rgb):
    tifffile.imwrite(tmp_path / 'a.tif', np.dstack([rgb, rgb[..., 0] // 9]), photometric='rgb', extrasamples=[0])
    assert np.array_equal(read_image(tmp_path / 'a.tif'), rgb[..., ::-1])


@pytest.mark.parametrize('dtype', ENCODERS)
@pytest.mark.parametrize('num_bands', [1, 2, 3, 5])
@pytest.mark.parametrize('interleave', ['pixel', 'band'])
def test_read_image_decodes_every_tiff_sample_layout(tmp_path, full_range_rgb, dtype, num_bands, interleave):
    bands = encode_samples(np.dstack([full_range_rgb, ~full_range_rgb])[..., :num_bands], dtype).transpose(2, 0, 1)
    options = dict(interleave=interleave, compress='lzw', predictor=3 if dtype == 'float32' else 2)
    with rasterio.open(tmp_path / 'a.tif', 'w', 'GTiff', 64, 48, num_bands, dtype=dtype, **options) as file:
        file.write(bands)
    expected = full_range_rgb[..., [2, 1, 0] if num_bands >= 3 else [0, 0, 0]]
    assert np.array_equal(read_image(tmp_path / 'a.tif'), expected)


def test_read_image_decodes_a_planar_big_endian_bigtiff(tmp_path, rgb):
    planes = encode_samples(rgb, 'uint16').transpose(2, 0, 1)
    options = dict(photometric='rgb', planarconfig='separate', byteorder='>', bigtiff=True, tile=(32, 32))
    tifffile.imwrite(tmp_path / 'a.tif', planes, **options)
    assert np.array_equal(read_image(tmp_path / 'a.tif'), rgb[..., ::-1])


@pytest.mark.parametrize('dtype', ['uint8', 'uint16', 'float32'])
def test_read_image_inverts_min_is_white_samples(tmp_path, full_range_rgb, dtype):
    gray = full_range_rgb[..., 0]
    tifffile.imwrite(tmp_path / 'a.tif', gray.astype(dtype), photometric='miniswhite')
    assert np.array_equal(read_image(tmp_path / 'a.tif')[..., 0], 255 - gray)


@pytest.mark.parametrize('num_bits, gain', [(1, 255), (4, 17), (8, 1)])
@pytest.mark.parametrize('photometric', ['minisblack', 'miniswhite'])
def test_read_image_scales_samples_of_up_to_8_bits(tmp_path, rgb, num_bits, gain, photometric):
    samples, options = rgb[..., 0] >> (8 - num_bits), dict(nbits=num_bits, photometric=photometric)
    with rasterio.open(tmp_path / 'a.tif', 'w', 'GTiff', 64, 48, 1, dtype='uint8', **options) as file:
        file.write(samples, 1)
    expected = samples * gain if photometric == 'minisblack' else 255 - samples * gain
    assert np.array_equal(read_image(tmp_path / 'a.tif')[..., 0], expected)


@pytest.mark.parametrize(
    'dtype, nodata, is_declared',
    [('float32', -9999, True), ('float32', -3.4028235e38, True), ('int16', 7, True), ('float32', np.nan, False)],
)
def test_read_image_fills_nodata_with_gray(tmp_path, full_range_rgb, dtype, nodata, is_declared):
    expected = full_range_rgb[..., 0]
    samples = encode_samples(expected, dtype)
    samples[:, 20:], expected[:, 20:] = nodata, 128
    tifffile.imwrite(tmp_path / 'a.tif', samples, extratags=build_nodata_tag(nodata) if is_declared else None)
    assert np.array_equal(read_image(tmp_path / 'a.tif')[..., 0], expected)


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
def test_read_image_keeps_the_tones_of_a_16_bit_photo(tmp_path, rgb, suffix):
    expected = rgb // 2 + 20
    cv2.imwrite(str(tmp_path / f'a{suffix}'), encode_samples(expected, 'uint16'))
    assert np.array_equal(read_image(tmp_path / f'a{suffix}'), expected)


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
@pytest.mark.parametrize('num_dead_columns', [0, 2])
def test_read_image_stretches_radiometric_data(tmp_path, full_range_rgb, suffix, num_dead_columns):
    expected = full_range_rgb[..., 0]
    samples = 29_000 + expected.astype(np.uint16) * 3
    samples[:, :num_dead_columns] = expected[:, :num_dead_columns] = 0
    cv2.imwrite(str(tmp_path / f'a{suffix}'), samples)
    assert np.array_equal(read_image(tmp_path / f'a{suffix}'), np.dstack([expected] * 3))


def test_dataset_decodes_as_read_image_does(tmp_path, rgb):
    write_split(tmp_path, {'a.png': format_dota_row('car')})
    cv2.imwrite(str(tmp_path / 'images/a.png'), rgb.astype(np.uint16) * 4)
    actual = AerialDataset(tmp_path, pipeline=[dict(type='LoadImageFromFile')])[0]['img']
    assert actual.max() == 255 and np.array_equal(actual, read_image(tmp_path / 'images/a.png'))


@pytest.mark.parametrize('num_bytes, message', [(6, 'not an image'), (5000, 'the image is damaged or truncated')])
def test_read_image_rejects_a_truncated_tiff(tmp_path, rgb, num_bytes, message):
    tifffile.imwrite(path := tmp_path / 'a.tif', rgb)
    path.write_bytes(path.read_bytes()[:num_bytes])
    with pytest.raises(InputError, match=f'a.tif: {message}'):
        read_image(path)


def test_read_image_rejects_complex_samples(tmp_path):
    tifffile.imwrite(tmp_path / 'a.tif', np.ones((8, 8), np.complex64))
    with pytest.raises(InputError, match='a.tif: samples must be real.*complex64'):
        read_image(tmp_path / 'a.tif')


@pytest.mark.parametrize('size_wh', [(13_000, 13_000), (60_000, 60_000), (10_000_000, 1)])
def test_read_image_rejects_an_oversized_header(tmp_path, size_wh):
    def build_chunk(body):
        return struct.pack('>I', len(body) - 4) + body + struct.pack('>I', zlib.crc32(body))

    header = build_chunk(b'IHDR' + struct.pack('>IIBBBBB', *size_wh, 8, 2, 0, 0, 0))
    (tmp_path / 'a.png').write_bytes(b'\x89PNG\r\n\x1a\n' + header + build_chunk(b'IDAT'))
    with pytest.raises(InputError, match='a.png: .*160,000,000'):
        read_image(tmp_path / 'a.png')


def test_read_image_rejects_a_tiff_stack_and_accepts_overviews(tmp_path):
    pixels = np.random.randint(0, 256, (5, 32, 48), np.uint8)
    tifffile.imwrite(tmp_path / 'stack.tif', pixels)
    with pytest.raises(InputError, match='stack.tif: the TIFF has several pages'):
        read_image(tmp_path / 'stack.tif')
    with tifffile.TiffWriter(tmp_path / 'pyramid.tif') as writer:
        writer.write(pixels[0])
        writer.write(pixels[0, ::2, ::2], subfiletype=1)
        writer.write(np.ones((32, 48), bool), subfiletype=4, photometric='mask')
    np.testing.assert_array_equal(read_image(tmp_path / 'pyramid.tif')[..., 0], pixels[0])
