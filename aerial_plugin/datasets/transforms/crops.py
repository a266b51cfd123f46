"""The geometry of random crops, for one sample or a whole batch. T is the number of crops."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from mmdet.structures.bbox import get_box_tensor

from ...ops import aligned_rotated_iou, as_rboxes, regularize_rboxes, warp_rboxes
from ...structures.ground_truth import GroundTruth
from .packing import get_enclosing_flags

# Objects with a smaller fraction inside the crop are dropped. For ignored objects the threshold is 1% of this.
_MIN_VISIBLE_FRACTION = 0.05
# ``min_size`` never applies to a scale factor above this.
_MAX_UNDERSIZED_SCALE = 0.9


class Crops(NamedTuple):
    """The geometry of T crops."""

    tiles: np.ndarray  # (T, 4): xyxy on the canvas
    matrices: np.ndarray  # (T, 2, 3): from the image to the canvas
    levels: np.ndarray  # (T,): the pyramid level to warp from; each level halves the image
    min_sizes: np.ndarray  # (T,): RotatedCropMosaic.min_size
    min_visible: np.ndarray  # (T,): RotatedCropMosaic.min_visible

    def compute_pixel_matrices(self) -> np.ndarray:
        """Return ``(T, 2, 3)`` matrices from the pixel indices of a canvas to those of the pyramid level."""
        linear = np.linalg.inv(self.matrices[..., :2]) / 2.0 ** self.levels[:, None, None]
        # Pixel centers are at integer indices, but at half-integers in box coordinates.
        return np.concatenate([linear, linear @ (0.5 - self.matrices[..., 2:]) - 0.5], 2)


def extract_objects(results: dict) -> GroundTruth:
    """Return the objects in a pipeline's ``results``, with their boxes as rboxes."""
    rboxes = as_rboxes(get_box_tensor(results['gt_bboxes'])).numpy()
    return GroundTruth(rboxes, results['gt_bboxes_labels'], results['gt_ignore_flags'], get_enclosing_flags(results))


def concat_tables[Table: (GroundTruth, Crops)](tables: Iterable[Table]) -> Table:
    """Concatenate one or more tables of one type, column by column."""
    first_table, *other_tables = tables
    return type(first_table)(*map(np.concatenate, zip(first_table, *other_tables)))


def compute_pyramid_levels(scale_factors: np.ndarray) -> np.ndarray:
    """Return the pyramid levels from which ``scale_factors`` downscale by at most 2, which avoids aliasing."""
    return np.ceil(-np.log2(scale_factors) - 1 - 1e-9).clip(min=0).astype(int)


def halve_image(image: np.ndarray) -> np.ndarray:
    """Average each 2x2 block of pixels. An odd last row or column is repeated."""
    height, width = image.shape[:2]
    if height % 2 or width % 2:
        image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def warp_objects(objects: GroundTruth, crop_indices: np.ndarray, crops: Crops) -> tuple[GroundTruth, np.ndarray]:
    """Transform objects from image to canvas coordinates.

    Args:
        objects: N objects in image coordinates.
        crop_indices: ``(N,)``, each object's row in ``crops``.
        crops: The geometry of each crop.

    Returns:
        The objects in view, with ``le90`` boxes, and their crop indices. Truncated and undersized ones are ignored.
    """
    warped = warp_rboxes(objects.rboxes, crops.matrices[crop_indices].astype(np.float32))
    visibility = aligned_rotated_iou(warped, as_rboxes(crops.tiles[crop_indices].astype(np.float32)), 'iof')
    rboxes = regularize_rboxes(warped)
    areas, source_areas = rboxes[:, 2:4].prod(1), objects.rboxes[:, 2:4].prod(1)
    min_areas = np.minimum(crops.min_sizes[crop_indices] ** 2, _MAX_UNDERSIZED_SCALE**2 * source_areas)
    ignored = objects.ignored | (visibility < crops.min_visible[crop_indices]) | (areas < min_areas)
    in_view = visibility > np.where(objects.ignored, _MIN_VISIBLE_FRACTION / 100, _MIN_VISIBLE_FRACTION)
    return objects._replace(rboxes=rboxes, ignored=ignored).select_rows(in_view), crop_indices[in_view]
