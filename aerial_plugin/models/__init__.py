"""The registered detector components."""

from .backbones.tiny_yolo import TinyYOLOBackbone
from .data_preprocessors.channels_last import ChannelsLastPreprocessor
from .data_preprocessors.ufp import UFPPreprocessor
from .dense_heads.angle_cls_head import AngleClsHead
from .dense_heads.mp_head import MPHead
from .detectors.temporal import TemporalDetector
from .detectors.ufp import UFPDetector
from .layers import switch_to_deploy
from .losses.boiw import BoIWLoss
from .losses.quality_focal import DenseQualityFocalLoss
from .losses.rotated_iou import PlainRotatedIoULoss
from .necks.dense_upsample import DenseUpsampleNeck
from .necks.temporal_fusion import TemporalFusionNeck
from .roi_heads.mp_bbox_head import MPBBoxHead
from .task_modules.assigners import BestAnchorAssigner, NearbyTopKAssigner
from .task_modules.coders import AngleBinCoder, CellBoxCoder
from .task_modules.overlaps import PlainRotatedOverlaps

__all__ = [
    'AngleBinCoder',
    'AngleClsHead',
    'BestAnchorAssigner',
    'BoIWLoss',
    'CellBoxCoder',
    'ChannelsLastPreprocessor',
    'DenseQualityFocalLoss',
    'DenseUpsampleNeck',
    'MPBBoxHead',
    'MPHead',
    'NearbyTopKAssigner',
    'PlainRotatedIoULoss',
    'PlainRotatedOverlaps',
    'TemporalDetector',
    'TemporalFusionNeck',
    'TinyYOLOBackbone',
    'UFPDetector',
    'UFPPreprocessor',
    'switch_to_deploy',
]
