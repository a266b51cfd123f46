"""A predictor that runs a network of an ONNX export."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

import cv2
import numpy as np

from ..fileio.export import FEATURES, GATE_INPUTS, GATE_OUTPUTS, INPUTS, OUTPUTS, PREFIXES, Export
from ..ops import regularize_rboxes, scale_rboxes
from ..ops.similarity import make_thumbnail
from ..predictors.base import Contexts, Predictor
from ..predictors.input_transform import InputTransform
from ..structures.frame_context import FrameContext
from ..structures.predictions import Predictions
from .runtimes import Runtime, Session


class OnnxPredictor(Predictor):
    """Run an exported network on one image at a time.

    Args:
        export: The validated file.
        role: ``'coarse'`` or ``'fine'``.
        runtime: Runs the graph.

    Raises:
        InputError: If ``runtime`` cannot run the graph.
    """

    batch_pixels, box_dim = 0, 5

    def __init__(self, export: Export, role: str, runtime: Runtime) -> None:
        self._settings = settings = export.settings.model[role]
        self._export, self._runtime, self._prefix = export, runtime, PREFIXES[role]
        self.transform = _build_transform(settings['transforms'], export.settings.scope)
        self.num_classes, self.angle_version = settings['num_classes'], settings['angle_version']
        self._max_per_img, self._size_divisor = settings['max_per_img'], settings['pad_size_divisor']
        self._pad_color = settings['pad_colour']
        self._has_static_shape, self._get_session = True, lru_cache(self._open_session)
        self._get_session(False)

    @cached_property
    def fusion(self) -> Any:
        """The module that maintains the tracklets, or ``None``. Its weights are unused: the graph has the gate's."""
        if 'fusion' not in self._settings:
            return None
        from ..models import TemporalFusionNeck

        return TemporalFusionNeck(**self._settings['fusion']).requires_grad_(False)

    def copy_for_mosaics(self) -> OnnxPredictor:
        """Return a predictor with the same network, for images whose size keeps changing."""
        predictor = copy.copy(self)
        predictor._has_static_shape, predictor._get_session = False, lru_cache(predictor._open_session)
        return predictor

    def predict(
        self, images: Iterable[np.ndarray], *, score_thr: float, min_detection_limit: int = 0, contexts: Contexts = ()
    ) -> list[Predictions]:
        results, limit = [], max(self._max_per_img, min_detection_limit) if self._max_per_img > 0 else None
        for image, context in zip(images, contexts or repeat(None)):
            fields = self.transform(image)
            if context is not None and self.fusion is not None:
                predictions = self._predict_fused(fields['img'], context, image.shape, score_thr, limit)
            else:
                predictions, _ = self._run_graph(fields['img'], score_thr, limit)
            scale_x, scale_y = fields['scale_factor']
            if (scale_x, scale_y) != (1, 1):
                rboxes = scale_rboxes(predictions.rboxes, 1 / scale_x, 1 / scale_y)
                predictions = predictions._replace(rboxes=regularize_rboxes(rboxes, self.angle_version))
            results.append(predictions)
        return results

    def _run_graph(
        self, pixels: np.ndarray, score_thr: float, limit: int | None, gate_inputs: Sequence[np.ndarray] = ()
    ) -> tuple[Predictions, list[np.ndarray]]:
        """Return at most ``limit`` predictions, and the fusion's outputs."""
        inputs = self._pad_image(pixels)[None], np.array(score_thr, np.float32), *gate_inputs
        feeds = {self._prefix + name: value for name, value in zip((*INPUTS, *GATE_INPUTS), inputs)}
        rboxes, scores, labels, *fusion_outputs = self._get_session(bool(gate_inputs))(feeds)
        rboxes, scores, labels = rboxes[:limit].copy(), scores[:limit].copy(), labels[:limit].astype(np.int64)
        return Predictions(rboxes, scores, labels, np.zeros_like(scores)), fusion_outputs

    def _pad_image(self, pixels: np.ndarray) -> np.ndarray:
        """Pad to the size divisor, which the graph would do far more slowly."""
        bottom, right = (-side % self._size_divisor for side in pixels.shape[:2])
        if not bottom and not right:
            return np.ascontiguousarray(pixels)
        return cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=self._pad_color)

    def _predict_fused(
        self, pixels: np.ndarray, context: FrameContext, source_shape: tuple, score_thr: float, limit: int | None
    ) -> Predictions:
        import torch

        from ..models.necks.gated_memory import MIN_TRACKLET_SCORE

        stream, method, thumbnail = context.stream, self.fusion.method, make_thumbnail(pixels)
        state = stream.advance_frame(context.sequence, context.frame_index, (pixels.shape, source_shape))
        state = method.propagate_state(self.fusion.reset_at_scene_cut(state, thumbnail), thumbnail)
        pixels = self._pad_image(pixels)
        levels = np.array(
            [[stride, *(-(-side // stride) for side in pixels.shape[1::-1])] for stride in method.strides]
        )
        gate_inputs = [values.numpy() for values in method.build_gate_inputs(state, levels)]
        predictions, outputs = self._run_graph(pixels, min(score_thr, MIN_TRACKLET_SCORE), limit, gate_inputs)
        gate_values, visible_probs, *tables = map(torch.from_numpy, outputs)
        features = [table.view(1, h, w, -1).permute(0, 3, 1, 2) for table, (_, w, h) in zip(tables, levels)]
        state = state._replace(gate_values=gate_values, visible_probs=visible_probs)
        stream.fusion_state, recalled = method.update_state(state, features, *map(torch.from_numpy, predictions[:2]))
        return predictions._replace(recalled=recalled.numpy()).select_top_k(score_thr)

    def _open_session(self, is_fused: bool) -> Session:
        inputs, outputs = ([self._prefix + name for name in names] for names in (INPUTS, OUTPUTS[:3]))
        if is_fused:
            inputs += GATE_INPUTS
            outputs += [*GATE_OUTPUTS, *map(FEATURES.format, range(len(self.fusion.method.strides)))]
        subgraph = self._export.extract_subgraph(inputs, outputs)
        return self._runtime.open_session(subgraph, self._export.path, inputs[0] if self._has_static_shape else None)


def _build_transform(steps: Sequence[dict], scope: str) -> InputTransform:
    if not steps:
        return InputTransform(())
    from mmengine.registry import DefaultScope

    with DefaultScope.overwrite_default_scope(scope):
        return InputTransform(steps)
