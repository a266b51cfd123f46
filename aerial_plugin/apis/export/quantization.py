"""INT8 quantization, as the standard QuantizeLinear and DequantizeLinear pairs that every runtime fuses."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...fileio.onnx_file import import_onnx
from ...inference.runtimes import import_onnxruntime

# Only the backbone and the neck: the head and the fusion cost little, and their errors would reach the boxes directly.
_QUANTIZED_PREFIXES = ('/backbone/', '/neck/')
_QUANTIZED_OP_TYPES = ['Conv', 'Relu', 'Add', 'Resize', 'MaxPool']


def quantize_model(model: Any, images: Iterable[np.ndarray]) -> Any:
    """Quantize the backbone and the neck of a ``ModelProto``.

    Args:
        model: A float32 graph.
        images: ``(H, W, 3)`` BGR calibration images. Activation ranges are averaged over them, which limits the effect
            of outliers.

    Returns:
        A new ``ModelProto``.
    """
    onnx, onnxruntime = import_onnx(), import_onnxruntime()
    quantization = import_module('onnxruntime.quantization')
    onnxruntime.set_default_logger_severity(3)
    feeds = (dict(images=np.ascontiguousarray(image)[None]) for image in images)
    logging.disable(logging.WARNING)  # it recommends preprocessing that tracing has already done
    try:
        with tempfile.TemporaryDirectory() as directory:
            source, target = Path(directory, 'float.onnx'), Path(directory, 'int8.onnx')
            onnx.save(model, source)
            quantization.quantize_static(
                source,
                target,
                SimpleNamespace(get_next=lambda: next(feeds, None)),  # the CalibrationDataReader protocol
                op_types_to_quantize=_QUANTIZED_OP_TYPES,
                nodes_to_quantize=[node.name for node in model.graph.node if node.name.startswith(_QUANTIZED_PREFIXES)],
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # with all 8 bits in the weights, sums overflow on CPUs without VNNI
                extra_options=dict(CalibMovingAverage=True),
            )
            return onnx.load(target)
    finally:
        logging.disable(logging.NOTSET)
