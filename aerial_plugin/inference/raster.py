"""Detection in an orthophoto, one window at a time."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..fileio.raster import Orthophoto
from ..ops import rboxes_to_quads, rboxes_to_xyxy, scale_rboxes
from ..ops.packing import tile_layout, zoom_image
from ..predictors.stitching import stitch_predictions
from ..structures.predictions import Predictions, concat_predictions
from ..structures.raster_info import RasterInfo
from ..utils.allocator import release_freed_memory

# Windows overlap by 256 pixels, which exceeds the longest object that the bundled models detect.
_WINDOW_SIZE, _OVERLAP_FRACTION = 1536, 1 / 6
_WINDOWS_PER_MEMORY_RELEASE = 8
_MAX_OVERVIEW_PIXELS = 1 << 24
# Pixels count as square up to the first aspect ratio, and are stretched by at most the second.
_MAX_SQUARE_ASPECT_RATIO, _MAX_STRETCH = 1.02, 4


def compute_scale_factors(orthophoto: Orthophoto, scale: float | None, min_pixel_size: float) -> np.ndarray:
    """Return the ``(2,)`` scale factors in x and y that make pixels square on the ground.

    Args:
        orthophoto: The raster. If it is not georeferenced, its pixels count as square.
        scale: The scale factor of the axis with the finer resolution.
        min_pixel_size: In meters. Without a ``scale``, finer pixels are downscaled to this size.
    """
    if not orthophoto.is_georeferenced:
        return np.full(2, scale or 1.0)
    pixel_wh = orthophoto.compute_pixel_size()
    is_square = pixel_wh.max() <= _MAX_SQUARE_ASPECT_RATIO * pixel_wh.min()
    stretch = np.ones(2) if is_square else (pixel_wh / pixel_wh.min()).clip(max=_MAX_STRETCH)
    return stretch * (scale or pixel_wh.min() / max(pixel_wh.min(), min_pixel_size))


def detect_raster(
    orthophoto: Orthophoto,
    scale_factors: np.ndarray,
    detect_window: Callable[[np.ndarray], Predictions],
    score_thr: float,
    on_progress: Callable[[int, int], object] | None = None,
) -> tuple[Predictions, RasterInfo]:
    """Detect objects in overlapping windows, and stitch the results.

    Args:
        orthophoto: The raster.
        scale_factors: ``(2,)`` factors in x and y at which the windows are read.
        detect_window: Returns the predictions for an ``(H, W, 3)`` BGR window. Windows without data are skipped.
        score_thr: Only predictions above this score are returned.
        on_progress: Called after each window, also a skipped one, with the number of windows done and their total.

    Returns:
        One prediction for each object, in the file's pixels, and the raster's size, overview and footprints.
    """
    scaled_wh = np.maximum(np.rint(orthophoto.size_wh * scale_factors), 1).astype(int)
    to_source, layout = orthophoto.size_wh / scaled_wh, tile_layout(scaled_wh.tolist(), _WINDOW_SIZE, _OVERLAP_FRACTION)
    margin = _WINDOW_SIZE * _OVERLAP_FRACTION + 2
    overview_scale = min(1.0, math.sqrt(_MAX_OVERVIEW_PIXELS / scaled_wh.prod()))
    overview = np.zeros((*np.maximum(np.rint(scaled_wh * overview_scale), 1).astype(int)[::-1], 3), np.uint8)
    interior_predictions, border_predictions = [], []
    for num_done, (region, window_wh) in enumerate(zip(layout.regions, layout.sizes), 1):
        image, has_data = orthophoto.read_window(region * np.tile(to_source, 2), window_wh.tolist())
        predictions = detect_window(image) if has_data.any() else concat_predictions([])
        x, y = predictions.rboxes[:, :2].astype(int).clip(0, window_wh - 1).T
        predictions = predictions.select_rows(has_data[y, x])
        # Boxes that no other window covers bypass the stitching, whose memory grows with the number of boxes.
        xyxy = rboxes_to_xyxy(predictions.rboxes)
        is_interior = ((xyxy[:, :2] > margin) & (xyxy[:, 2:] < window_wh - margin)).all(1)
        interior = predictions.select_rows(is_interior).select_top_k(score_thr)
        offset = np.array([*region[:2], 0, 0, 0], np.float32)
        interior_predictions.append(interior._replace(rboxes=interior.rboxes + offset))
        border_predictions.append(predictions.select_rows(~is_interior))
        patch = zoom_image(image, max(overview_scale, 1 / window_wh.min()))
        _paste_patch(overview, patch, np.rint(region[:2] * overview_scale).astype(int))
        if num_done % _WINDOWS_PER_MEMORY_RELEASE == 0:
            release_freed_memory()
        if on_progress is not None:
            on_progress(num_done, len(layout.regions))
    stitched = stitch_predictions(layout, border_predictions, scaled_wh.tolist())
    predictions = concat_predictions([*interior_predictions, stitched]).select_top_k(score_thr)
    release_freed_memory()
    corners = rboxes_to_quads(predictions.rboxes.astype(float)) * to_source
    footprints = orthophoto.compute_footprints(corners) if orthophoto.is_georeferenced else None
    predictions = predictions._replace(rboxes=scale_rboxes(predictions.rboxes, *to_source))
    return predictions, RasterInfo(orthophoto.size_wh, overview, footprints)


def _paste_patch(image: np.ndarray, patch: np.ndarray, top_left_xy: np.ndarray) -> None:
    target = image[top_left_xy[1] :, top_left_xy[0] :][: patch.shape[0], : patch.shape[1]]
    target[:] = patch[: target.shape[0], : target.shape[1]]
