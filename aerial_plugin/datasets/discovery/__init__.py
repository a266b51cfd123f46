"""Locating the images and label files of a dataset, and assigning them to splits."""

from .dataset_index import NO_LABELS, DatasetIndex, SplitFiles
from .listing import File

__all__ = ['NO_LABELS', 'File', 'DatasetIndex', 'SplitFiles']
