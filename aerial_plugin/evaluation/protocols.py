"""The rules of each benchmark, as settings of one scorer. ``docs/scoring.md`` describes them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from . import regions, submissions
from .tables import GroundTruthTable, ImageResult, PredictionTable

IOU_THRS = tuple(percent / 100 for percent in range(50, 100, 5))
# Ranges of the square root of a box's area, in pixels. The default splits COCO's smallest range at 16.
COCO_SIZES = dict(small=(0, 32), medium=(32, 96), large=(96, math.inf))
DEFAULT_SIZES = {'tiny': (0, 16), **COCO_SIZES, 'small': (16, 32)}
type RegionFilter = Callable[
    [PredictionTable, GroundTruthTable, Sequence[ImageResult]], tuple[PredictionTable, GroundTruthTable]
]


class Protocol(NamedTuple):
    """The rules of an evaluation. The defaults are PASCAL VOC's, on rotated rectangles, as in mmrotate."""

    iou_thrs: Sequence[float] = IOU_THRS
    eval_mode: str = 'area'
    size_ranges: Mapping[str, Sequence[float]] = {}
    # The ground truth is its minimum-area 'rectangle', its own 'polygon', or, like the predictions then, 'horizontal'.
    gt_shape: str = 'rectangle'
    # A prediction whose best ground truth is already matched may match its next best. Otherwise it is a false positive.
    matches_next_best: bool = False
    # A match needs an overlap above the threshold, not just equal to it.
    strict_threshold: bool = False
    ignores_difficult: bool = False
    class_agnostic: bool = False
    # Without a filter, an ignored region acts as a crowd of every class.
    region_filter: RegionFilter | None = None
    # AR is computed at each of these limits for each image, and AP at the largest.
    max_detections: Sequence[int] = ()
    limits_per_class: bool = False
    crowds_in_recall: bool = False
    skips_empty_images: bool = False
    # A class's weight in the mean is the number of 'image' or 'sequence' units that contain it. By default it is 1.
    class_weight_unit: str = ''
    # Sizes come from the annotated areas, and a size range includes both of its ends.
    coco_sizes: bool = False
    write_submission: submissions.SubmissionWriter | None = submissions.write_dota


_VISDRONE = Protocol(
    gt_shape='horizontal',
    matches_next_best=True,
    region_filter=regions.filter_visdrone_regions,
    max_detections=(1, 10, 100, 500),
    crowds_in_recall=True,
)
PROTOCOLS = {
    'plain': Protocol(size_ranges=DEFAULT_SIZES),
    'dota': Protocol((0.5,), '11points', gt_shape='polygon', strict_threshold=True, ignores_difficult=True),
    'visdrone-det': _VISDRONE._replace(class_weight_unit='image', write_submission=submissions.write_visdrone_det),
    'visdrone-vid': _VISDRONE._replace(
        class_weight_unit='sequence',
        limits_per_class=True,
        skips_empty_images=True,
        write_submission=submissions.write_visdrone_vid,
    ),
    'uavdt': Protocol(
        iou_thrs=(0.7,),
        gt_shape='horizontal',
        matches_next_best=True,
        class_agnostic=True,
        region_filter=regions.filter_uavdt_regions,
        write_submission=None,
    ),
    'coco': Protocol(
        eval_mode='101points',
        size_ranges=COCO_SIZES,
        gt_shape='horizontal',
        matches_next_best=True,
        max_detections=(1, 10, 100, 500),
        limits_per_class=True,
        coco_sizes=True,
        write_submission=submissions.write_coco,
    ),
}
