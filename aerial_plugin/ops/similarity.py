"""The similarity of two frames and the camera motion between them, computed on grayscale thumbnails."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

# Sufficient for an alignment error of 0.2 source pixels.
_THUMBNAIL_PIXELS = 1 << 15
_AFFINE_GRID_WH, _HOMOGRAPHY_GRID_WH = (7, 5), (14, 9)
_FLOW_OPTIONS = dict(winSize=(11, 11), criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02))
# An affine fit needs this many points within this many thumbnail pixels. Unrelated frames have fewer.
_MIN_INLIERS, _MAX_INLIER_ERROR = 10, 0.75
_MAX_SCALE_CHANGE = 0.25
# Adjacent real frames had a Bhattacharyya coefficient of 0.94 or more; most unrelated images have less.
CUT_SIMILARITY = 0.93


@dataclass(eq=False)
class Thumbnail:
    """A grayscale frame, downscaled by an integer factor."""

    pixels: np.ndarray  # (H, W) uint8
    downscale_factor: int
    histogram: np.ndarray  # (256,), normalized to a sum of 1
    # The last motion estimate into this frame, and the previous pixels that it refers to. A reference to the previous
    # Thumbnail would keep all frames of the stream alive.
    _cached_motion: tuple[np.ndarray, np.ndarray | None] | None = field(default=None, init=False, repr=False)

    def is_equal(self, other: Thumbnail) -> bool:
        """Return whether ``other`` has the same pixels and downscale factor."""
        return self.downscale_factor == other.downscale_factor and np.array_equal(self.pixels, other.pixels)


def make_thumbnail(image: np.ndarray) -> Thumbnail:
    """Return the thumbnail of an ``(H, W, C)`` image with values from 0 to 255."""
    height, width = image.shape[:2]
    factor = min(math.ceil(math.sqrt(height * width / _THUMBNAIL_PIXELS) - 0.25), height, width) or 1
    resized = np.atleast_3d(cv2.resize(image, None, fx=1 / factor, fy=1 / factor))
    pixels = resized[..., resized.shape[2] // 2].astype(np.uint8)  # green in both BGR and RGB
    return Thumbnail(pixels, factor, cv2.calcHist([pixels], [0], None, [256], [0, 256]).ravel() / pixels.size)


def compute_bhattacharyya(a: Thumbnail, b: Thumbnail) -> float:
    """Return the Bhattacharyya coefficient (the paper's Eq. 1): 1 for equal histograms, 0 for disjoint ones."""
    return float(np.sqrt(a.histogram * b.histogram).sum())


def compute_normalized_mutual_information(current: Thumbnail, reference: Thumbnail) -> float:
    """Return the mutual information of two frames over the entropy of ``current`` (Eq. 4 to 7), from 0 to 1."""
    joint_counts = cv2.calcHist([current.pixels, reference.pixels], [0, 1], None, [256, 256], [0, 256] * 2)
    current_entropy, reference_entropy, joint_entropy = map(
        _compute_entropy, (current.histogram, reference.histogram, joint_counts / current.pixels.size)
    )
    return (current_entropy + reference_entropy - joint_entropy) / current_entropy if current_entropy > 0 else 1.0


def compute_fusion_weight(similarity: float, mean: float = 0.6, std: float = 0.6) -> float:
    """Return the paper's ω (Eq. 3): the Gaussian density with ``mean`` and ``std`` at ``similarity``."""
    return math.exp(-((similarity - mean) ** 2) / (2 * std**2)) / (math.sqrt(2 * math.pi) * std)


def estimate_camera_motion(previous: Thumbnail, current: Thumbnail) -> np.ndarray | None:
    """Estimate the affine transform from the source pixels of ``previous`` to those of ``current``.

    ``current`` caches the result, so that the fusion and the tracker of a stream share one estimate.

    Returns:
        A ``(2, 3)`` matrix, which must not be modified, or ``None`` if no transform fits.
    """
    if current._cached_motion is None or current._cached_motion[0] is not previous.pixels:
        current._cached_motion = previous.pixels, _fit_affine(previous, current)
    return current._cached_motion[1]


def estimate_homography(previous: Thumbnail, current: Thumbnail) -> np.ndarray | None:
    """Estimate the homography from the source pixels of ``previous`` to those of a nearly aligned ``current``.

    Returns:
        A ``(3, 3)`` matrix, or ``None`` if less than a third of the grid points are inliers.
    """
    starts, ends = _track_grid_points(previous, current, _HOMOGRAPHY_GRID_WH, max_pyramid_level=0)
    min_inliers, tolerance = math.prod(_HOMOGRAPHY_GRID_WH) // 3, _MAX_INLIER_ERROR * current.downscale_factor
    if len(starts) < min_inliers:
        return None
    matrix, inliers = cv2.findHomography(starts, ends, cv2.RANSAC, tolerance, maxIters=50)
    return None if matrix is None or inliers.sum() < min_inliers else matrix


def _fit_affine(previous: Thumbnail, current: Thumbnail) -> np.ndarray | None:
    starts, ends = _track_grid_points(previous, current, _AFFINE_GRID_WH, max_pyramid_level=3)
    if len(starts) < _MIN_INLIERS:
        return None
    tolerance = _MAX_INLIER_ERROR * current.downscale_factor
    matrix, inliers = cv2.estimateAffine2D(starts, ends, ransacReprojThreshold=tolerance, maxIters=200)
    if matrix is None or inliers.sum() < _MIN_INLIERS:
        return None
    return matrix if np.abs(matrix[:, :2].T @ matrix[:, :2] - np.eye(2)).max() < 2 * _MAX_SCALE_CHANGE else None


def _track_grid_points(
    previous: Thumbnail, current: Thumbnail, grid_wh: tuple[int, int], max_pyramid_level: int
) -> list[np.ndarray]:
    """Return the grid points that optical flow tracks, in the source pixels of each frame."""
    height, width = previous.pixels.shape
    starts = (np.mgrid[: grid_wh[0], : grid_wh[1]].reshape(2, -1).T + 0.75) / np.add(grid_wh, 0.5) * (width, height)
    starts = starts.astype(np.float32)
    options: dict = dict(_FLOW_OPTIONS, maxLevel=max_pyramid_level)
    ends, is_tracked, _ = cv2.calcOpticalFlowPyrLK(previous.pixels, current.pixels, starts, None, **options)
    # Pixel centers are at integers in OpenCV, and at halves in box coordinates.
    return [(points[is_tracked[:, 0] > 0] + 0.5) * current.downscale_factor for points in (starts, ends)]


def _compute_entropy(probabilities: np.ndarray) -> float:
    probabilities = probabilities[probabilities > 0].astype(float)
    return float(-probabilities @ np.log2(probabilities))
