"""The base class of detectors that wrap other detectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np
import torch
from mmengine import ConfigDict
from mmengine.model import BaseDataPreprocessor, BaseModel
from torch import Tensor, nn


class IdentityPreprocessor(BaseDataPreprocessor):
    """Leaves the pixels unchanged and on the CPU. The wrapped detectors do their own preprocessing."""

    def forward(self, data: dict, training: bool = False) -> dict:
        for sample, image in zip(data.get('data_samples') or (), data['inputs']):
            sample.set_metainfo(dict(pad_shape=tuple(image.shape[1:])))  # mmdet's get_flops.py reads it
        return data


class BaseDetectorWrapper(BaseModel):
    """The weights of the module ``MAIN_MODULE`` have no prefix, as in a plain detector's checkpoint.

    Args:
        init_cfg: As in ``BaseModule``.
        backbone: Must be empty. A config sets it because mmdet's ``init_detector`` reads ``model.backbone``.
    """

    MAIN_MODULE: str
    # The names of the modules that stay in evaluation mode.
    frozen_modules: Sequence[str] = ()

    def __init__(self, init_cfg: dict | list[dict] | None, backbone: dict | None) -> None:
        if backbone:
            raise ValueError(f'model.backbone must be empty, got {backbone}; set model.{self.MAIN_MODULE}.backbone')
        super().__init__(IdentityPreprocessor(), init_cfg)
        self._register_state_dict_hook(_drop_main_prefix)

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = 'tensor') -> Any:
        """Dispatch on ``mode``, as mmdet's detectors do.

        Args:
            inputs: ``(C, H, W)`` images as the pipeline packs them, in a list or stacked.
            data_samples: One for each image.
            mode: ``'loss'``, ``'predict'``, or ``'tensor'`` for the raw outputs of one pass of each wrapped detector.
        """
        if mode == 'tensor':
            detectors = [getattr(self, self.MAIN_MODULE), getattr(self, 'fine', None)]
            return tuple(
                detector(detector.data_preprocessor(dict(inputs=list(inputs)))['inputs'], data_samples, mode)
                for detector in detectors
                if detector is not None
            )
        if mode not in ('loss', 'predict'):
            raise ValueError(f"mode must be 'loss', 'predict' or 'tensor', got {mode!r}")
        return getattr(self, mode)(inputs, data_samples)

    def freeze_module(self, name: str) -> None:
        """Keep the parameters and norm statistics of the submodule ``name`` fixed in training."""
        self.frozen_modules = (*self.frozen_modules, name)
        getattr(self, name).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> BaseDetectorWrapper:
        super().train(mode)
        for name in self.frozen_modules:
            getattr(self, name).eval()
        return self

    def _load_from_state_dict(self, weights: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        for name in [name for name in weights if name.startswith(prefix)]:
            if name[len(prefix) :].partition('.')[0] not in self._modules:
                weights[f'{prefix}{self.MAIN_MODULE}.{name[len(prefix) :]}'] = weights.pop(name)
        super()._load_from_state_dict(weights, prefix, *arguments)


def _drop_main_prefix(module: BaseDetectorWrapper, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    main_prefix = f'{prefix}{module.MAIN_MODULE}.'
    for name in [name for name in weights if name.startswith(main_prefix)]:
        weights[prefix + name[len(main_prefix) :]] = weights.pop(name)


@contextmanager
def disable_gradients() -> Iterator[None]:
    """Apply ``torch.no_grad`` inside a training step, where autocast would cache weight copies without gradients."""
    with torch.no_grad():
        yield
    torch.clear_autocast_cache()


def convert_to_image(pixels: Tensor) -> np.ndarray:
    """Convert ``(C, H, W)`` pixels to a contiguous ``(H, W, C)`` array."""
    array = pixels.cpu().permute(1, 2, 0).numpy()
    # OpenCV interleaves planes several times as fast as NumPy.
    return array if array.flags.c_contiguous else cv2.merge(list(array.transpose(2, 0, 1)))


def override_test_cfg(module: Any, score_thr: float, min_detection_limit: int = 0) -> Any:
    """Return a shallow copy of a detector or head with another ``test_cfg``. Modifying it would affect other threads.

    Args:
        module: It is returned itself if nothing changes.
        score_thr: Replaces that of every head except a proposal network.
        min_detection_limit: A lower ``max_per_img`` or ``nms_pre`` is raised to this.
    """
    attributes = vars(module)
    test_cfg = attributes.get('test_cfg')
    overrides = {} if test_cfg is None or test_cfg.get('score_thr') == score_thr else dict(score_thr=score_thr)
    # A detector without NMS selects a fixed number of boxes.
    for key in ('max_per_img', 'nms_pre') if test_cfg and 'nms' in test_cfg else ():
        if 0 < test_cfg.get(key, 0) < min_detection_limit:
            overrides[key] = min_detection_limit
    submodules = {
        name: override_test_cfg(submodule, 0.0 if name == 'rpn_head' else score_thr, min_detection_limit)
        for name, submodule in attributes['_modules'].items()
        if isinstance(submodule, nn.ModuleList) and 'head' in name or 'test_cfg' in getattr(submodule, '__dict__', ())
    }
    if not overrides and all(submodule is attributes['_modules'][name] for name, submodule in submodules.items()):
        return module
    module_copy = object.__new__(type(module))
    vars(module_copy).update(attributes, _modules={**attributes['_modules'], **submodules})
    if overrides:
        vars(module_copy)['test_cfg'] = ConfigDict(test_cfg, **overrides)
    return module_copy
