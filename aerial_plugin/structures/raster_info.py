"""What the result for an orthophoto has beside its boxes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Footprints(NamedTuple):
    """N objects in geographic coordinates."""

    corners: np.ndarray  # (N, 4, 2) longitude and latitude in WGS 84
    sides: np.ndarray  # (N, 2) length and width in meters


class RasterInfo(NamedTuple):
    """An orthophoto's size and overview, and its objects' footprints."""

    size: tuple[int, int]
    overview: np.ndarray  # the whole raster in at most 16 megapixels, BGR
    footprints: Footprints | None  # None if the file is not georeferenced
