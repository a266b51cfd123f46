"""GeoTIFFs of a synthetic scene with known vehicles."""

import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
import tifffile
from helpers import FIXED_MODEL
from rasterio import Affine
from rasterio.enums import ColorInterp

from aerial_cli.main import main
from aerial_plugin import Detector, InputError
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.fileio.images import is_geotiff, read_image
from aerial_plugin.fileio.raster import open_orthophoto
from aerial_plugin.inference import raster
from aerial_plugin.ops import rotated_iou
from aerial_plugin.structures.predictions import concat_predictions

PIXEL_METERS = 0.125
# On the zone's central meridian, 15° east, where the scale factor is 0.9996.
UTM = dict(crs='EPSG:32633', transform=Affine(PIXEL_METERS * 0.9996, 0, 500_000, 0, -PIXEL_METERS * 0.9996, 0))


@pytest.fixture(scope='module')
def town():
    """A scene whose ground truth holds only the vehicles that a whole-image pass detects."""
    scene = make_scene(11, (900, 700), 1 / PIXEL_METERS)
    predicted_rboxes = Detector(FIXED_MODEL, mode='whole', score_thr=0.5)(scene.image).rboxes
    return scene._replace(rboxes=scene.rboxes[compute_ious(scene.rboxes, predicted_rboxes).max(1) > 0.6])


@pytest.fixture(scope='module')
def vehicle_detector():
    return Detector(FIXED_MODEL, mode='whole')


@pytest.fixture(autouse=True)
def use_small_windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(raster, '_WINDOW_SIZE', 384)
    monkeypatch.setattr(raster, '_OVERLAP_FRACTION', 0.3)


def write_geotiff(bands, path='map.tif', **profile):
    """Write a BGR image, or a list of bands."""
    bands = np.array(bands) if isinstance(bands, list) else bands.transpose(2, 0, 1)[::-1]
    shape = dict(zip(('count', 'height', 'width'), bands.shape))
    with rasterio.open(path, 'w', 'GTiff', dtype=bands.dtype, **shape, **{**UTM, **profile}) as file:
        file.write(bands)
    return Path(path)


def compute_meters_per_degree(latitude):
    """Return the east and north values on the WGS 84 ellipsoid."""
    divisor = 1 - 0.00669438 * np.sin(np.radians(latitude)) ** 2
    east, north = np.cos(np.radians(latitude)) / divisor**0.5, (1 - 0.00669438) / divisor**1.5
    return np.radians(6378137) * np.array([east, north])


def compute_ious(gt_rboxes, predicted_rboxes):
    return rotated_iou(gt_rboxes.astype(np.float32), predicted_rboxes.astype(np.float32))


def assert_detected_once(predicted_rboxes, gt_rboxes):
    ious = compute_ious(gt_rboxes, predicted_rboxes)
    assert len(gt_rboxes) > 10 and (ious.max(1) > 0.5).all()
    assert (ious > 0.2).sum(1).max() == 1


def test_survey_reports_vehicles_on_window_borders_once(town, vehicle_detector):
    actual = vehicle_detector.survey(write_geotiff(town.image, tiled=True, compress='deflate'))
    assert_detected_once(actual.rboxes, town.rboxes)
    assert np.array_equal(actual.survey.overview, town.image)


def test_detect_raster_reports_progress_for_skipped_windows_too():
    band = np.zeros((100, 900), np.uint8)
    band[:, :100] = 9
    events = []

    def detect_window(image):
        events.append('detect')
        return concat_predictions([])

    with open_orthophoto(write_geotiff([band], nodata=0)) as orthophoto:
        raster.detect_raster(orthophoto, np.ones(2), detect_window, 0.4, lambda *counts: events.append(counts))
    assert events == ['detect', (1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize('latitude, stretch', [(0, None), (60, 1), (60, 2), (-35, 1.22)])
def test_detect_writes_true_positions_and_sizes(town, latitude, stretch):
    """With a ``stretch``, the source is geographic, and that is the height of a pixel on the ground over its width."""
    pixel_degrees = PIXEL_METERS / compute_meters_per_degree(latitude)
    if stretch:
        transform = Affine(pixel_degrees[0] / stretch, 0, 15, 0, -pixel_degrees[1], latitude)
        stretched = cv2.resize(town.image, None, fx=stretch, fy=1, interpolation=cv2.INTER_CUBIC)
        write_geotiff(stretched, 'é 1.TIF', crs='EPSG:4326', transform=transform)
    else:
        write_geotiff(town.image, 'é 1.TIF')
    assert main(['detect', 'é 1.TIF', '--model', FIXED_MODEL, '--out', 'out', '--save', 'csv']) == 0
    features = json.loads(Path('out/é 1.boxes.geojson').read_text())['features']
    rings = np.array([feature['geometry']['coordinates'][0] for feature in features])
    assert all(shapely.LinearRing(ring).is_ccw for ring in rings) and (rings[:, 0] == rings[:, 4]).all()
    centers = (rings[:, :4].mean(1) - (15, latitude)) / pixel_degrees * (1, -1)
    detections = json.loads(Path('out/detections.jsonl').read_text())['detections']
    rboxes = np.array([detection['rbox'] for detection in detections])
    assert np.abs(centers - rboxes[:, :2] / (stretch or 1, 1)).max() < 0.05

    offsets = centers[:, None] - town.rboxes[:, :2]
    nearest_indices = np.linalg.norm(offsets, axis=2).argmin(0)
    errors = offsets[nearest_indices, np.arange(len(nearest_indices))]
    assert np.abs(errors.mean(0)).max() < 0.75 and np.median(np.abs(errors)) < 1
    sizes = np.array([[feature['properties'][key] for key in ('length_m', 'width_m')] for feature in features])
    assert np.median(sizes[nearest_indices] / (town.rboxes[:, 2:4] * PIXEL_METERS), 0) == pytest.approx(1, abs=0.1)
    with open('out/detections.csv', encoding='utf-8-sig') as file:
        csv_centers = [[float(row['longitude']), float(row['latitude'])] for row in csv.DictReader(file)]
    assert np.abs(csv_centers - rings[:, :4].mean(1)).max() < 1e-7


@pytest.mark.parametrize(
    'longitude, expected', [(203, (-157, -157)), (-190, (170, 170)), (359, (-1, -1)), (179.99999, (180, -180))]
)
def test_footprints_have_longitudes_within_180_degrees(longitude, expected):
    transform = Affine(1e-6, 0, longitude, 0, -1e-6, 0)
    path = write_geotiff([np.ones((40, 40), np.uint8)], crs='EPSG:4326', transform=transform)
    with open_orthophoto(path) as orthophoto:
        corners, sizes = orthophoto.compute_footprints(np.array([[(0, 0), (40, 0), (40, 20), (0, 20)]], float))
    assert corners[0, :2, 0] == pytest.approx(expected, abs=1e-4) and np.abs(corners).max() <= 180
    assert sizes[0] == pytest.approx(compute_meters_per_degree(0) * (40e-6, 20e-6), rel=1e-3)


def test_pixel_size_is_true_in_web_mercator(town):
    mercator = dict(crs='EPSG:3857', transform=Affine(0.2, 0, 0, 0, -0.2, 8_399_738))  # at 60° north
    with open_orthophoto(write_geotiff(town.image[:8, :8], **mercator)) as orthophoto:
        assert orthophoto.compute_pixel_size() == pytest.approx(0.1, rel=0.005)


@pytest.mark.parametrize('scale_factor', [0.4, 1.5])
def test_read_window_resamples_without_an_offset(scale_factor):
    ramp = np.broadcast_to(np.arange(120, dtype=np.uint8) * 2, (50, 120))
    with open_orthophoto(write_geotiff([ramp])) as orthophoto:
        image, _ = orthophoto.read_window((10.5, 0, 110.5, 50), (round(100 * scale_factor), 20))
    expected_x = 10.5 + (np.arange(image.shape[1]) + 0.5) / scale_factor
    assert np.abs(((image[5, :, 0] + 1) / 2 - expected_x).mean()) < 0.2


def test_survey_downscales_a_high_resolution_raster(town, vehicle_detector):
    upscaled = cv2.resize(town.image[:400, :400], None, fx=8, fy=8)
    actual = vehicle_detector.survey(write_geotiff(upscaled, transform=UTM['transform'] @ Affine.scale(1 / 8)))
    expected_rboxes = town.rboxes[(town.rboxes[:, :2] < 380).all(1)]
    ious = compute_ious(expected_rboxes, actual.rboxes / (8, 8, 8, 8, 1))
    assert len(expected_rboxes) > 3 and (ious.max(1) > 0.5).mean() > 0.8


@pytest.mark.parametrize('layout', ['16 bit', 'raw', 'planar', 'float', 'uint32', 'gray', 'infrared', 'palette'])
def test_read_window_decodes_every_band_layout(town, layout):
    image = town.image[:128, :128].copy()
    image[0], image[1] = 0, 255
    blue, green, red = image.transpose(2, 0, 1)
    path = {
        '16 bit': lambda: write_geotiff(image.astype(np.uint16) * 257),
        'raw': lambda: write_geotiff(image.astype(np.uint16) * 8 + 300),
        'planar': lambda: write_geotiff(image.astype(np.float16), interleave='band'),
        'float': lambda: write_geotiff([green / np.float32(9) - 4]),
        'uint32': lambda: write_geotiff([green + np.uint32(4_000_000_000)]),
        'gray': lambda: write_geotiff([green]),
        'infrared': lambda: write_geotiff([red, green, blue, red // 9], photometric='RGB', alpha='UNSPECIFIED'),
        'palette': lambda: write_geotiff([~green]),
    }[layout]()
    if layout == 'palette':
        with rasterio.open(path, 'r+') as file:
            file.write_colormap(1, {level: (255 - level,) * 3 for level in range(256)})
    with open_orthophoto(path) as orthophoto:
        actual, has_data = orthophoto.read_window((0, 0, 128, 128), (128, 128))
    expected = np.dstack([green] * 3) if layout in ('float', 'uint32', 'gray', 'palette') else image
    assert has_data.all() and np.array_equal(actual, expected)


@pytest.mark.parametrize('background', [dict(nodata=0), {}])
def test_read_window_stretches_data_beside_fill_values(background):
    """With ``nodata``, the data lies between the patches that sample the display range."""
    expected, left = np.tile(np.arange(256), (8, 1)), 200 if background else 0
    band = np.zeros((8, 8000), np.uint16)
    band[:, left : left + 256] = 29_000 + 3 * expected
    band[:, -128:] = 0 if background else band[:, 128:256]
    with open_orthophoto(write_geotiff([band], **background)) as orthophoto:
        actual, _ = orthophoto.read_window((left, 0, left + 256, 8), (256, 8))
    assert np.array_equal(actual[..., 0], expected)


@pytest.mark.parametrize(
    'marker', ['nodata', '16-bit nodata', 'alpha', 'fifth-band alpha', 'alpha and nodata', 'mask', 'mask and nodata']
)
def test_survey_detects_nothing_without_data(town, vehicle_detector, marker):
    is_valid, image = np.broadcast_to(np.arange(900) < 450, (700, 900)), town.image.clip(1)
    rgb_bands, alpha = list(image.transpose(2, 0, 1)[::-1]), is_valid * np.uint8(255)
    path = {
        'nodata': lambda: write_geotiff(image * is_valid[..., None], nodata=0),
        '16-bit nodata': lambda: write_geotiff(np.where(is_valid[..., None], image * np.uint16(4), 9999), nodata=9999),
        'alpha': lambda: write_geotiff([*rgb_bands, alpha], photometric='RGB', alpha='YES'),
        'fifth-band alpha': lambda: write_geotiff([*rgb_bands, rgb_bands[0], alpha], photometric='RGB'),
        'alpha and nodata': lambda: write_geotiff([*rgb_bands, alpha], photometric='RGB', alpha='YES', nodata=0),
        'mask': lambda: write_geotiff(image),
        'mask and nodata': lambda: write_geotiff(image * is_valid[..., None], nodata=0),
    }[marker]()
    with rasterio.open(path, 'r+') as file:
        if marker == 'fifth-band alpha':
            file.colorinterp = [*file.colorinterp[:4], ColorInterp.alpha]
        elif marker.startswith('mask'):
            file.write_mask(is_valid if marker == 'mask' else np.ones_like(is_valid))
    actual = vehicle_detector.survey(path)
    assert actual.rboxes[:, 0].max() < 450 and (actual.survey.overview[:, 450:] == 128).all()
    assert_detected_once(actual.rboxes, town.rboxes[town.rboxes[:, 0] < 430])


def test_detect_accepts_an_empty_raster_and_a_local_crs(town, capsys):
    write_geotiff(np.zeros((40, 50, 3), np.uint16), 'empty.tif', nodata=0)
    write_geotiff(town.image, 'local.tif', crs='LOCAL_CS["site",UNIT["metre",1]]')
    assert main(['detect', '.', '--out', 'out']) == 0
    assert json.loads(Path('out/empty.boxes.geojson').read_text()) == dict(type='FeatureCollection', features=[])
    assert 'local.tif has no coordinate system' in capsys.readouterr().err
    assert read_image(Path('out/local.boxes.tif')).shape == town.image.shape


def test_survey_rejects_a_truncated_or_oversized_raster(town, vehicle_detector):
    path = write_geotiff(town.image, tiled=True, compress='deflate')
    path.write_bytes(path.read_bytes()[:200_000])
    with pytest.raises(InputError, match='map.tif: the image is damaged'):
        vehicle_detector.survey(path)
    profile = dict(width=10**6, height=10**6, count=1, dtype='uint8', tiled=True, blockxsize=8192, blockysize=8192)
    rasterio.open('huge.tif', 'w', 'GTiff', sparse_ok=True, bigtiff='YES', **profile, **UTM).close()
    with pytest.raises(InputError, match='huge.tif: 1000000x1000000'):
        vehicle_detector.survey('huge.tif')


@pytest.mark.parametrize(
    ('is_thumbnail', 'message'), [(False, 'the TIFF has several pages'), (True, 'the first image .* is a thumbnail')]
)
def test_survey_rejects_a_stack_or_a_leading_thumbnail(vehicle_detector, is_thumbnail, message):
    image = np.zeros((64, 96, 3), np.uint8)
    with tifffile.TiffFile(path := write_geotiff(image)) as tiff:
        geo_tags = [tag.astuple() for tag in tiff.pages.first.tags if tag.code > 30_000]
    with tifffile.TiffWriter(path) as writer:
        writer.write(image[::4, ::4] if is_thumbnail else image, subfiletype=int(is_thumbnail), extratags=geo_tags)
        writer.write(image)
    assert is_geotiff(path)
    with pytest.raises(InputError, match=f'map.tif: {message}'):
        vehicle_detector.survey(path)


@pytest.mark.parametrize('num_bands', [1, 3])
@pytest.mark.parametrize('driver', ['GTiff', 'COG'])
def test_open_orthophoto_accepts_overviews_and_a_mask(num_bands, driver):
    mask = np.tile(np.arange(1024) >= 256, (768, 1))
    with rasterio.open(write_geotiff([np.full(mask.shape, 77, np.uint8)] * num_bands), 'r+') as file:
        file.write_mask(mask)
        file.build_overviews([2, 4])
    rasterio.shutil.copy('map.tif', 'copy.tif', driver=driver, copy_src_overviews=True)
    with tifffile.TiffFile('copy.tif') as tiff:
        assert len(tiff.pages) == 6
    with open_orthophoto(Path('copy.tif')) as orthophoto:
        image, has_data = orthophoto.read_window((0, 0, 1024, 768), (1024, 768))
    assert np.array_equal(has_data, mask) and (image[mask] == 77).all()
