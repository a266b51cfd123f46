"""Resizing that keeps rotated boxes aligned with their objects."""

from __future__ import annotations

from mmdet.datasets.transforms import Resize
from mmengine.registry import TRANSFORMS
from mmrotate.structures.bbox import RotatedBoxes

from ...ops import regularize_rboxes, scale_rboxes


@TRANSFORMS.register_module()
class RotatedResize(Resize):
    """``mmdet.Resize`` with a fix: the stock one rotates ``RotatedBoxes`` incorrectly if the aspect ratio changes."""

    def _resize_bboxes(self, results: dict) -> None:
        boxes = results.get('gt_bboxes')
        if isinstance(boxes, RotatedBoxes):
            resized = scale_rboxes(boxes.tensor, *results['scale_factor'])
            results['gt_bboxes'] = RotatedBoxes(regularize_rboxes(resized))
        else:
            super()._resize_bboxes(results)
