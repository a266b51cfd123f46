"""Anchor clustering on the boxes of a training set."""

from __future__ import annotations

import numpy as np
from mmdet.structures.bbox import get_box_tensor
from mmengine import Config

from ...engine.runner import build_training_set
from ...ops import as_rboxes, regularize_rboxes
from ...ops.iou import compute_shape_iou
from ...utils.errors import InputError
from ...utils.seeding import use_temporary_seed


def sample_box_sizes(cfg: Config, num_samples: int) -> np.ndarray:
    """Return the ``(N, 2)`` long and short sides of the boxes in augmented training samples, with a fixed seed."""
    dataset = build_training_set(cfg)
    sizes_wh = [np.zeros((0, 2), np.float32)]
    with use_temporary_seed(0):
        for index in np.random.permutation(len(dataset))[:num_samples].tolist():
            boxes = get_box_tensor(dataset[index]['data_samples'].gt_instances.bboxes)
            sizes_wh.append(regularize_rboxes(as_rboxes(boxes))[:, 2:4].numpy())
    return np.concatenate(sizes_wh)


def fit_anchors(
    sizes_wh: np.ndarray, num_levels: int, anchors_per_level: int
) -> tuple[list[list[tuple[float, ...]]], float]:
    """Cluster box sizes by k-means on their logarithms, where distance, like IoU, depends only on ratios.

    Args:
        sizes_wh: ``(N, 2)`` in pixels. Boxes with no area are skipped.
        num_levels: The number of feature levels.
        anchors_per_level: The number of anchors on each.

    Returns:
        The ``anchors`` of ``AngleClsHead``, by ascending area, and the mean IoU of the boxes with their best anchor.

    Raises:
        InputError: If a count is below 1, or there are more anchors than different boxes.
    """
    from sklearn.cluster import KMeans  # takes a second to import

    sizes_wh = sizes_wh[(sizes_wh > 0).all(1)]
    num_anchors, num_distinct = num_levels * anchors_per_level, len(np.unique(sizes_wh, axis=0))
    if min(num_levels, anchors_per_level) < 1 or num_anchors > num_distinct:
        raise InputError(
            f'cannot fit {num_levels} levels of {anchors_per_level} anchors to {num_distinct} different boxes'
        )
    kmeans = KMeans(num_anchors, n_init=10, random_state=0).fit(np.log(sizes_wh.astype(float)))
    centers = np.exp(kmeans.cluster_centers_)
    centers = centers[centers.prod(1).argsort()]
    mean_iou = compute_shape_iou(sizes_wh, centers).max(1).mean()
    levels = centers.round(1).reshape(num_levels, anchors_per_level, 2).tolist()
    return [[tuple(anchor) for anchor in level] for level in levels], float(mean_iou)
