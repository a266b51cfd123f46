"""A training step whose forward and backward passes replay as one CUDA graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from mmdet.models import SingleStageDetector
from mmengine.optim import OptimWrapper
from torch import Tensor
from torch.backends import cudnn

from ..datasets.device_crops import CropBatch, copy_to_device
from ..models import AngleClsHead, DenseQualityFocalLoss, DenseUpsampleNeck, PlainRotatedIoULoss, TinyYOLOBackbone
from ..models.dense_heads.targets import BatchTargets
from ..models.task_modules.assigners import BatchGroundTruth
from .optimizers.precision import Bf16OptimWrapper

_WARMUP_STEPS = 2


def build_targets(batch: CropBatch, capacity: int, device: torch.device) -> BatchTargets:
    """Move a batch's objects to ``device``, as a ground-truth and an ignored table of ``capacity`` rows each."""

    def build_table(is_selected: np.ndarray) -> BatchGroundTruth:
        rows = is_selected.nonzero()[0]
        # Padding is spread over the images, so that the atomic additions of its zero gradients do not contend.
        padding = np.arange(capacity - len(rows))
        rboxes = np.column_stack([padding * 8 % batch.images.shape[3], np.full((len(padding), 3), 8), padding * 0])
        columns = (
            (batch.objects.rboxes[rows], rboxes),
            (batch.objects.labels[rows], padding * 0),
            (batch.image_indices[rows], padding % len(batch.images)),
            (batch.objects.enclosing[rows], padding < 0),
            (rows >= 0, padding < 0),
        )
        return BatchGroundTruth(*(copy_to_device(np.concatenate(column), device) for column in columns))

    return BatchTargets(build_table(~batch.objects.ignored), build_table(batch.objects.ignored))


def can_capture_step(model: Any, optim_wrapper: Any) -> bool:
    """Return whether a step is known to read no value on the host, and to need no collective or loss scaling."""
    if type(model) is not SingleStageDetector or type(optim_wrapper) not in (OptimWrapper, Bf16OptimWrapper):
        return False
    head = model.bbox_head
    components = model.backbone, getattr(model, 'neck', None), head, head.loss_cls, head.loss_bbox
    expected = TinyYOLOBackbone, DenseUpsampleNeck, AngleClsHead, DenseQualityFocalLoss, PlainRotatedIoULoss
    return (
        tuple(map(type, components)) == expected
        and (head.classifier, head.loss_obj) == (None, None)
        and optim_wrapper._accumulative_counts == 1
    )


class GraphStep:
    """Trains ``model`` on one batch per call. The optimizer runs outside the graph, so any optimizer works.

    Args:
        model: A detector that :func:`can_capture_step` accepts, on a CUDA device.
        optim_wrapper: Sets the precision and updates the parameters.
        compile_function: Wraps the layers, as ``torch.compile`` does.
    """

    def __init__(
        self, model: SingleStageDetector, optim_wrapper: OptimWrapper, compile_function: Callable[[Callable], Callable]
    ) -> None:
        self.model = model
        self.optim_wrapper = optim_wrapper
        self._compute_maps = compile_function(lambda inputs: model.bbox_head(model.extract_feat(inputs)))
        self._shapes: tuple[torch.Size, ...] = ()
        self._pending_losses: tuple[Tensor, torch.cuda.Event] | None = None

    def __call__(self, images: Tensor, targets: BatchTargets) -> dict[str, float]:
        """Queue a step. Return the losses of the previous one, so that the host never leaves the device idle."""
        if self._shapes != (shapes := (images.shape, *(table.rboxes.shape for table in targets))):
            self._shapes = shapes
            self._capture_graph(images, targets)
        self._images.copy_(images)
        for static_table, table in zip(self._targets, targets):
            for static_column, column in zip(static_table, table):
                static_column.copy_(column)
        self._graph.replay()
        self.optim_wrapper.step()
        current = self._losses.to('cpu', non_blocking=True), torch.cuda.current_stream().record_event()
        (losses, event), self._pending_losses = self._pending_losses or current, current
        event.synchronize()
        return dict(zip(self._loss_names, losses.tolist()))

    def compute_gradients(self, images: Tensor, targets: BatchTargets) -> dict[str, Tensor]:
        """Run the forward and backward passes, and return the losses."""
        with self.optim_wrapper.optim_context(self.model):
            inputs = self.model.data_preprocessor(dict(inputs=images), True)['inputs']
            score_maps, box_maps = self._compute_maps(inputs)
            # A graph reads these cached priors by address, so they must outlive their cache entry.
            self._grid = self.model.bbox_head.get_prior_grid(score_maps)
            total, losses = self.model.parse_losses(self.model.bbox_head.loss_by_targets(score_maps, box_maps, targets))
        total.backward()
        return {name: value.detach() for name, value in losses.items()}

    def _capture_graph(self, images: Tensor, targets: BatchTargets) -> None:
        """Record the passes, with the arguments as their input buffers. Each replay overwrites the gradients."""
        self._images, self._targets = images, targets
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # Compilation and cuDNN's choice of algorithms must precede the capture.
        was_benchmarking, cudnn.benchmark = cudnn.benchmark, not cudnn.deterministic
        with torch.cuda.stream(stream):
            for _ in range(_WARMUP_STEPS):
                self.compute_gradients(self._images, self._targets)
                self.model.zero_grad()
            self._graph = torch.cuda.CUDAGraph()
            # Decoding threads allocate pinned memory meanwhile.
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode='thread_local'):
                losses = self.compute_gradients(self._images, self._targets)
                self._loss_names, self._losses = list(losses), torch.stack(list(losses.values()))
        torch.cuda.current_stream().wait_stream(stream)
        cudnn.benchmark = was_benchmarking
