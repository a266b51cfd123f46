"""Training samples composed of rotated, flipped and scaled crops."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS
from mmrotate.structures.bbox import RotatedBoxes

from ...ops.packing import GREY
from ...ops.pairs import expand_runs
from ...structures.ground_truth import GroundTruth
from ..classes import HARD_NEGATIVE
from .crops import Crops, compute_pyramid_levels, concat_tables, warp_objects
from .pool import ImagePool


@TRANSFORMS.register_module()
class RotatedCropMosaic(BaseTransform):
    """Fills a canvas with four random crops of the current image and of recently loaded ones.

    Each crop is a single warp of only the pixels that it needs, and a decoded image supplies crops in proportion to
    its area, so large images need no tiles on disk. Boxes are exact unless stretched (see ``ops.warp_rboxes``).
    It accepts boxes of any type and returns ``le90`` ``RotatedBoxes``.

    Args:
        size: The canvas's width and height.
        scale_range: The range of the log-uniform scale factor.
        stretch: The maximum factor by which the aspect ratio changes, which simulates camera pitch.
        rotate_prob: The probability that a crop is rotated by a uniform angle. Other crops keep their orientation,
            which matters for people in an oblique view.
        flip_prob: The probability that a crop is mirrored.
        object_prob: The probability that a crop is positioned over an object. Other positions are uniform.
        min_visible: An object with a smaller fraction inside its crop is ignored: neither a positive nor background.
        min_size: An object that is downscaled below this square root of its area, in pixels, is also ignored, since
            it is no longer distinguishable from clutter. This does not apply if its scale factor is at least 0.9.
        pool_size: The maximum number of cached images, within 512 MB.
        single_prob: The probability that a sample is one crop. Four crops truncate most objects that are larger than
            a quarter of the canvas.
        density_power: From 0 to 1. An image supplies crops in proportion to its area at 0, to its object count at 1.
        class_weights: For each class index, as how many objects one of that class counts when an image and a position
            are sampled. Other objects count once.
    """

    def __init__(
        self,
        size: Sequence[int] = (384, 384),
        scale_range: Sequence[float] = (0.5, 1.4),
        stretch: float = 1.0,
        rotate_prob: float = 0.5,
        flip_prob: float = 0.5,
        object_prob: float = 0.7,
        min_visible: float = 0.7,
        min_size: float = 0,
        pool_size: int = 256,
        single_prob: float = 0.0,
        density_power: float = 0.0,
        class_weights: Sequence[float] = (),
    ) -> None:
        self.size = tuple(size)
        self.log_scale_range = math.log(scale_range[0]), math.log(scale_range[1])
        self.log_stretch = math.log(stretch)
        self.rotate_prob = rotate_prob
        self.flip_prob = flip_prob
        self.object_prob = object_prob
        self.min_visible = min_visible
        self.min_size = min_size
        self.single_prob = single_prob
        self.density_power = density_power
        if min(class_weights, default=1) <= 0:
            raise ValueError(f'class_weights must be > 0, got {class_weights}')
        self.class_weights = tuple(class_weights)
        self._pool = ImagePool(pool_size, size[0] * size[1], self.compute_image_weight)

    def transform(self, results: dict) -> dict:
        """Replace the image and the annotations in ``results`` with a mosaic."""
        (width, height), (tiles,) = self.size, self.sample_tiles(1)
        tiles = np.random.permutation(tiles[(tiles[:, 2:] > tiles[:, :2]).all(1)])
        sources = self._pool.sample_images(results, len(tiles))
        objects = concat_tables(source.objects for source in sources)
        counts = np.array([len(source.objects.rboxes) for source in sources])
        image_sizes_wh = np.array([source.image.shape[1::-1] for source in sources])
        crops, rows, crop_indices = self.sample_crops(tiles, image_sizes_wh, objects, counts.cumsum() - counts, counts)

        canvas = np.empty((height, width, *sources[0].image.shape[2:]), sources[0].image.dtype)
        for tile, source, level, matrix in zip(tiles, sources, crops.levels, crops.compute_pixel_matrices()):
            matrix[:, 2] += matrix[:, :2] @ tile[:2]
            canvas[tile[1] : tile[3], tile[0] : tile[2]] = cv2.warpAffine(
                source.get_level(level),
                matrix,
                (tile[2:] - tile[:2]).tolist(),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderValue=(GREY,) * 4,
            )

        visible_objects, _ = warp_objects(objects.select_rows(rows), crop_indices, crops)
        if 'gt_enclosing' in results or objects.enclosing.any():
            results['gt_enclosing'] = visible_objects.enclosing
        results.update(
            sequence='',  # a mosaic is not a frame of a sequence
            img=canvas,
            img_shape=(height, width),
            gt_bboxes=RotatedBoxes(torch.from_numpy(visible_objects.rboxes), clone=False),
            gt_bboxes_labels=visible_objects.labels,
            gt_ignore_flags=visible_objects.ignored,
        )
        return results

    def compute_image_weight(self, area: float, labels: np.ndarray) -> float:
        """Return the relative probability that an image of ``area`` pixels, with ``labels``, supplies a crop."""
        return area ** (1 - self.density_power) * (1 + self._get_object_weights(labels).sum()) ** self.density_power

    def sample_tiles(self, num_samples: int) -> np.ndarray:
        """Sample ``(num_samples, 4, 4)`` xyxy tiles in row-major order. A single crop leaves the last three empty."""
        is_single = np.random.rand(num_samples, 1) < self.single_prob
        x, y = (np.where(is_single, 1, np.random.uniform(0.35, 0.65, (num_samples, 2))) * self.size).astype(int).T
        zero, width, height = (np.full(num_samples, value) for value in (0, *self.size))
        tiles = [(zero, zero, x, y), (x, zero, width, y), (zero, y, x, height), (x, y, width, height)]
        return np.array(tiles).transpose(2, 0, 1)

    def sample_crops(
        self,
        tiles: np.ndarray,
        image_sizes_wh: np.ndarray,
        objects: GroundTruth,
        starts: np.ndarray,
        counts: np.ndarray,
    ) -> tuple[Crops, np.ndarray, np.ndarray]:
        """Sample a crop for each of T tiles.

        Args:
            tiles: ``(T, 4)`` xyxy.
            image_sizes_wh: ``(T, 2)``, of the image that supplies each tile.
            objects: The objects of those images, and optionally of other images.
            starts: ``(T,)``, the first row in ``objects`` of each tile's image.
            counts: ``(T,)``, the number of rows of that image.

        Returns:
            The crops; the rows of ``objects`` that may be in view, except hard negatives; and their crop indices.
        """
        num_crops = len(tiles)
        scales = np.exp(np.random.uniform(*self.log_scale_range, num_crops))
        angles = np.random.uniform(-math.pi, math.pi, num_crops) * (np.random.rand(num_crops) < self.rotate_prob)
        flip_signs = np.where(np.random.rand(num_crops) < self.flip_prob, -1, 1)
        stretches = np.exp(np.random.uniform(-self.log_stretch, self.log_stretch, num_crops) / 2)
        cos, sin = scales * np.cos(angles), scales * np.sin(angles)
        linear = (np.array([[cos, -sin], [sin, cos]]) * [flip_signs * stretches, 1 / stretches]).transpose(2, 0, 1)

        tile_sizes_wh = tiles[:, 2:] - tiles[:, :2]
        # The margins keep most of the crop inside the image, but allow it to include the border.
        margins = np.minimum(0.4 * tile_sizes_wh / scales[:, None], image_sizes_wh / 2)
        centers = margins + np.random.rand(num_crops, 2) * (image_sizes_wh - 2 * margins)
        is_targeted = (np.random.rand(num_crops) < self.object_prob) & (counts > 0)
        targets = objects.rboxes[self._sample_target_rows(objects.labels, starts[is_targeted], counts[is_targeted]), :2]
        centers[is_targeted] = targets + np.random.uniform(-1, 1, targets.shape) * margins[is_targeted]
        centers = centers.clip(margins, image_sizes_wh - margins)
        shifts = (tiles[:, :2] + tile_sizes_wh / 2)[..., None] - linear @ centers[..., None]
        thresholds = (np.full(num_crops, value) for value in (self.min_size, self.min_visible))
        crops = Crops(tiles, np.concatenate([linear, shifts], 2), compute_pyramid_levels(scales), *thresholds)

        # Most objects of a large image are far from the crop, and a distance test is much cheaper than their overlap.
        crop_indices, rows = expand_runs(starts, counts)
        radii = np.hypot(*tile_sizes_wh.T) / 2 / scales * math.exp(self.log_stretch / 2)
        x, y, width, height, _ = objects.rboxes.take(rows, 0).T
        squared_distances = (x - centers[:, 0].repeat(counts)) ** 2 + (y - centers[:, 1].repeat(counts)) ** 2
        is_near = squared_distances < (radii.repeat(counts) + width + height) ** 2
        is_near &= objects.labels[rows] != HARD_NEGATIVE
        return crops, rows[is_near], crop_indices[is_near]

    def _get_object_weights(self, labels: np.ndarray) -> np.ndarray:
        return np.array([1, *self.class_weights, 1]).take(labels + 1, mode='clip')

    def _sample_target_rows(self, labels: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Sample one row from each non-empty run of ``labels``, in proportion to the class weights."""
        if not self.class_weights:
            return starts + np.random.randint(counts)
        rows, ends = expand_runs(starts, counts)[1], counts.cumsum()
        cumulative_weights = np.append(0, self._get_object_weights(labels[rows]).cumsum())
        positions = np.random.uniform(cumulative_weights[ends - counts], cumulative_weights[ends])
        return rows[cumulative_weights.searchsorted(positions, 'right') - 1]
