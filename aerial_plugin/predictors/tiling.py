"""One pass of a predictor over an image: whole, or in tiles. Results are in source pixels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..ops.packing import paint_canvases, tile_layout, zoom_image
from ..structures.predictions import Predictions
from .base import Contexts, Predictor
from .stitching import MIN_MERGE_SCORE, stitch_predictions

# Tiles of this size are as fast, for each pixel, as smaller ones, and overlap by more than any vehicle's length.
TILE_SIZE = 2048
OVERLAP = 0.2


def detect_whole(
    predictor: Predictor,
    images: Sequence[np.ndarray],
    scales: Sequence[float],
    score_thr: float,
    min_detection_limit: int = 0,
    contexts: Contexts = (),
) -> list[Predictions]:
    """Detect in each image, resized by its entry of ``scales``. The rest is as for ``Predictor.predict``."""
    scales = [max(scale, 1 / min(image.shape[:2])) for image, scale in zip(images, scales)]
    contexts = [
        context._replace(next_frame=zoom_image(context.next_frame, scale))
        if context is not None and context.next_frame is not None
        else context
        for context, scale in zip(contexts, scales)
    ]
    results = predictor.predict(
        map(zoom_image, images, scales), score_thr=score_thr, min_detection_limit=min_detection_limit, contexts=contexts
    )
    return [
        predictions._replace(rboxes=predictions.rboxes / np.array([scale] * 4 + [1], np.float32))
        for predictions, scale in zip(results, scales)
    ]


def detect_tiled(
    predictor: Predictor,
    image: np.ndarray,
    scale: float,
    score_thr: float,
    min_detection_limit: int,
    tile_size: int | None = None,
    overlap: float = OVERLAP,
) -> Predictions:
    """Detect in overlapping tiles of ``image`` at ``scale``, and return each object once, by descending score."""
    size_wh = image.shape[1::-1]
    layout = tile_layout(size_wh, tile_size or min(predictor.transform.input_size or [TILE_SIZE]), overlap, scale)
    tiles = paint_canvases(layout, [image] * len(layout.zooms), image)
    results = predictor.predict(
        tiles, score_thr=min(score_thr, MIN_MERGE_SCORE), min_detection_limit=min_detection_limit
    )
    return stitch_predictions(layout, results, size_wh).select_top_k(score_thr)


def detect_whole_or_tiled(
    predictor: Predictor,
    images: Sequence[np.ndarray],
    scales: Sequence[float],
    score_thr: float,
    min_detection_limit: int,
    contexts: Contexts = (),
) -> list[Predictions]:
    """Detect as :func:`detect_whole` does, but in tiles where that would take too much memory. Tiles are not fused."""
    limits = score_thr, min_detection_limit
    if not any(map(predictor.is_too_large, images, scales)):
        return detect_whole(predictor, images, scales, *limits, contexts)
    return [
        detect_tiled(predictor, image, scale, *limits)
        if predictor.is_too_large(image, scale)
        else detect_whole(predictor, [image], [scale], *limits, contexts[index : index + 1])[0]
        for index, (image, scale) in enumerate(zip(images, scales))
    ]
