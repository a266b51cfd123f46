"""TIFF decoding with GDAL, which supports every sample type, band count, planar configuration and compression."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..utils.errors import InputError, suppress_warnings


@contextmanager
def open_tiff(source: Path | bytes, name: str | Path) -> Iterator[TiffReader]:
    """Open the path or the content of a TIFF file.

    Raises:
        InputError: If the samples are unsupported, or GDAL fails inside the block. The message starts with ``name``.
    """
    import rasterio  # only TIFF inputs pay for loading GDAL

    try:
        # Sidecar files are not opened: they could refer to a server.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN='EMPTY_DIR'):
            file = io.BytesIO(source) if isinstance(source, bytes) else source.absolute()
            with suppress_warnings(rasterio.errors.NotGeoreferencedWarning):
                opened = rasterio.open(file, driver='GTiff')
            with opened as dataset:
                yield TiffReader(dataset, name)
    except (rasterio.errors.RasterioError, rasterio.errors.RasterioIOError, rasterio._err.CPLE_BaseError) as error:
        raise InputError(f'{name}: the image is damaged or truncated ({error.__cause__ or error})') from None


class TiffReader:
    """Reads the color bands of a rasterio dataset, and the transparency of its pixels."""

    def __init__(self, dataset: Any, name: str | Path) -> None:
        self.dataset = dataset
        roles, dtype = [role.name for role in dataset.colorinterp], dataset.dtypes[0]
        if dtype.startswith('complex') or 'cyan' in roles:
            raise InputError(f'{name}: samples must be real gray or RGB values, got {dtype} bands {roles}')
        # Band indices start at 1.
        self._alpha_band = roles.index('alpha', 1) + 1 if 'alpha' in roles[1:] else None
        if {'red', 'green', 'blue'} <= set(roles):
            self._color_bands = [roles.index(role) + 1 for role in ('blue', 'green', 'red')]
        else:
            bands = [band for band in dataset.indexes if band != self._alpha_band]
            self._color_bands = bands[2::-1] if len(bands) >= 3 else bands[:1]
        # GDAL's palette for min-is-white samples is not used: it would quantize those of a higher depth to 8 bits.
        self._is_inverted = 'MINISWHITE' in dataset.tags(ns='IMAGE_STRUCTURE')
        num_bits = int(dataset.tags(1, ns='IMAGE_STRUCTURE').get('NBITS', 8))
        self._palette = None
        if roles[0] == 'palette' and not self._is_inverted:
            self._palette = np.array(list(dataset.colormap(1).values()), np.uint8)[:, 2::-1]
        self._gain = 255 / (2**num_bits - 1) if num_bits < 8 else None

    def read_pixels(self, window: Any = None, size_wh: Any = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Read a rasterio ``window``, by default the whole image, resampled to ``size_wh``.

        Returns:
            ``(H, W, 1)`` gray or ``(H, W, 3)`` BGR values, and the ``(H, W)`` alpha, which is 0 wherever the alpha
            band, the mask, the no-data value or a non-finite value marks a pixel. ``None`` means that all are opaque.
        """
        from rasterio.enums import MaskFlags, Resampling
        from rasterio.errors import NodataShadowWarning

        dataset = self.dataset
        width, height = size_wh or (dataset.width, dataset.height)
        options = dict(window=window, out_shape=(len(self._color_bands), height, width))
        resampling = Resampling.average if window is not None and window.width > width else Resampling.bilinear
        values = dataset.read(
            self._color_bands, resampling=resampling if self._palette is None else Resampling.nearest, **options
        )
        # GDAL's mask is only the first that exists of the mask band, the no-data value and the alpha band.
        is_valid = np.isfinite(values).all(0) if values.dtype.kind == 'f' else np.ones((height, width), bool)
        if dataset.nodata is not None:
            is_valid &= (values != dataset.nodata).any(0)  # a valid pixel may have that value in some bands
        if not {MaskFlags.all_valid, MaskFlags.alpha} & set(dataset.mask_flag_enums[0]):
            with suppress_warnings(NodataShadowWarning):
                is_valid &= dataset.read_masks(self._color_bands, **options).any(0)
        if self._alpha_band is None:
            return self._convert_to_colors(values), None if is_valid.all() else is_valid * np.uint8(255)
        alpha = dataset.read(self._alpha_band, window=window, out_shape=(height, width))
        return self._convert_to_colors(values), np.where(is_valid, alpha, 0)

    def _convert_to_colors(self, values: np.ndarray) -> np.ndarray:
        """Convert ``(C, H, W)`` samples to ``(H, W, C)`` intensities."""
        if self._palette is not None:
            return self._palette[values[0]]
        if self._gain:
            values = np.rint(values * np.float32(self._gain)).astype(np.uint8)
        if self._is_inverted:
            values = -values if values.dtype.kind == 'f' else ~values
        return np.stack(list(values), axis=2)
