"""The measurements of any ONNX file that takes a batch of images."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ...fileio.export import INPUTS, OUTPUTS, is_export, read_export
from ...fileio.onnx_file import import_onnx, read_onnx
from ...inference.runtimes import Feeds, Runtime
from ...utils.errors import InputError
from .timing import time_call

# A dynamic input size is rounded up to a multiple of this, which most detectors require.
_SIZE_DIVISOR = 32


class OnnxBenchmarkModel:
    """An ONNX graph with the interface of :class:`.BenchmarkModel`. It is timed up to its outputs, whatever those are.

    Raises:
        InputError: If the graph does not take exactly one batch of 3-channel images.
    """

    def __init__(self, path: Path, runtime: Runtime) -> None:
        self._path, self._runtime, self._model = path, runtime, read_onnx(path)
        self._is_export = is_export(self._model)
        if self._is_export:
            self._model = read_export(path).extract_subgraph(INPUTS[:1], OUTPUTS)
        weight_sizes = {tensor.name: math.prod(tensor.dims) for tensor in self._model.graph.initializer}
        inputs = [value for value in self._model.graph.input if value.name not in weight_sizes]
        shapes = [[axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in inputs]  # 0 is dynamic
        shape = shapes[0] if len(shapes) == 1 else []
        if len(shape) != 4 or 3 not in (shape[1], shape[3]):
            raise InputError(f'{path} must have one input of shape (N, 3, H, W) or (N, H, W, 3), got shapes {shapes}')
        self._input_name, self._is_channels_first, self._batch_size = inputs[0].name, shape[1] == 3, shape[0]
        self._size_wh = shape[3:1:-1] if self._is_channels_first else shape[2:0:-1]
        self._dtype = import_onnx().helper.tensor_dtype_to_np_dtype(inputs[0].type.tensor_type.elem_type)
        self._session = runtime.open_session(self._model, path, self._input_name)
        self.num_parameters = sum(weight_sizes.values())

    def detect_images(self, images: Sequence[np.ndarray]) -> Any:
        """Return the graph's outputs for ``(H, W, 3)`` images."""
        return self._session(self._build_feeds(images))

    def compute_input_size(self, image: np.ndarray) -> tuple[int, ...]:
        """Return the width and height of the graph's input. A fixed size is kept, and an export pads internally."""
        padded_size = [side + -side % (1 if self._is_export else _SIZE_DIVISOR) for side in image.shape[1::-1]]
        return tuple(fixed or padded for fixed, padded in zip(self._size_wh, padded_size))

    def time_stages(self, images: Sequence[np.ndarray]) -> dict[str, float]:
        """Return the milliseconds of the preprocessing and of the graph."""
        feeds = self._build_feeds(images)
        return dict(pre=time_call(lambda: self._build_feeds(images)), graph=time_call(lambda: self._session(feeds)))

    def count_macs(self, image: np.ndarray) -> int:
        """Count the multiply-accumulates of convolutions and matrix products, for one image."""
        onnx, batch_size = import_onnx(), self._batch_size or 1
        # A copy of the graph outputs the shapes of each product's result and of its kernel or left operand.
        probe = copy.deepcopy(self._model)
        del probe.graph.output[:]
        products = [node for node in probe.graph.node if node.op_type in ('Conv', 'MatMul', 'Gemm')]
        names = [name for node in products for name in (node.output[0], node.input[node.op_type == 'Conv'])]
        for index, name in enumerate(names):
            probe.graph.node.append(onnx.helper.make_node('Shape', [name], [f'shape {index}']))
            probe.graph.output.append(
                onnx.helper.make_tensor_value_info(f'shape {index}', onnx.TensorProto.INT64, None)
            )
        shapes = (
            self._runtime.open_session(probe, self._path)(self._build_feeds([image] * batch_size)) if products else []
        )
        batch_macs = sum(
            output_shape.prod() * (operand_shape[1:].prod() if node.op_type == 'Conv' else operand_shape[-1])
            for node, output_shape, operand_shape in zip(products, shapes[::2], shapes[1::2])
        )
        return int(batch_macs // batch_size)

    def measure_peak_bytes(self, images: Sequence[np.ndarray]) -> None:
        """Return ``None``: the runtimes do not report their memory."""

    def _build_feeds(self, images: Sequence[np.ndarray]) -> Feeds:
        if self._batch_size not in (0, len(images)):
            raise InputError(f'{self._path} requires --batch-size {self._batch_size}, got {len(images)}')
        size_wh = self.compute_input_size(images[0])
        resized = [image if image.shape[1::-1] == size_wh else cv2.resize(image, size_wh) for image in images]
        if self._is_channels_first and self._dtype != np.uint8:
            batch = cv2.dnn.blobFromImages(resized, 1 / 255, swapRB=True)
        else:
            batch = np.stack(resized) if len(resized) > 1 else resized[0][None]
            batch = batch.transpose(0, 3, 1, 2) if self._is_channels_first else batch
        return {self._input_name: np.ascontiguousarray(batch, self._dtype)}
