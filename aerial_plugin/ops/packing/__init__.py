"""Unified Foreground Packing and tiling, as plain functions that map image regions to positions on canvases.

Regions are ``(N, 4)`` integer xyxy arrays, and sizes are ``(width, height)``. A *zoom* is a scale factor.
"""

from .layout import GREY, Layout, pack_regions, paint_canvases, tile_layout, zoom_image
from .regions import expand_boxes, mean_sizes, merge_regions
from .strips import pack_rectangles
from .zooms import fit_zooms, stepped_zooms

__all__ = [
    'GREY',
    'Layout',
    'expand_boxes',
    'fit_zooms',
    'mean_sizes',
    'merge_regions',
    'pack_rectangles',
    'pack_regions',
    'paint_canvases',
    'stepped_zooms',
    'tile_layout',
    'zoom_image',
]
