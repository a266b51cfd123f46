"""One interface to ONNX Runtime and OpenVINO: a session maps named input arrays to output arrays."""

from __future__ import annotations

import os
import platform
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from ..utils.dependencies import hide_module, import_extra
from ..utils.errors import InputError

RUNTIMES = ('openvino', 'onnxruntime')
type Feeds = dict[str, np.ndarray]
# Its outputs are valid only until the same thread calls it again.
Session = Callable[[Feeds], Sequence[np.ndarray]]
# Each compiled input shape holds its own feature map buffers.
_MAX_COMPILED_SHAPES = 4


class Runtime(NamedTuple):
    """A runtime's name, its device, and whether it must compute in float32."""

    name: str
    device: str = 'cpu'
    float32: bool = False

    def open_session(self, model: Any, origin: object, static_input: str | None = None) -> Session:
        """Create a session.

        Args:
            model: A ``ModelProto``.
            origin: Names the model in error messages.
            static_input: An input whose shape rarely changes. OpenVINO compiles the model for each of its shapes.

        Raises:
            InputError: If the runtime cannot load the model. The session raises it too, if a run fails.
        """
        with self._translate_errors(origin):
            if self.name == 'openvino':
                session: Session = _OpenVinoSession(model, self.float32, static_input)
            else:
                session = _open_onnxruntime_session(model, self.device)
        return self._translate_errors(origin)(session)

    @contextmanager
    def _translate_errors(self, origin: object) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # each runtime has its own exception types
            reason = ' '.join(str(error).split())[-300:]
            raise InputError(f'{origin}: {self.name} cannot run the model: {reason}') from None


def choose_runtime(name: str | None, device: str | None = None, float32: bool = False) -> Runtime:
    """Resolve and validate the runtime options.

    Args:
        name: One of ``RUNTIMES``. By default OpenVINO on an x86 CPU, if it is installed, and else ONNX Runtime.
        device: ``'cpu'``, the default, or a CUDA device for ONNX Runtime.
        float32: Disable OpenVINO's 16-bit arithmetic.

    Raises:
        InputError: If ``name`` is unknown, or the runtime does not support ``device``.
    """
    device = str(device or 'cpu')
    if name is None:
        prefers_openvino = device == 'cpu' and platform.machine() in ('x86_64', 'AMD64') or not find_spec('onnxruntime')
        name = RUNTIMES[0] if prefers_openvino and find_spec('openvino') else RUNTIMES[1]
    if name not in RUNTIMES:
        raise InputError(f'runtime must be {" or ".join(map(repr, RUNTIMES))}, got {name!r}')
    has_cuda = name == 'onnxruntime' and 'CUDAExecutionProvider' in import_onnxruntime().get_available_providers()
    if device != 'cpu' and not (device.startswith('cuda') and has_cuda):
        raise InputError(f"device {device!r} is not available in {name}; 'cuda' requires onnxruntime-gpu")
    return Runtime(name, device, float32)


def import_onnxruntime() -> Any:
    """Import ONNX Runtime and disable its telemetry, which is on by default."""
    os.environ.setdefault('ORT_DISABLE_TELEMETRY', '1')
    module = import_extra('onnxruntime', 'onnxruntime', 'an ONNX file')
    module.disable_telemetry_events()
    return module


def _get_thread_count() -> int:
    """Return torch's thread count if it is imported, else ``OMP_NUM_THREADS``, else 0 for the runtime's default."""
    if torch := sys.modules.get('torch'):
        return torch.get_num_threads()
    return int(os.environ.get('OMP_NUM_THREADS', '').partition(',')[0] or 0)


def _open_onnxruntime_session(model: Any, device: str) -> Session:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = _get_thread_count(), 3
    # Threads that spin between calls would take CPU time from decoding, and from the other pass's session.
    options.add_session_config_entry('session.force_spinning_stop', '1')
    cuda = [] if device == 'cpu' else [('CUDAExecutionProvider', dict(device_id=int(device.partition(':')[2] or 0)))]
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [*cuda, 'CPUExecutionProvider'])
    return lambda feeds: session.run(None, feeds)


@cache
def get_openvino_core() -> Any:
    """Return the process-wide core. Destroying a core unloads the CPU plugin, whose threads may still be running."""
    with hide_module('openvino_telemetry'):  # otherwise the import sends a telemetry event
        openvino = import_extra('openvino', 'openvino', 'this runtime')
    return openvino.Core()


class _OpenVinoSession:
    """Compiles the model for each input shape, which is a tenth faster, and a third with fusion."""

    def __init__(self, model: Any, float32: bool, static_input: str | None) -> None:
        self._core = get_openvino_core()
        self._model = self._core.read_model(model.SerializeToString(), b'')
        self._options: dict[str, Any] = dict(INFERENCE_NUM_THREADS=_get_thread_count(), ENABLE_CPU_PINNING=False)
        self._options.update(dict(INFERENCE_PRECISION_HINT='f32') if float32 else {})
        self._static_input = static_input
        self._get_compiled_model = lru_cache(_MAX_COMPILED_SHAPES)(self._compile_model)

    def __call__(self, feeds: Feeds) -> Sequence[np.ndarray]:
        shape = self._static_input and feeds[self._static_input].shape
        compiled, thread_state = self._get_compiled_model(shape)
        if not hasattr(thread_state, 'request'):
            thread_state.request = compiled.create_infer_request()
        return thread_state.request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()

    def _compile_model(self, shape: tuple[int, ...] | None) -> tuple[Any, threading.local]:
        model = self._model.clone()
        if shape:
            model.reshape({self._static_input: shape})
        return self._core.compile_model(model, 'CPU', self._options), threading.local()
