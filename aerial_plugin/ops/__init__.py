"""Maths on tensors. Nothing here touches a registry."""

from .boxes import (
    as_rboxes,
    enclose_rboxes,
    points_in_rboxes,
    quads_to_rboxes,
    rboxes_to_quads,
    rboxes_to_xyxy,
    regularize_rboxes,
    scale_rboxes,
    warp_rboxes,
)
from .iou import aligned_rotated_iou, rotated_iou, sparse_rotated_iou
from .nms import rotated_nms

__all__ = [
    'aligned_rotated_iou',
    'as_rboxes',
    'enclose_rboxes',
    'points_in_rboxes',
    'quads_to_rboxes',
    'rboxes_to_quads',
    'rboxes_to_xyxy',
    'regularize_rboxes',
    'rotated_iou',
    'rotated_nms',
    'scale_rboxes',
    'sparse_rotated_iou',
    'warp_rboxes',
]
