"""In-place drawing of outlines, text and masks on BGR images."""

from __future__ import annotations

import colorsys
import unicodedata
from collections.abc import Sequence

import cv2
import numpy as np

from ..ops.packing import GREY

# The number of fractional bits in the coordinates that OpenCV's drawing functions receive.
SUBPIXEL_BITS = 4
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_MAX_COORDINATE = 1e6


def convert_to_fixed_point(points: np.ndarray) -> np.ndarray:
    """Convert ``(..., 2)`` points with pixel centers at halves to int32 for OpenCV's ``shift=SUBPIXEL_BITS``."""
    return ((points.clip(-_MAX_COORDINATE, _MAX_COORDINATE) - 0.5) * (1 << SUBPIXEL_BITS)).round().astype(np.int32)


def fill_ignored_regions(image: np.ndarray, quads: np.ndarray, is_ignored: np.ndarray) -> None:
    """Fill the ``(N, 4, 2)`` quads that ``is_ignored`` selects with gray, except where another quad overlaps them."""
    mask = np.zeros(image.shape[:2], np.uint8)
    for mask_value, is_selected in ((1, is_ignored), (0, ~is_ignored)):
        for corners in convert_to_fixed_point(quads[is_selected]):
            cv2.fillPoly(mask, [cv2.convexHull(corners)], (mask_value,), shift=SUBPIXEL_BITS)
    cv2.copyTo(np.full_like(image, GREY), mask, image)


def compute_line_scale(image: np.ndarray) -> float:
    """Return the scale factor, at least 1, that keeps lines and text legible when ``image`` is fitted to a screen."""
    return max(1.0, max(image.shape[:2]) / 1280)


def get_class_color(label: int) -> tuple[int, ...]:
    """Return the BGR color of a class index. A negative ``label`` denotes an ignored instance and is white."""
    # Steps of the golden ratio separate any number of hues.
    red, green, blue = colorsys.hsv_to_rgb((0.85 + 0.618 * label) % 1, 0.8 * (label >= 0), 255)
    return round(blue), round(green), round(red)


def draw_outlines(image: np.ndarray, polygons: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> None:
    """Draw polygons in their class colors, and a legend with the count of each class.

    Args:
        image: ``(H, W, 3)`` BGR, modified in place.
        polygons: ``(N, 4, 2)`` corners in pixels.
        labels: ``(N,)`` indices into ``classes``; negative for ignored instances.
        classes: The class names.
    """
    line_scale, outlines = compute_line_scale(image), convert_to_fixed_point(polygons)
    # On a raster's overview, a thickness of line_scale would exceed the object size.
    median_diagonal = np.median(np.linalg.norm(polygons[:, 0] - polygons[:, 2], axis=1)) if len(polygons) else 0
    thickness = max(1, round(min(line_scale, median_diagonal / 16)))
    unique_labels = np.unique(labels).tolist()
    for label in unique_labels:
        class_outlines = list(outlines[labels == label])
        cv2.polylines(image, class_outlines, True, get_class_color(label), thickness, cv2.LINE_AA, SUBPIXEL_BITS)
    for row, label in enumerate(unique_labels):
        text = f'{classes[label] if label >= 0 else "ignored"}: {(labels == label).sum()}'
        draw_text(image, text, np.array([6, 18 * row + 18]) * line_scale, 0.5 * line_scale, get_class_color(label))


def draw_text(image: np.ndarray, text: str, origin_xy: np.ndarray, font_scale: float, color: tuple[int, ...]) -> None:
    """Draw ``text`` in a BGR ``color`` with a black outline. ``origin_xy`` is its bottom left corner in pixels."""
    # OpenCV's font has no accents.
    text = ''.join(char for char in unicodedata.normalize('NFKD', text) if not unicodedata.combining(char))
    text = text.encode('ascii', 'replace').decode()
    x, y, thickness = int(origin_xy[0]), int(origin_xy[1]), max(1, round(2 * font_scale))
    # The outline is offset copies: in OpenCV 5 a larger thickness selects a bold font, whose glyphs are wider.
    for offset_x, offset_y in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        cv2.putText(image, text, (x + offset_x, y + offset_y), _FONT, font_scale, (0, 0, 0), thickness, cv2.LINE_AA)
    cv2.putText(image, text, (x, y), _FONT, font_scale, color, thickness, cv2.LINE_AA)
