"""Reading and writing of image files. Images are decoded to 8-bit BGR, as a viewer displays them."""

from __future__ import annotations

import io
import logging
import struct
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
import tifffile
from PIL import Image

from ..ops.packing import GREY
from ..utils.errors import InputError, suppress_warnings
from ..utils.paths import write_file
from .display_range import compute_display_range, convert_to_uint8
from .tiff import open_tiff

# Above the largest aerial cameras. The default model needs about 60 bytes per pixel.
MAX_PIXELS, MAX_SIDE, MAX_BYTES = 160_000_000, 100_000, 1 << 31
_ORIENTATION_TAG = 0x0112
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
_TIFF_SUFFIXES, _TIFF_BYTE_ORDERS = ('.tif', '.tiff'), (b'II', b'MM')
# GDAL reads the no-data value. tifffile logs an error for the lowest float32, which GIS programs use by default.
logging.getLogger('tifffile').addFilter(lambda record: 'GDAL_NODATA' not in record.getMessage())


class _ImageHeader(NamedTuple):
    """The metadata of an image file."""

    width: int  # before the orientation is applied, as is height
    height: int
    orientation: int  # the EXIF value, from 1 to 8
    has_alpha: bool = True  # whether a fourth channel from OpenCV is alpha
    is_tiff: bool = False
    is_geotiff: bool = False
    page_error: str = ''  # why the first page of a TIFF does not represent the file


def check_image_size(width: int, height: int, name: object) -> None:
    """Raise an ``InputError`` that starts with ``name`` if an image is empty or exceeds the size limits."""
    if not 0 < width * height <= MAX_PIXELS or max(width, height) > MAX_SIDE:
        limits = f'1 to {MAX_PIXELS:,} pixels, and at most {MAX_SIDE:,} per side'
        raise InputError(f'{name}: {width}x{height} pixels, but an image must have {limits}')


def read_image_size(path: str | Path) -> tuple[int, int]:
    """Return the width and height of the decoded image, from its header alone.

    Raises:
        InputError: If the file is unreadable, is not an image, or exceeds the size limits.
    """
    header = _read_header(path, path)
    check_image_size(header.width, header.height, path)
    is_transposed = header.orientation in _TRANSPOSED_ORIENTATIONS
    return (header.height, header.width) if is_transposed else (header.width, header.height)


def is_geotiff(path: Path) -> bool:
    """Return whether ``path`` is a TIFF with geographic tags."""
    try:
        return path.suffix.lower() in _TIFF_SUFFIXES and _read_header(path, path).is_geotiff
    except InputError:  # read_image reports it
        return False


def check_tiff_pages(path: Path) -> None:
    """Raise ``InputError`` if a TIFF starts with a thumbnail or is a stack, of which GDAL reads only the first page."""
    if page_error := _read_header(path, path).page_error:
        raise InputError(f'{path}: {page_error}')


def read_image(path: Path) -> np.ndarray:
    """Read a file as :func:`decode_image` decodes it. The size limits are checked before its content is loaded."""
    read_image_size(path)
    if (num_bytes := path.stat().st_size) > MAX_BYTES:
        raise InputError(f'{path}: an image file must have at most {MAX_BYTES:,} bytes, got {num_bytes:,}')
    return decode_image(path.read_bytes(), path)


def decode_image(content: bytes, name: str | Path) -> np.ndarray:
    """Decode the content of an image file, and apply its orientation.

    Args:
        content: The bytes of the file.
        name: The file name for error messages.

    Returns:
        ``(H, W, 3)`` uint8 BGR. Transparent and no-data pixels are gray.

    Raises:
        InputError: If ``content`` is not an image, is damaged, or exceeds the size limits.
    """
    header = _read_header(content, name)
    check_image_size(header.width, header.height, name)
    if header.page_error:
        raise InputError(f'{name}: {header.page_error}')
    if header.is_tiff:
        with open_tiff(content, name) as reader:
            tile_height, tile_width = reader.dataset.block_shapes[0]
            check_image_size(tile_width, tile_height, f'{name}: tile size')
            colors, alpha = reader.read_pixels()
            # GDAL and tifffile mark a fourth band as alpha by default, also a near-infrared one, so it is only a mask.
            image = _composite_on_gray(colors, None if alpha is None else (alpha > 0) * np.uint8(255))
    else:
        # With this flag, OpenCV keeps the depth and the alpha channel, and ignores the orientation.
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise InputError(f'{name}: the image is damaged or truncated')
        image = convert_to_bgr(pixels, header.has_alpha)
    return _apply_orientation(image, header.orientation)


def convert_to_bgr(image: np.ndarray, has_alpha: bool = True) -> np.ndarray:
    """Convert a gray, BGR or BGRA image of any depth to contiguous ``(H, W, 3)`` uint8 BGR.

    A fourth channel is composited on gray if ``has_alpha``, and is dropped otherwise.
    """
    channels = np.atleast_3d(image)
    colors = channels[..., :3] if channels.shape[2] >= 3 else channels[..., :1]
    return _composite_on_gray(colors, channels[..., 3] if has_alpha and channels.shape[2] == 4 else None)


def write_image(path: Path, image: np.ndarray) -> None:
    """Write a BGR ``image`` atomically, in the format that the suffix of ``path`` denotes.

    Raises:
        InputError: If the format cannot store ``image``.
    """
    is_encoded, content = cv2.imencode(path.suffix, image)
    if not is_encoded:
        raise InputError(f'{path}: an image of shape {image.shape} cannot be encoded as {path.suffix}')
    write_file(path, content.tobytes())


def _composite_on_gray(colors: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    """Convert ``(H, W, 1 or 3)`` values of any depth to uint8 BGR, and blend them with gray by ``(H, W)`` alpha."""
    if colors.dtype != np.uint8:
        colors = convert_to_uint8(colors, compute_display_range(colors if alpha is None else colors[alpha > 0]))
    # torch accepts neither negative strides nor read-only arrays.
    colors = np.require(colors, requirements=('C', 'W'))
    colors = colors if colors.shape[2] == 3 else cv2.cvtColor(colors, cv2.COLOR_GRAY2BGR)
    if alpha is None:
        return colors
    # Above 8 bits, the opaque value depends on the writer: 1, 255, or the maximum of the type.
    opacity = alpha.clip(min=0).astype(np.float32) / np.float32(255 if alpha.dtype == np.uint8 else alpha.max() or 1)
    return cv2.blendLinear(colors, np.full_like(colors, GREY), opacity, 1 - opacity)


def _apply_orientation(image: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in _TRANSPOSED_ORIENTATIONS:
        image = cv2.transpose(image)
    flip_code = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return image if flip_code is None else cv2.flip(image, flip_code)


def _read_header(source: str | Path | bytes, name: str | Path) -> _ImageHeader:
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, 'rb') as file:
            is_tiff = file.read(2) in _TIFF_BYTE_ORDERS
            file.seek(0)
            return _read_tiff_header(file) if is_tiff else _read_pillow_header(file)
    except Image.DecompressionBombError:
        raise InputError(f'{name}: an image must have at most {MAX_PIXELS:,} pixels') from None
    except (OSError, ValueError, LookupError, struct.error) as error:
        raise InputError(f'{name}: {getattr(error, "strerror", None) or "not an image, or damaged"}') from None


def _read_pillow_header(file: BinaryIO) -> _ImageHeader:
    with suppress_warnings(Image.DecompressionBombWarning), Image.open(file) as image:
        orientation = image.getexif().get(_ORIENTATION_TAG, 1) if 'exif' in image.info else 1
        return _ImageHeader(image.width, image.height, orientation, image.format != 'BMP' or 'A' in image.mode)


def _read_tiff_header(file: BinaryIO) -> _ImageHeader:
    """Use tifffile, because Pillow rejects multi-band TIFFs and GDAL does not report the orientation."""
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        width, height = page.tags['ImageWidth'].value, page.tags['ImageLength'].value
        orientation = page.tags.valueof(_ORIENTATION_TAG, 1)
        page_error = ''
        if page.is_reduced and (page.subifds or len(tiff.pages) > 1):
            page_error = 'the first image in the TIFF is a thumbnail; save the full-size image on its own'
        # Overviews are smaller, and masks are marked.
        elif any(other.shape == page.shape and not other.aspage().is_mask for other in islice(tiff.pages, 1, 3)):
            page_error = 'the TIFF has several pages of one size; save each page, or the bands of one image, as a file'
        return _ImageHeader(width, height, orientation, is_tiff=True, is_geotiff=page.is_geotiff, page_error=page_error)
