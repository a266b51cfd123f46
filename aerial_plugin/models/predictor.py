"""Any mmdet or mmrotate detector as a predictor of plain images."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine import ConfigDict
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..fileio.allowlist import CORE_TYPES
from ..fileio.model_config import resolve_child
from ..fileio.settings import iter_config_nodes
from ..ops import as_rboxes
from ..predictors.base import Contexts, Predictor
from ..predictors.input_transform import InputTransform
from ..structures.frame_context import FrameContext
from ..structures.predictions import Predictions
from ..utils.errors import InputError
from .detectors.wrapper import disable_gradients, override_test_cfg
from .utils import get_head_class_counts

# Pixels in one pass of the network. On a CPU a larger batch only exceeds the cache.
_CPU_BATCH_PIXELS = 1 << 19
_GPU_BATCH_PIXELS = 1 << 24


def build_detector(settings: dict, scope: str) -> Any:
    """Build the module that ``settings`` describe, resolving its type names under ``scope``."""
    if all(str(node['type']) in CORE_TYPES for node in iter_config_nodes(settings) if 'type' in node):
        scope = 'mmdet'  # they resolve alike, and mmrotate's scope would import all of its models
    with DefaultScope.overwrite_default_scope(scope):
        return MODELS.build(ConfigDict(settings))


def load_weights(network: nn.Module, weights: dict[str, Tensor], source: object, target: object) -> None:
    """Load a state dict strictly. ``source`` and ``target`` name the two in the ``InputError`` of a mismatch."""
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f'state dict of {source} does not match {target}: {str(error)[:400]}') from None


class TorchPredictor(Predictor):
    """It is no module, so that its owner chooses the names of the weights.

    Args:
        settings: A detector, given as ``UFPDetector``'s ``coarse`` is.
        role: The key of ``settings`` in its wrapper. It selects the weights of a two-pass checkpoint.

    Attributes:
        network: The detector.
        has_checkpoint: Whether ``settings`` named weights, which are loaded.
        classes: The class names in that checkpoint or config, if any.
        is_deployed: Set it if the network will never train again, which allows ``torch.inference_mode``.
    """

    def __init__(self, settings: dict, role: str) -> None:
        model, weights, self.classes = resolve_child(settings, role)
        scope = model.pop('_scope_')
        with DefaultScope.overwrite_default_scope(scope):
            self.transform = InputTransform(model.pop('transforms', ()))
        self.network = build_detector(model, scope)
        self.has_checkpoint, self.is_deployed = weights is not None, False
        if weights is not None:
            load_weights(self.network, weights, settings['checkpoint'], f'model.{role}')
            self.network._is_init = True  # else training would start by drawing new weights
        self.update_num_classes()
        versions = (node['angle_version'] for node in iter_config_nodes(model) if 'angle_version' in node)
        self.angle_version = next(versions, 'le90')
        self._box_dim = 0

    @property
    def fusion(self) -> Any:
        return getattr(self.network, 'fusion', None)

    @property
    def batch_pixels(self) -> int:
        return _CPU_BATCH_PIXELS if self.network.data_preprocessor.device.type == 'cpu' else _GPU_BATCH_PIXELS

    @property
    def box_dim(self) -> int:
        # No setting states the box type of every detector, so it is read from a prediction.
        if not self._box_dim:
            was_training = self.network.training
            self.network.eval()
            self.predict([np.zeros((128, 128, 3), np.uint8)], score_thr=0.0)
            self.network.train(was_training)
        return self._box_dim

    def predict(
        self, images: Iterable[np.ndarray], *, score_thr: float, min_detection_limit: int = 0, contexts: Contexts = ()
    ) -> list[Predictions]:
        network = override_test_cfg(self.network, score_thr, min_detection_limit)
        with torch.inference_mode() if self.is_deployed else disable_gradients():
            return [
                self._convert_instances(output.pred_instances)
                for inputs, samples in self._iter_batches(map(self.pack_image, images, contexts or repeat(None)))
                for output in network.test_step(dict(inputs=inputs, data_samples=samples))
            ]

    def update_num_classes(self) -> None:
        """Read ``num_classes`` from the heads. Loading weights changes it in a head built with ``'auto'``."""
        self.num_classes = max(get_head_class_counts(self.network).values(), default=0)

    def pack_image(self, image: np.ndarray, context: FrameContext | None = None) -> tuple[Tensor, DetDataSample]:
        """Return the ``(C, H, W)`` pixels and the data sample that a pipeline with ``transform`` would produce."""
        fields = self.transform(image)
        pixels = torch.from_numpy(np.atleast_3d(fields.pop('img'))).permute(2, 0, 1)
        sample = DetDataSample(metainfo=fields)
        if context is not None:
            sample.set_metainfo(dict(sequence=context.sequence, frame=context.frame_index))
            if context.stream is not None:
                sample.stream = context.stream
            if context.next_frame is not None:
                sample.next_frame = self.pack_image(context.next_frame)[0]
        return pixels, sample

    def _convert_instances(self, instances: InstanceData) -> Predictions:
        boxes, scores = get_box_tensor(instances.bboxes).float().cpu().numpy(), instances.scores.float().cpu().numpy()
        self._box_dim = boxes.shape[1]
        recalled = instances.recalled.float().cpu().numpy() if 'recalled' in instances else np.zeros_like(scores)
        return Predictions(as_rboxes(boxes), scores, instances.labels.cpu().numpy(), recalled)

    def _iter_batches(self, packed: Iterable[tuple[Tensor, DetDataSample]]) -> Iterator[tuple[list, list]]:
        """Batch only equal sizes, since padding would change the scores near the edge."""
        inputs: list[Tensor] = []
        samples: list[DetDataSample] = []
        max_pixels = self.batch_pixels
        for pixels, sample in packed:
            if inputs and (pixels.shape != inputs[0].shape or (len(inputs) + 1) * pixels[0].numel() > max_pixels):
                yield inputs, samples
                inputs, samples = [], []
            inputs.append(pixels)
            samples.append(sample)
        if inputs:
            yield inputs, samples
