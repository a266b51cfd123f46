"""The inference modes: one pass, tiles, two passes, or a choice among them for each image."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..fileio.images import check_image_size
from ..predictors.base import Contexts, Predictor
from ..predictors.stitching import merge_passes
from ..predictors.tiling import OVERLAP, detect_tiled, detect_whole, detect_whole_or_tiled
from ..predictors.two_pass import TwoPassPipeline
from ..structures.detections import Stages
from ..structures.frame_context import FrameContext
from ..structures.predictions import Predictions
from ..utils.errors import InputError
from .loading import LoadedModel

MODES = ('auto', 'whole', 'tile', 'ufp')
_MAX_SCALE = 8
_MIN_TILE_SIZE = 64
_MAX_OVERLAP = 0.75
# Mode 'auto' measures object sizes on the boxes above this score, whatever the output threshold is.
_CONFIDENT_SCORE = 0.4
# A second pass needs at least this much more resolution than the first to be worth its time.
_MIN_SCALE_GAIN = 1.4
# Stock detectors miss many objects that are smaller than this in their input.
_STOCK_RELIABLE_SIZE = 32
_MAX_UNDERSIZED_FRACTION = 0.25


class ModeResult(NamedTuple):
    """An image's predictions, and the mode that produced them."""

    predictions: Predictions
    mode: str
    stages: Stages | None = None


@dataclass(frozen=True)
class InferenceMode(ABC):
    """A strategy for running a model on images.

    Attributes:
        pipeline: The model's predictors, and its output threshold.
        scale: The factor by which images are resized first, if it is not the mode's choice.
    """

    pipeline: TwoPassPipeline
    scale: float | None = None

    @abstractmethod
    def detect_images(self, images: Sequence[np.ndarray], contexts: Contexts = ()) -> list[ModeResult]:
        """Detect in ``(H, W, 3)`` images. With ``contexts`` they are video frames, which the first pass may fuse."""

    @property
    def single_pass_predictor(self) -> Predictor:
        """The predictor that was trained on unpacked images, if it has all the classes."""
        coarse, fine = self.pipeline.coarse, self.pipeline.fine
        return coarse if coarse.num_classes == fine.num_classes else fine

    def lower_score_thr(self, score_thr: float) -> Self:
        """Return a mode that also reports the boxes above ``score_thr``."""
        return replace(self, pipeline=self.pipeline.replace_score_thr(min(score_thr, self.pipeline.config.score_thr)))


@dataclass(frozen=True)
class WholeMode(InferenceMode):
    """One pass over each image."""

    min_detection_limit: int = 0

    def detect_images(self, images: Sequence[np.ndarray], contexts: Contexts = ()) -> list[ModeResult]:
        scale = self.scale or 1
        for image in images if scale > 1 else ():
            check_image_size(
                round(image.shape[1] * scale), round(image.shape[0] * scale), f'the image at scale {scale:g}'
            )
        limits = self.pipeline.config.score_thr, self.min_detection_limit
        results = detect_whole(self.single_pass_predictor, images, [scale] * len(images), *limits, contexts)
        return [ModeResult(predictions, 'whole') for predictions in results]


@dataclass(frozen=True)
class TileMode(InferenceMode):
    """One pass over each tile of each image."""

    tile_size: int | None = None
    overlap: float = OVERLAP

    def detect_images(self, images: Sequence[np.ndarray], contexts: Contexts = ()) -> list[ModeResult]:
        config = self.pipeline.config
        options = self.scale or 1, config.score_thr, config.max_per_img, self.tile_size, self.overlap
        return [ModeResult(detect_tiled(self.single_pass_predictor, image, *options), 'tile') for image in images]


class UFPMode(InferenceMode):
    """A coarse pass over each image, and a fine pass over the packed regions."""

    def detect_images(self, images: Sequence[np.ndarray], contexts: Contexts = ()) -> list[ModeResult]:
        return _run_fine_pass(self.pipeline, images, self.pipeline.run_coarse_pass(images, self.scale, contexts))


class SinglePassAutoMode(InferenceMode):
    """Mode 'auto' for a plain detector. Its smallest reliable size is unknown, so no image is downscaled for speed."""

    def detect_images(self, images: Sequence[np.ndarray], contexts: Contexts = ()) -> list[ModeResult]:
        predictor, score_thr = self.single_pass_predictor, self.pipeline.config.score_thr
        if predictor.transform.input_size is None:
            modes = ['tile' if predictor.is_too_large(image, 1) else 'whole' for image in images]
            results = detect_whole_or_tiled(predictor, images, [1] * len(images), score_thr, 0, contexts)
            return list(map(ModeResult, results, modes))
        results = predictor.predict(images, score_thr=min(score_thr, _CONFIDENT_SCORE), contexts=contexts)
        return list(map(self._refine_predictions, images, results))

    def _refine_predictions(self, image: np.ndarray, predictions: Predictions) -> ModeResult:
        """Add a tiled pass if the detector's own resizing has made the objects too small."""
        input_scale, mode = self.single_pass_predictor.transform.compute_scale(image), 'whole'
        sizes = _compute_confident_sizes(predictions) * input_scale
        if input_scale * _MIN_SCALE_GAIN < 1 and (not len(sizes) or np.median(sizes) < _STOCK_RELIABLE_SIZE):
            ((tiled, mode, _),) = TileMode(self.pipeline).detect_images([image])
            predictions = merge_passes(predictions, tiled, 1.0)
        return ModeResult(predictions.select_top_k(self.pipeline.config.score_thr), mode)


class TwoPassAutoMode(InferenceMode):
    """Mode 'auto' for a two-pass model: the coarse pass's object sizes decide how much more resolution follows."""

    def detect_images(self, images: Sequence[np.ndarray], contexts: Contexts = ()) -> list[ModeResult]:
        contexts = contexts or [None] * len(images)
        scales = list(map(self._choose_first_scale, images, contexts))
        results = self._run_first_pass(images, scales, contexts)
        return list(map(self._refine_predictions, images, scales, results, contexts))

    def _choose_first_scale(self, image: np.ndarray, context: FrameContext | None) -> float:
        scale = self.pipeline.compute_coarse_scale(image)
        # A pass at nearly full scale would save little, and might have to be repeated.
        return 1 if scale * _MIN_SCALE_GAIN > 1 or (context and context.stream.needs_full_scale) else scale

    def _run_first_pass(
        self, images: Sequence[np.ndarray], scales: Sequence[float], contexts: Contexts
    ) -> list[Predictions]:
        config = self.pipeline.config
        score_thr = min(config.score_thr, config.coarse_thr, _CONFIDENT_SCORE)
        return detect_whole_or_tiled(self.pipeline.coarse, images, scales, score_thr, config.max_per_img, contexts)

    def _refine_predictions(
        self, image: np.ndarray, scale: float, first: Predictions, context: FrameContext | None
    ) -> ModeResult:
        """Run whatever passes the first one, at ``scale``, leaves necessary."""
        pipeline, config = self.pipeline, self.pipeline.config
        input_scale, coarse = pipeline.coarse.transform.compute_scale(image), first.select_top_k(config.coarse_thr)
        if scale < 1:
            if input_scale >= 1 and self._has_reliable_sizes(first, scale / _MIN_SCALE_GAIN):
                return ModeResult(first.select_top_k(config.score_thr), 'whole')
            if not config.prefer_single_pass and self._has_reliable_sizes(first, scale * input_scale):
                (result,) = _run_fine_pass(self.lower_score_thr(_CONFIDENT_SCORE).pipeline, [image], [coarse])
                # The fine pass may find smaller objects, of which the coarse one has missed others.
                if self._has_reliable_sizes(result.predictions, scale * input_scale):
                    return result._replace(predictions=result.predictions.select_top_k(config.score_thr))
            return self._refine_predictions(image, 1, self._run_first_pass([image], [1], [context])[0], context)
        if context:  # a change of scale resets the fusion, so a video returns to the coarse scale only with a margin
            coarse_scale = pipeline.compute_coarse_scale(image) * input_scale
            context.stream.needs_full_scale = not self._has_reliable_sizes(first, coarse_scale / _MIN_SCALE_GAIN)
        is_sufficient = self._has_reliable_sizes(first, _MIN_SCALE_GAIN if config.prefer_single_pass else 1)
        if input_scale >= 1 and (is_sufficient or not len(_compute_confident_sizes(first))):
            return ModeResult(first.select_top_k(config.score_thr), 'whole')
        return _run_fine_pass(pipeline, [image], [coarse])[0]

    def _has_reliable_sizes(self, predictions: Predictions, scale: float) -> bool:
        """Return whether there are confident boxes, and enough of them reach ``reliable_size`` pixels at ``scale``."""
        sizes = _compute_confident_sizes(predictions) * scale
        return len(sizes) > 0 and bool(np.mean(sizes < self.pipeline.config.reliable_size) < _MAX_UNDERSIZED_FRACTION)


def build_mode(
    model: LoadedModel, mode: str, scale: float | None, tile_size: int | None, overlap: float
) -> InferenceMode:
    """Build an inference mode. :class:`.Detector` describes the arguments.

    Raises:
        InputError: If an argument is out of range, or does not apply to ``mode``.
    """
    if mode not in MODES:
        raise InputError(f'mode must be one of {", ".join(MODES)}, got {mode!r}')
    if scale is not None and not 0 < scale <= _MAX_SCALE:
        raise InputError(f'scale must be > 0 and <= {_MAX_SCALE}, got {scale}')
    if tile_size is not None and tile_size < _MIN_TILE_SIZE:
        raise InputError(f'tile_size must be >= {_MIN_TILE_SIZE}, got {tile_size}')
    if not 0 <= overlap <= _MAX_OVERLAP:
        raise InputError(f'overlap must be from 0 to {_MAX_OVERLAP}, got {overlap}')
    pipeline = model.pipeline
    if mode == 'tile':
        return TileMode(pipeline, scale, tile_size, overlap)
    if tile_size is not None or overlap != OVERLAP:
        raise InputError(f"tile_size and overlap require mode 'tile', got mode={mode!r}")
    if mode == 'auto':
        if scale is not None:
            raise InputError(f"scale={scale:g} requires mode 'whole', 'tile' or 'ufp', got mode='auto'")
        if model.has_fine_network:
            return UFPMode(pipeline)
        return TwoPassAutoMode(pipeline) if model.is_two_pass else SinglePassAutoMode(pipeline)
    min_detection_limit = pipeline.config.max_per_img if model.is_two_pass else 0
    result = UFPMode(pipeline, scale) if mode == 'ufp' else WholeMode(pipeline, scale, min_detection_limit)
    if scale is not None and (input_size := result.single_pass_predictor.transform.input_size):
        raise InputError(f"scale={scale:g} requires mode 'tile', since this model resizes images to {input_size}")
    return result


def _run_fine_pass(
    pipeline: TwoPassPipeline, images: Sequence[np.ndarray], coarse_results: Sequence[Predictions]
) -> list[ModeResult]:
    return [
        ModeResult(predictions, 'ufp', Stages(coarse.rboxes, layout))
        for (predictions, layout), coarse in zip(pipeline.run_fine_pass(images, coarse_results), coarse_results)
    ]


def _compute_confident_sizes(predictions: Predictions) -> np.ndarray:
    return np.sqrt(predictions.rboxes[predictions.scores > _CONFIDENT_SCORE, 2:4].prod(1))
