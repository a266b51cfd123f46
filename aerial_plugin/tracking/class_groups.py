"""The classes that may describe the same object, and the suppression of duplicate boxes among them.

NMS runs within each class, so a detector may report one vehicle as both a car and a van. Overlap alone cannot tell
that from a rider on a motorcycle, so persons form one group of classes, and all other classes form a second one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..ops import sparse_rotated_iou
from ..ops.nms import resolve_suppression

NUM_CLASS_GROUPS = 2
_PERSON_WORD = re.compile(r'(person|people|pedestrian|human|rider|driver|passenger|(bi|motor)?cyclist)s?|(wo)?m[ae]n')
# The default threshold of the detector's NMS within a class.
_DUPLICATE_IOU_THR = 0.45


@lru_cache(1024)
def get_class_group(class_name: str) -> int:
    """Return 1 if ``class_name`` denotes a person, else 0. Its last word decides: a ``passenger_car`` is no person."""
    words = re.findall(r'[A-Z]?[a-z]+|[A-Z]+', class_name)
    return int(bool(words and _PERSON_WORD.fullmatch(words[-1].lower())))


def suppress_class_duplicates(rboxes: np.ndarray, scores: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Apply greedy non-maximum suppression between different classes of the same group.

    Args:
        rboxes: ``(N, 5)`` as ``(cx, cy, w, h, radians)``.
        scores: ``(N,)``. On a tie the lower index is kept.
        names: The class name of each box.

    Returns:
        The ascending indices of the kept boxes.
    """
    if len(set(names)) < 2:
        return np.arange(len(scores))
    groups, labels = np.array(list(map(get_class_group, names))), np.unique(names, return_inverse=True)[1]
    ranks = (-scores).argsort(kind='stable').argsort()
    higher, lower, ious = sparse_rotated_iou(rboxes, rboxes, groups, groups)
    is_duplicate = (ious > _DUPLICATE_IOU_THR) & (ranks[higher] < ranks[lower]) & (labels[higher] != labels[lower])
    return resolve_suppression(len(scores), higher[is_duplicate], lower[is_duplicate])
