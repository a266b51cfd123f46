"""Adapts a stock pipeline to ``AerialDataset``, so that configs need no plugin-specific transform."""

from __future__ import annotations

from typing import Any

from mmcv.transforms import LoadAnnotations, LoadImageFromFile, TestTimeAug
from mmdet.datasets.transforms import PackDetInputs

from .loading import LoadAerialImage
from .mosaic import RotatedCropMosaic
from .packing import PackAerialInputs

_LOADER_ARGUMENTS = ('to_float32', 'color_type', 'imdecode_backend', 'ignore_empty')
_ANNOTATION_TYPES = ('LoadAnnotations', 'ConvertBoxType')


def adapt_pipeline(transforms: list[Any], blank_ignored: bool) -> None:
    """Replace ``LoadImageFromFile`` and ``PackDetInputs`` in ``transforms`` with their subclasses, in place."""
    for index, transform in enumerate(transforms):
        if type(transform) is LoadImageFromFile:
            successors = transforms[index + 1 :]
            consumers = (successor for successor in successors if type(successor).__name__ not in _ANNOTATION_TYPES)
            lazy = isinstance(next(consumers, None), RotatedCropMosaic) and not transform.ignore_empty
            arguments = {name: getattr(transform, name) for name in _LOADER_ARGUMENTS}
            transforms[index] = LoadAerialImage(blank_ignored, lazy, **arguments)
        elif type(transform) is PackDetInputs:
            transforms[index] = PackAerialInputs(transform.meta_keys)
        elif isinstance(transform, TestTimeAug):
            for subroutine in transform.subroutines:
                adapt_pipeline(subroutine.transforms, blank_ignored)


def get_loaded_box_type(transforms: list[Any]) -> str:
    """Return ``'hbox'`` if ``transforms`` load the annotations as horizontal boxes, else ``'qbox'``."""
    loaders = (transform for transform in transforms if isinstance(transform, LoadAnnotations))
    return 'hbox' if any(getattr(loader, 'box_type', None) in ('hbox', None) for loader in loaders) else 'qbox'
