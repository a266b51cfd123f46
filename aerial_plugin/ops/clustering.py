"""Estimates the number of modes in a class's features, and the weight of each."""

from __future__ import annotations

import numpy as np

from ..utils.errors import suppress_warnings
from .shapes import check_shape

# Distances concentrate in high dimensions, so density is estimated on this many principal components.
_NUM_COMPONENTS = 12
# A core point has this fraction of all points as neighbors, and a mode has at least the second fraction.
_NEIGHBOR_FRACTION, _MIN_MODE_FRACTION = 0.01, 0.025
_MIN_NEIGHBORS = 5
# The radius grows by this factor, and a cluster count is stable once this many consecutive radii give it.
_RADIUS_FACTOR, _STABLE_STEPS = 1.04, 4


def compute_cluster_fractions(points: np.ndarray, num_clusters: int) -> np.ndarray:
    """Return the fraction of ``(N, D)`` points in each of ``num_clusters`` k-means clusters, in descending order."""
    # scikit-learn takes half a second to import, and detection never needs it.
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with suppress_warnings(ConvergenceWarning):  # duplicate points correctly leave a cluster empty
        clusters = KMeans(num_clusters, n_init=4, random_state=0).fit_predict(points)
    return np.sort(np.bincount(clusters, minlength=num_clusters))[::-1] / len(points)


def find_modes(points: np.ndarray) -> np.ndarray:
    """Cluster points without a given number of clusters. Memory grows with N².

    DBSCAN runs over a range of radii derived from the nearest-neighbor distances. The result has the largest stable
    number of clusters: spurious clusters merge as soon as the radius grows, and true modes do not.

    Args:
        points: ``(N, D)``.

    Returns:
        ``(N,)`` mode indices by descending mode size, or -1 for noise.

    Raises:
        ValueError: If ``points`` is not two-dimensional.
    """
    from sklearn.cluster import DBSCAN
    from sklearn.metrics import euclidean_distances

    check_shape('points', points, (len(points), points.shape[-1]))
    best_modes = np.zeros(len(points), int)
    num_neighbors = max(round(_NEIGHBOR_FRACTION * len(points)), _MIN_NEIGHBORS)
    if len(points) < 4 * num_neighbors:
        return best_modes
    centered = points - points.mean(0, dtype=float)
    distances = euclidean_distances(centered @ np.linalg.svd(centered, full_matrices=False)[2][:_NUM_COMPONENTS].T)
    low, high = np.quantile(np.partition(distances, num_neighbors, 1)[:, num_neighbors], (0.25, 0.99))
    low = max(low, high / 20, 1e-6)
    counts = []
    for radius in np.exp(np.arange(np.log(low), np.log(1.5 * max(high, low)), np.log(_RADIUS_FACTOR))):
        clusters = DBSCAN(radius, min_samples=num_neighbors, metric='precomputed').fit_predict(distances)
        modes = _relabel_by_size(clusters, max(_MIN_MODE_FRACTION * len(points), 2 * _MIN_NEIGHBORS))
        counts.append(modes.max() + 1)
        if counts[-_STABLE_STEPS:] == counts[-1:] * _STABLE_STEPS and counts[-1] > max(best_modes.max(), 1):
            best_modes = modes
    return best_modes


def _relabel_by_size(clusters: np.ndarray, min_size: float) -> np.ndarray:
    """Number the clusters by descending size. Those below ``min_size`` become noise, -1."""
    sizes = np.bincount(clusters + 1)[1:]
    ranks = np.argsort(np.argsort(-sizes, kind='stable'))
    return np.append(np.where(sizes >= min_size, ranks, -1), -1)[clusters]
