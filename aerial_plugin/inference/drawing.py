"""Visualization of detections."""

from __future__ import annotations

import math

import cv2
import numpy as np

from ..ops import rboxes_to_quads
from ..ops.packing import paint_canvases, zoom_image
from ..structures.detections import Detections
from ..tracking import Tracks
from ..utils.errors import InputError
from ..visualization.drawing import (
    SUBPIXEL_BITS,
    compute_line_scale,
    convert_to_fixed_point,
    draw_outlines,
    draw_text,
    get_class_color,
)

# With more objects than this, captions would cover them; the legend still identifies the classes.
_MAX_CAPTIONS, _MAX_IDS = 25, 100
_LINE_COLOR = 0, 255, 255


def draw_detections(image: np.ndarray, detections: Detections) -> np.ndarray:
    """Draw outlines colored by class, scores, and a legend with counts. Tracks get ids as captions, and trails.

    Args:
        image: ``(H, W, 3)`` uint8 BGR. For an orthophoto it may be the overview.
        detections: The result for ``image``.

    Returns:
        An annotated copy of ``image``.
    """
    canvas, line_scale = image.copy(), compute_line_scale(image)
    polygons, tracks = detections.polygons, detections.tracks
    if detections.survey is not None:
        polygons = polygons * np.divide(image.shape[1::-1], detections.survey.size)
    draw_outlines(canvas, polygons, detections.labels, detections.classes)
    captions = []
    if tracks is not None:
        _draw_trails(canvas, tracks.trails, line_scale)
        _draw_lines(canvas, tracks, line_scale)
        captions = [str(track_id or '') for track_id in tracks.ids] if len(detections) <= _MAX_IDS else []
    elif len(detections) <= _MAX_CAPTIONS:
        captions = [f'{score:.2f}' for score in detections.scores]
    for corner, caption, label in zip(polygons.min(1), captions, detections.labels):
        draw_text(canvas, caption, corner - (0, 3 * line_scale), 0.35 * line_scale, get_class_color(label))
    return canvas


def _draw_trails(canvas: np.ndarray, trails: np.ndarray, line_scale: float) -> None:
    trails = trails[trails[:, 2].argsort(kind='stable')]
    ids, start_indices = np.unique(trails[:, 2].astype(int), return_index=True)
    for track_id, points in zip(ids.tolist(), np.split(convert_to_fixed_point(trails[:, :2]), start_indices[1:])):
        cv2.polylines(canvas, [points], False, get_class_color(track_id), round(line_scale), cv2.LINE_8, SUBPIXEL_BITS)


def _draw_lines(canvas: np.ndarray, tracks: Tracks, line_scale: float) -> None:
    for line_number, endpoints in enumerate(tracks.lines, 1):
        cv2.polylines(
            canvas,
            [convert_to_fixed_point(endpoints)],
            False,
            _LINE_COLOR,
            round(2 * line_scale),
            cv2.LINE_AA,
            SUBPIXEL_BITS,
        )
        draw_text(
            canvas,
            str(line_number),
            convert_to_fixed_point(endpoints[0]) >> SUBPIXEL_BITS,
            0.6 * line_scale,
            _LINE_COLOR,
        )
    for row, ((line, name, direction), count) in enumerate(sorted(tracks.counts.items(), reverse=True)):
        corner = np.array([6 * line_scale, len(canvas) - (8 + 18 * row) * line_scale])
        draw_text(canvas, f'line {line}, {name} {direction}: {count}', corner, 0.5 * line_scale, _LINE_COLOR)


_MAX_PANEL_SIZE = 1920
_XYXY_CORNER_INDICES = [[0, 1], [2, 1], [2, 3], [0, 3]]


def draw_stages(image: np.ndarray, detections: Detections) -> np.ndarray:
    """Draw the coarse boxes, regions and mosaics of an ``(H, W, 3)`` BGR image as three panels in a row.

    Raises:
        InputError: If ``detections.mode`` is not ``'ufp'``.
    """
    if detections.stages is None:
        raise InputError(f"draw_stages requires detections of mode 'ufp', got mode={detections.mode!r}")
    coarse, layout = detections.stages
    scale = min(1.0, _MAX_PANEL_SIZE / max(image.shape[:2]))
    thumbnail = zoom_image(image, max(scale, 1 / min(image.shape[:2])))
    panels = []
    for name, outlines in (
        ('coarse boxes', rboxes_to_quads(coarse)),
        ('regions', layout.regions[:, _XYXY_CORNER_INDICES]),
    ):
        panels.append(thumbnail.copy())
        draw_outlines(panels[-1], outlines * scale, np.zeros(len(outlines), int), [name])
    # Many mosaics are arranged as a grid in one panel.
    column_count = max(1, math.ceil(math.sqrt(len(layout.sizes))))
    mosaic_panel = np.zeros_like(thumbnail)
    cell_size = np.maximum(np.array(mosaic_panel.shape[1::-1]) // column_count, 1)
    for index, mosaic in enumerate(paint_canvases(layout, [image] * len(layout.zooms), image)):
        size = (layout.sizes[index] * min(1, *(cell_size / layout.sizes[index]))).astype(int).clip(min=1)
        left, top = cell_size * (index % column_count, index // column_count) % mosaic_panel.shape[1::-1]
        mosaic_panel[top : top + size[1], left : left + size[0]] = cv2.resize(
            mosaic, size, interpolation=cv2.INTER_AREA
        )
    pixel_fraction, line_scale = (
        layout.sizes.prod(1).sum() / math.prod(image.shape[:2]),
        compute_line_scale(mosaic_panel),
    )
    caption = f'mosaics: {len(layout.sizes)}, with {pixel_fraction:.0%} of the pixels'
    draw_text(mosaic_panel, caption, np.array([6, 18]) * line_scale, 0.5 * line_scale, (255, 255, 255))
    return np.hstack([*panels, mosaic_panel])
