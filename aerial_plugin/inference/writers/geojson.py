"""GeoJSON output according to RFC 7946."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...structures.detections import Detections
from ...structures.raster_info import Footprints
from ...utils.paths import write_file
from ..frames import VideoFrame
from ..sources import InputSource
from .base import ResultWriter

# In degrees, this resolves 0.1 mm.
_DECIMALS = 9


class GeoJsonWriter(ResultWriter):
    """Writes a polygon for each object of an orthophoto."""

    def list_output_paths(self, sources: Sequence[InputSource]) -> Iterable[Path]:
        return (_get_geojson_path(source) for source in sources if source.is_raster)

    def write_frame(self, source: InputSource, frame: VideoFrame, detections: Detections) -> None:
        if detections.footprints is not None:
            features = ',\n'.join(map(json.dumps, _build_features(detections, detections.footprints)))
            write_file(_get_geojson_path(source), f'{{"type": "FeatureCollection", "features": [\n{features}\n]}}\n')


def _get_geojson_path(source: InputSource) -> Path:
    return source.visualization_path.with_suffix('.geojson')


def _build_features(detections: Detections, footprints: Footprints) -> Iterator[dict]:
    corners = footprints.corners.copy()
    # A ring on the antimeridian must stay contiguous.
    corners[..., 0] = np.unwrap(corners[..., 0], period=360)
    first_edge, second_edge = (corners[:, 1:3] - corners[:, :2]).transpose(1, 2, 0)
    is_clockwise = first_edge[0] * second_edge[1] < first_edge[1] * second_edge[0]
    rings = np.where(is_clockwise[:, None, None], corners[:, ::-1], corners)[:, [0, 1, 2, 3, 0]].round(_DECIMALS)
    columns = detections.names, detections.rounded_scores, footprints.sides.round(2).tolist(), rings.tolist()
    for label, score, (length, width), ring in zip(*columns):
        properties = dict(label=label, score=score, length_m=length, width_m=width)
        yield dict(type='Feature', geometry=dict(type='Polygon', coordinates=[ring]), properties=properties)
