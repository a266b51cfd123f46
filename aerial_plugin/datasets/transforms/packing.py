"""The transform that packs a sample for the model."""

from __future__ import annotations

import numpy as np
import torch
from mmdet.datasets.transforms import PackDetInputs
from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import TRANSFORMS

_EXTRA_META_KEYS = ('sequence', 'frame', 'source_labels')


@TRANSFORMS.register_module()
class PackAerialInputs(PackDetInputs):
    """``mmdet.PackDetInputs`` that also keeps these fields. ``AerialDataset`` substitutes it for the stock one.

    - ``sequence`` and ``frame`` in the metainfo, and in testing ``source_labels``, for ``AerialMetric``.
    - ``gt_instances.enclosing``, if any annotation is horizontal: those boxes only enclose their objects.
    """

    def transform(self, results: dict) -> dict:
        """Return ``inputs`` and ``data_samples``."""
        results.setdefault('scale_factor', (1.0, 1.0))  # stock heads require it, even without a resize
        packed = super().transform(results)
        sample = packed['data_samples']
        sample.set_metainfo({key: results[key] for key in _EXTRA_META_KEYS if key in results})
        if 'gt_enclosing' in results and 'gt_bboxes' in results:
            positive_rows = results['gt_ignore_flags'] == 0 if 'gt_ignore_flags' in results else slice(None)
            sample.gt_instances.enclosing = torch.from_numpy(get_enclosing_flags(results)[positive_rows])
        return packed


def get_enclosing_flags(results: dict) -> np.ndarray:
    """Return the ``(N,)`` mask of the ``gt_bboxes`` that only enclose their objects."""
    num_boxes, flags = len(results['gt_bboxes']), results.get('gt_enclosing')
    if flags is not None and len(flags) == num_boxes:
        return flags
    # Stock transforms drop and add boxes without updating the flags. Every box encloses its object, so True is safe.
    return np.full(num_boxes, flags is not None or get_box_tensor(results['gt_bboxes']).shape[1] == 4)
