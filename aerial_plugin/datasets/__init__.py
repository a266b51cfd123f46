"""Datasets and their transforms."""

from .aerial import AerialDataset
from .clips import ClipDataset, SequenceSampler
from .collation import stacking_collate
from .synthetic import SyntheticAerialDataset, SyntheticClipDataset
from .transforms.loading import LoadAerialImage
from .transforms.mosaic import RotatedCropMosaic
from .transforms.packing import PackAerialInputs
from .transforms.photometric import RandomColour, RandomTone
from .transforms.resize import RotatedResize

__all__ = [
    'AerialDataset',
    'ClipDataset',
    'LoadAerialImage',
    'PackAerialInputs',
    'RandomColour',
    'RandomTone',
    'RotatedCropMosaic',
    'RotatedResize',
    'SequenceSampler',
    'SyntheticAerialDataset',
    'SyntheticClipDataset',
    'stacking_collate',
]
