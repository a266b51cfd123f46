"""The representation that every label format is read into. Coordinates are pixels, as in :mod:`..ops.boxes`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# One row per object. A structured array keeps a million labels small and fast to read.
OBJECT_DTYPE = np.dtype(
    [
        ('quad', 'f8', 8),  # four corners
        ('xyxy', 'f8', 4),  # the axis-aligned box around the object
        ('area', 'f8'),  # 0 unless the file states it
        ('name', 'i4'),  # a code in ClassNames
        ('line', 'i4'),  # in the label file
        ('frame', 'i4'),  # 0-based
        ('track', 'i4'),  # -1 for none
        ('difficult', 'i4'),
        ('occlusion', 'i4'),  # on the format's own scale
        ('truncation', 'i4'),  # on the format's own scale
        ('horizontal', '?'),  # the label has no angle: it only encloses the object
        ('default_angle', '?'),  # the tool wrote angle 0, which is a label only if other boxes are rotated
        ('crowd', '?'),  # the box covers any number of objects of its class, which training ignores
    ],
    align=True,
)
REGION_NAME = 'ignored region'
XYXY_CORNERS = [0, 1, 2, 1, 2, 3, 0, 3]


def build_objects(boxes: Any, **columns: Any) -> np.ndarray:
    """Build an array of objects.

    Args:
        boxes: ``(N, 8)`` quads, or ``(N, 4)`` xyxy boxes, which become horizontal labels.
        **columns: Fields of ``OBJECT_DTYPE``, each a scalar or ``(N,)``.

    Returns:
        ``(N,)`` of ``OBJECT_DTYPE``.
    """
    boxes = np.asarray(boxes, float)
    objects = np.zeros(len(boxes), OBJECT_DTYPE)
    if not len(boxes):
        return objects
    objects['track'] = -1
    if boxes.shape[1] == 4:
        objects['quad'], objects['xyxy'], objects['horizontal'] = boxes.take(XYXY_CORNERS, 1), boxes, True
    else:
        # With the objects on the last axis, the reductions run on contiguous memory.
        corners = np.ascontiguousarray(boxes.T).reshape(4, 2, -1)
        objects['quad'], objects['xyxy'] = boxes, np.concatenate([corners.min(0), corners.max(0)]).T
    for field, values in columns.items():
        objects[field] = values
    return objects


def concat_objects(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Concatenate object arrays. ``np.concatenate`` is much slower, since it compares the fields of each."""
    return np.frombuffer(bytearray().join(array.tobytes() for array in arrays), OBJECT_DTYPE)


def view_as_bytes(objects: np.ndarray) -> np.ndarray:
    """Return a view that NumPy copies row by row, not field by field."""
    return objects.view(f'V{OBJECT_DTYPE.itemsize}')


def select_objects(objects: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return ``objects[indices]``, faster than structured indexing does."""
    return view_as_bytes(objects)[indices].view(OBJECT_DTYPE)


def xywh_to_xyxy(boxes: np.ndarray) -> np.ndarray:
    """Convert ``(N, 4)`` boxes from ``(left, top, width, height)`` to xyxy."""
    return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)


class ClassNames:
    """Integer codes for the class names that readers encounter."""

    def __init__(self) -> None:
        self.spellings: list[str] = []  # indexed by code
        self.declared: list[str] = []  # in the order that the format or the files define, if they do
        self.category_ids: dict[str, Any] = {}  # COCO category ids by normalized name
        self._codes: dict[str, int] = {}

    def encode_name(self, name: str) -> int:
        """Return the code of ``name``, allocating one on first use."""
        if name not in self._codes:
            self._codes[name] = len(self.spellings)
            self.spellings.append(name)
        return self._codes[name]

    def encode_names(self, names: Sequence[str]) -> np.ndarray:
        """Return the ``(N,)`` codes of ``names``."""
        return np.array([self.encode_name(name) for name in names], np.int32)

    def declare_classes(self, names: Iterable[str]) -> None:
        """Append the new ``names`` to ``declared``."""
        self.declared = list(dict.fromkeys([*self.declared, *names]))


class Annotation(NamedTuple):
    """The content of a label file for one image or one sequence."""

    objects: np.ndarray
    name: str = ''  # of the image or sequence, as the file states it
    size: tuple[int, int] = (0, 0)  # the width and height that the file states
    line: int = 0
    coco_id: int | str | None = None
    first_frame: int | None = None  # for a sequence: the number that the format gives the first frame
    frame_range: range | None = None  # the annotated frames, if the file states them
    is_normalized: bool = False  # coordinates are fractions of the image size
    polygons: Mapping[int, np.ndarray] = {}  # normalized (N, 2) points by line, to be fitted once they are pixels


class Record(NamedTuple):
    """One image or frame with its labels."""

    id: str  # the path in the dataset, without the suffix and structural directories such as train/images
    path: str  # of the image or video; empty for labels without one
    size: tuple[int, int]
    objects: np.ndarray
    label_file: str = ''
    sequence: str = ''  # empty for a still image
    frame: int = 0
    coco_id: int | str | None = None
    scene: str = ''  # shared by images of the same scene, such as a color and an infrared one
