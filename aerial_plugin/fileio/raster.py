"""Windowed reading of GeoTIFFs of any size, and the georeferencing of their pixels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..ops.packing import GREY
from ..structures.raster_info import Footprints
from ..utils.errors import InputError
from .display_range import compute_display_range, convert_to_uint8
from .images import MAX_PIXELS, check_tiff_pages
from .tiff import TiffReader, open_tiff

# 100 times a large drone survey.
MAX_RASTER_PIXELS = 10**11
# GDAL's block cache. For a file in strips it holds a row of windows, so that each strip is decoded once.
_TILE_CACHE_BYTES, _STRIP_CACHE_BYTES = 32 << 20, 160 << 20
# The display range is computed from a grid of square patches: their number along each axis, and their side in pixels.
_SAMPLE_GRID_SIZE, _SAMPLE_PATCH_SIZE = 12, 128
_GEOGRAPHIC_CRS, _GEOCENTRIC_CRS = 'EPSG:4326', 'EPSG:4978'


@contextmanager
def open_orthophoto(path: Path) -> Iterator[Orthophoto]:
    """Open a GeoTIFF.

    Raises:
        InputError: If the file exceeds the size limits, is a stack, starts with a thumbnail, or GDAL fails inside the
            block.
    """
    import rasterio

    with open_tiff(path, path) as reader:
        check_tiff_pages(path)
        is_tiled = reader.dataset.block_shapes[0][1] < reader.dataset.width
        with rasterio.Env(GDAL_CACHEMAX=_TILE_CACHE_BYTES if is_tiled else _STRIP_CACHE_BYTES):
            yield Orthophoto(path, reader)


class Orthophoto:
    """An open GeoTIFF.

    Attributes:
        size_wh: The width and height in pixels.
        is_georeferenced: Whether it has a transform and a projected or geographic coordinate system.
    """

    def __init__(self, path: Path, reader: TiffReader) -> None:
        self._reader, self._dataset = reader, reader.dataset
        self.size_wh = width, height = self._dataset.width, self._dataset.height
        if width * height > MAX_RASTER_PIXELS or math.prod(self._dataset.block_shapes[0]) > MAX_PIXELS:
            limits = f'at most {MAX_RASTER_PIXELS:,} pixels, in tiles or strips of at most {MAX_PIXELS:,}'
            raise InputError(f'{path}: {width}x{height} pixels, but a GeoTIFF must have {limits}')
        crs, transform = self._dataset.crs, self._dataset.transform
        self.is_georeferenced = bool(crs and (crs.is_projected or crs.is_geographic) and not transform.is_identity)
        # One range for the whole raster, so that an object has the same intensities in each window.
        self._display_range = (0.0, 255.0) if self._dataset.dtypes[0] == 'uint8' else self._sample_display_range()

    def read_window(self, region_xyxy: Sequence[float], size_wh: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Read a region, given in the file's pixels, resampled to ``size_wh``.

        Returns:
            The ``(H, W, 3)`` uint8 BGR image, and the ``(H, W)`` mask of the pixels with data. The others are gray.
        """
        values, has_data = self._read_values(region_xyxy, size_wh)
        if self._display_range is None and has_data.any():  # all of the data lies between the sampled patches
            self._display_range = compute_display_range(values[has_data])
        image = convert_to_uint8(values, self._display_range or (0, 1))
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.shape[2] == 1 else image
        if not has_data.all():
            cv2.copyTo(np.full_like(image, GREY), (~has_data).view(np.uint8), image)
        return image, has_data

    def compute_pixel_size(self) -> np.ndarray:
        """Return the width and height in meters of the central pixel on the ground."""
        corners = np.array([[(0, 0), (1, 0), (1, 1), (0, 1)]]) + np.divide(self.size_wh, 2)
        return _compute_edge_lengths(self._convert_to_geographic(corners))[0, :2]

    def compute_footprints(self, polygons: np.ndarray) -> Footprints:
        """Return the footprints of ``(N, 4, 2)`` corners in the file's pixels."""
        corners = self._convert_to_geographic(polygons)
        return Footprints(corners, np.sort(_compute_edge_lengths(corners).reshape(-1, 2, 2).mean(1))[:, ::-1])

    def _convert_to_geographic(self, points: np.ndarray) -> np.ndarray:
        """Convert ``(..., 2)`` pixel coordinates to longitudes from -180 to 180 degrees, and latitudes."""
        matrix = np.reshape(self._dataset.transform[:6], (2, 3))
        crs_points = points.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]
        coordinates = _transform_points(self._dataset.crs, _GEOGRAPHIC_CRS, crs_points)
        # PROJ does not wrap the longitudes of a geographic source, which may run from 0 to 360.
        coordinates[:, 0] -= 360 * np.round(coordinates[:, 0] / 360)
        return coordinates.reshape(points.shape)

    def _read_values(self, region_xyxy: Sequence[float], size_wh: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        from rasterio.windows import Window

        left, top, right, bottom = np.minimum(region_xyxy, self.size_wh * 2).tolist()
        values, alpha = self._reader.read_pixels(Window(left, top, right - left, bottom - top), size_wh)
        return values, np.ones(values.shape[:2], bool) if alpha is None else alpha > 0

    def _sample_display_range(self) -> tuple[float, float] | None:
        """Return the display range of a grid of patches, or ``None`` if they contain no data."""
        width, height = np.minimum(self.size_wh, _SAMPLE_PATCH_SIZE).tolist()
        max_offsets = np.subtract(self.size_wh, (width, height))
        lefts, tops = (np.unique(np.linspace(0, offset, _SAMPLE_GRID_SIZE, dtype=int)) for offset in max_offsets)
        patches = (self._read_values((x, y, x + width, y + height), (width, height)) for y in tops for x in lefts)
        samples = np.concatenate([values[has_data] for values, has_data in patches])
        return compute_display_range(samples) if samples.size else None


def _compute_edge_lengths(corners: np.ndarray) -> np.ndarray:
    """Return the ``(N, 4)`` edge lengths in meters of geographic quads, in 3D, where no projection distorts them."""
    points = np.pad(corners.reshape(-1, 2), ((0, 0), (0, 1)))
    points = _transform_points(_GEOGRAPHIC_CRS, _GEOCENTRIC_CRS, points).reshape(-1, 4, 3)
    return np.linalg.norm(np.roll(points, -1, 1) - points, axis=2)


def _transform_points(source_crs: Any, target_crs: str, points: np.ndarray) -> np.ndarray:
    from rasterio.warp import transform

    return np.transpose(transform(source_crs, target_crs, *points.T)) if len(points) else points
