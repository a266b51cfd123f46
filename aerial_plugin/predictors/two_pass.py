"""The coarse and fine passes of Unified Foreground Packing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..ops.packing import Layout, paint_canvases
from ..structures.predictions import Predictions
from .base import Contexts, Predictor
from .region_planner import RegionPlanner
from .stitching import MIN_MERGE_SCORE, merge_passes, stitch_predictions
from .tiling import detect_whole_or_tiled


@dataclass(frozen=True, kw_only=True)
class UFPTestConfig:
    """The fields of ``UFPDetector``'s ``test_cfg``. Checkpoints and exports store them under these names."""

    score_thr: float = 0.05  # of the output alone
    max_per_img: int = 10000
    coarse_thr: float = 0.05  # a coarse box above this score gets a region
    # The coarse pass resizes an image by this, but not below ``min_coarse_pixels``.
    coarse_scale: float = 1.0
    min_coarse_pixels: int = 1 << 20
    coarse_weight: float = 0.5  # see ``stitching.merge_passes``
    # The coarse detector misses many objects below this size in its input. Mode 'auto' then uses a larger scale.
    reliable_size: float = 11.0
    # For a detector that was not trained on mosaics: mode 'auto' runs a fine pass only for the smallest objects.
    prefer_single_pass: bool = False
    # An orthophoto whose pixels are smaller than this on the ground is downscaled until they are not.
    finest_metres: float = 0.0


@dataclass(frozen=True)
class TwoPassPipeline:
    """Detects coarsely, packs the regions around those boxes into mosaics, and detects again in the mosaics."""

    coarse: Predictor
    fine: Predictor
    planner: RegionPlanner
    config: UFPTestConfig

    def replace_score_thr(self, score_thr: float) -> TwoPassPipeline:
        """Return a pipeline with the same predictors and another output threshold."""
        return replace(self, config=replace(self.config, score_thr=score_thr))

    def compute_coarse_scale(self, image: np.ndarray) -> float:
        """Return the factor by which the coarse pass resizes ``image``."""
        min_scale = math.sqrt(self.config.min_coarse_pixels / (image.shape[0] * image.shape[1]))
        return max(self.config.coarse_scale, min(min_scale, 1.0))

    def run_coarse_pass(
        self, images: Sequence[np.ndarray], scale: float | None = None, contexts: Contexts = ()
    ) -> list[Predictions]:
        """Return each image's coarse boxes. Only this pass may fuse frames: mosaics change from each to the next."""
        scales = [scale or self.compute_coarse_scale(image) for image in images]
        limits = self.config.coarse_thr, self.config.max_per_img
        results = detect_whole_or_tiled(self.coarse, images, scales, *limits, contexts)
        return [predictions.select_top_k(*limits) for predictions in results]

    def run_fine_pass(
        self, images: Sequence[np.ndarray], coarse_results: Sequence[Predictions]
    ) -> list[tuple[Predictions, Layout]]:
        """Return each image's final detections by descending score, and the layout of its mosaics."""
        config, layouts = self.config, list(map(self._plan_layout, images, coarse_results))
        mosaics = (
            mosaic
            for image, layout in zip(images, layouts)
            for mosaic in paint_canvases(layout, [image] * len(layout.zooms), image)
        )
        score_thr = min(config.score_thr, MIN_MERGE_SCORE)
        canvases = iter(self.fine.predict(mosaics, score_thr=score_thr, min_detection_limit=config.max_per_img))
        results = []
        for image, coarse, layout in zip(images, coarse_results, layouts):
            canvas_predictions = [next(canvases) for _ in layout.sizes]
            predictions = stitch_predictions(layout, canvas_predictions, image.shape[1::-1], self.planner.gap)
            # A coarse detector with other classes only proposes regions.
            if self.coarse.num_classes == self.fine.num_classes and config.coarse_weight > 0:
                predictions = merge_passes(coarse, predictions, config.coarse_weight)
            results.append((predictions.select_top_k(config.score_thr, config.max_per_img), layout))
        return results

    def _plan_layout(self, image: np.ndarray, coarse: Predictions) -> Layout:
        layout = self.planner.plan_layout(coarse.rboxes, image.shape[1::-1])
        return layout._replace(sizes=np.maximum(layout.sizes, self.fine.transform.input_size or 0))


def get_planner_settings(packing: dict | None, fine: Predictor) -> dict:
    """Return ``packing`` with a default ``canvas_size``: the input size of ``fine``, so that zooms hold."""
    input_size = fine.transform.input_size
    return {**({} if input_size is None else {'canvas_size': input_size}), **(packing or {})}
