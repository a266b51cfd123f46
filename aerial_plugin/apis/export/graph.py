"""One detector as an ONNX graph, from pixels to final boxes."""

from __future__ import annotations

import io
import warnings
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models import DetDataPreprocessor
from torch import Tensor, nn

from ...fileio.export import FEATURES, FUSED, GATE_INPUTS, GATE_OUTPUTS, INPUTS, OUTPUTS
from ...fileio.onnx_file import import_onnx
from ...models import AngleClsHead, ChannelsLastPreprocessor, TemporalDetector
from ...models.necks.gated_memory import GatedMemoryFusion, GateInputs
from ...ops.tracklets import NUM_MOTION_FEATURES
from ...utils.errors import InputError

OPSET = 16
# The tracklet axis of each of GATE_INPUTS.
_TRACKLET_AXES = 0, 1, 1, 0, 0


class DetectorGraph(nn.Module):
    """A traceable detector with the inputs and outputs that docs/deploy.md specifies.

    Args:
        network: A detector with an ``AngleClsHead``, or a ``TemporalDetector`` that wraps one.
        with_fusion: Include the fusion of a ``TemporalDetector``.

    Raises:
        InputError: If the head, the preprocessor or the fusion cannot be exported.
    """

    def __init__(self, network: Any, with_fusion: bool) -> None:
        super().__init__()
        is_temporal = isinstance(network, TemporalDetector)
        self.detector: Any = network.detector if is_temporal else network
        self.fusion: Any = network.fusion.method if is_temporal and with_fusion else None
        head = getattr(self.detector, 'bbox_head', self.detector)
        if not isinstance(head, AngleClsHead):
            raise InputError(f'export requires a detector with an AngleClsHead, got {type(head).__name__}')
        self.normalization = Normalization.from_preprocessor(self.detector.data_preprocessor)
        if not isinstance(self.fusion, (GatedMemoryFusion, type(None))):
            raise InputError("fusion mode 'paper' needs the next frame and cannot be exported; pass --no-fusion")

    def forward(self, images: Tensor, score_thr: Tensor, *gate_inputs: Tensor) -> tuple[Tensor, ...]:
        """Return ``OUTPUTS`` and, with fusion, ``GATE_OUTPUTS``, each level's ``FEATURES`` and each one's ``FUSED``."""
        maps, head = self.detector.extract_feat(self.normalization(images)), self.detector.bbox_head
        if self.fusion is None:
            return head.predict_in_graph(maps, score_thr)
        fused, state = self.fusion.blend_patches(maps[: len(self.fusion.strides)], GateInputs(*gate_inputs))
        predictions = head.predict_in_graph([*fused, *maps[len(fused) :]], score_thr)
        tables = (table for table, _, _ in state['backups'])
        return *predictions, state['gate_values'], state['visible_probs'], *tables, *fused

    def to_onnx(self, score_thr: float) -> Any:
        """Trace a ``ModelProto`` that requires only ``images``. The defaults are ``score_thr`` and no fusion."""
        levels = range(len(self.fusion.strides) if self.fusion else 0)
        inputs = dict(zip(INPUTS, (torch.randint(256, (2, 97, 131, 3), dtype=torch.uint8), torch.tensor(0.0))))
        axes = {'images': {0: 'batch', 1: 'height', 2: 'width'}, **{name: {0: 'found'} for name in OUTPUTS}}
        defaults, outputs = dict(score_thr=torch.tensor(score_thr)), list(OUTPUTS)
        if self.fusion:
            inputs.update(zip(GATE_INPUTS, self._build_neutral_gate_inputs(5)))
            defaults.update(zip(GATE_INPUTS, self._build_neutral_gate_inputs(1)))  # OpenVINO rejects empty defaults
            outputs += [*GATE_OUTPUTS, *map(FEATURES.format, levels)]
            axes.update({name: {axis: 'remembered'} for name, axis in zip(GATE_INPUTS, _TRACKLET_AXES)})
            axes.update({name: {0: 'remembered'} for name in GATE_OUTPUTS})
            axes.update({FEATURES.format(level): {0: f'cells_{level}'} for level in levels})
        model = trace_graph(self, inputs, [*outputs, *map(FUSED.format, levels)], axes)
        del model.graph.output[len(outputs) :]  # the fused maps were outputs only to be named
        for name, value in defaults.items():
            model.graph.initializer.append(import_onnx().numpy_helper.from_array(value.numpy(), name))
        return model

    def _build_neutral_gate_inputs(self, num_tracklets: int) -> GateInputs:
        """Return gate inputs that leave the features unchanged."""
        num_levels, channels = self.fusion.level_mask.shape
        return GateInputs(
            patches=torch.zeros(num_tracklets, 9, channels),
            cell_indices=torch.zeros(num_levels, num_tracklets, 4, dtype=torch.long),
            patch_weights=torch.zeros(num_levels, num_tracklets, 4, 9),
            cell_occupancy=torch.full((num_tracklets, 4, num_levels), torch.inf),
            motion_features=torch.zeros(num_tracklets, NUM_MOTION_FEATURES),
        )


class Normalization(NamedTuple):
    """A traceable form of a data preprocessor: ``pixels * gain + offset`` for each channel, and padding."""

    gain: list[float]
    offset: list[float]
    is_rgb: bool
    pad_size_divisor: int
    pad_value: float

    @classmethod
    def from_preprocessor(cls, preprocessor: Any) -> Normalization:
        """Read the parameters of a ``ChannelsLastPreprocessor`` or a ``DetDataPreprocessor``.

        Raises:
            InputError: For any other type.
        """
        if isinstance(preprocessor, ChannelsLastPreprocessor):
            gain, offset, is_rgb = preprocessor.gain, preprocessor.offset, preprocessor.bgr_to_rgb
        elif isinstance(preprocessor, DetDataPreprocessor):
            gain, is_rgb = 1 / getattr(preprocessor, 'std', torch.ones(3)).flatten(), preprocessor._channel_conversion
            offset = -getattr(preprocessor, 'mean', torch.zeros(3)).flatten() * gain
        else:
            raise InputError(
                f'export requires a ChannelsLastPreprocessor or DetDataPreprocessor, got {type(preprocessor).__name__}'
            )
        padding = preprocessor.pad_size_divisor, getattr(preprocessor, 'pad_value', 0)
        return cls(gain.tolist(), offset.tolist(), is_rgb, *padding)

    @property
    def pad_color(self) -> list[float]:
        """The BGR pixel that normalizes to ``pad_value``."""
        color = [(self.pad_value - offset) / gain for gain, offset in zip(self.gain, self.offset)]
        return color[::-1] if self.is_rgb else color

    def __call__(self, images: Tensor) -> Tensor:
        """Convert ``(N, H, W, 3)`` uint8 BGR images to the network's padded ``(N, 3, H, W)`` input."""
        # Runtimes vectorize arithmetic with a scalar, but not with three values.
        gain, offset = (
            torch.tensor(values if len(set(values)) > 1 else values[0]) for values in (self.gain, self.offset)
        )
        pixels = (images[..., [2, 1, 0]] if self.is_rgb else images).float() * gain + offset
        divisor = self.pad_size_divisor
        bottom, right = ((divisor - side % divisor) % divisor for side in images.shape[1:3])
        return F.pad(pixels, (0, 0, 0, right, 0, bottom), value=self.pad_value).permute(0, 3, 1, 2)


def trace_graph(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], axes: dict[str, dict[int, str]]
) -> Any:
    """Trace a module in evaluation mode.

    Args:
        module: The module to trace.
        inputs: Example arguments of its ``forward``, in order, by input name.
        outputs: The output names.
        axes: The names of the dynamic axes of each tensor.

    Returns:
        A ``ModelProto``.

    Raises:
        InputError: If torch cannot export an operator.
    """
    # The graph's data-dependent shapes and its NMS operator rely on the tracing exporter.
    options: dict[str, Any] = dict(input_names=list(inputs), output_names=outputs, dynamic_axes=axes, dynamo=False)
    onnx, file = import_onnx(), io.BytesIO()
    # The warnings concern shape checks; verification uses other shapes.
    with warnings.catch_warnings(action='ignore'), torch.no_grad():
        try:
            torch.onnx.export(module.eval(), tuple(inputs.values()), file, opset_version=OPSET, **options)  # type: ignore[arg-type]
        except torch.onnx.errors.OnnxExporterError as error:
            raise InputError(f'torch {torch.__version__} cannot export this model: {str(error)[:200]}') from None
    return onnx.load_model_from_string(file.getvalue())
