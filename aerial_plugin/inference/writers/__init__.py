"""The output formats of ``aerial detect``. Each is a :class:`ResultWriter`."""

from .base import ResultWriter
from .geojson import GeoJsonWriter
from .images import StageVisualizationWriter, VisualizationWriter
from .labels import DotaWriter, YoloWriter
from .tables import CountsWriter, CsvWriter, JsonLinesWriter, MotWriter

# The keys are the values of ``--save``.
OPTIONAL_WRITERS = {'csv': CsvWriter, 'dota': DotaWriter, 'yolo-obb': YoloWriter}

__all__ = [
    'OPTIONAL_WRITERS',
    'CountsWriter',
    'GeoJsonWriter',
    'JsonLinesWriter',
    'MotWriter',
    'ResultWriter',
    'VisualizationWriter',
    'StageVisualizationWriter',
]
