"""The mapping from the names in label files to the classes of a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..utils.paths import normalize_name
from .records import REGION_NAME, ClassNames

# Labels other than class indices. Ignored instances have one of the first two.
REGION = -1  # an area that training ignores and where no detection is scored
UNCLASSED = -2  # an ignored object of no class: training ignores it, but a detection on it is a false positive
DROPPED = -3
HARD_NEGATIVE = -4  # background that RotatedCropMosaic samples crops around, as it does around objects
_REGION_NAMES = (REGION_NAME, 'ignore', 'ignored', '__ignore__', 'dontcare', "don't care", 'dont_care')
_SPECIAL_LABELS = {**dict.fromkeys(_REGION_NAMES, REGION), 'hard-negative': HARD_NEGATIVE}


class ClassMap:
    """Renames, merges, drops and ignores classes. Names are case-insensitive.

    Args:
        renames: Maps a name in the files to its class, to ``None`` to drop it, or to ``'ignore'`` or
            ``'hard-negative'``.
    """

    def __init__(self, renames: Mapping[str, str | None] | None = None) -> None:
        self.renames = {normalize_name(str(name)): target for name, target in (renames or {}).items()}

    def infer_classes(self, names: ClassNames, object_arrays: Iterable[np.ndarray]) -> tuple[str, ...]:
        """Return the declared classes in their order, or else the sorted names in ``object_arrays``."""
        source_names = names.declared
        if not source_names:
            counts = count_names(names, object_arrays)
            # The most frequent spelling of each name comes first, and is the one kept.
            codes = sorted(range(len(counts)), key=lambda code: -counts[code])
            source_names = [names.spellings[code] for code in codes if counts[code]]
        classes: dict[str, str] = {}
        for target in filter(None, map(self._get_target, source_names)):
            if normalize_name(target) not in _SPECIAL_LABELS:
                classes.setdefault(normalize_name(target), target)
        if names.declared:
            return tuple(classes.values())
        return tuple(classes[key] for key in sorted(classes))

    def build_label_table(self, names: ClassNames, classes: Sequence[str]) -> np.ndarray:
        """Return, for each code in ``names``, its index in ``classes`` or one of the negative labels."""
        labels = {**_SPECIAL_LABELS, **{normalize_name(name): index for index, name in enumerate(classes)}}
        return np.array(
            [labels.get(normalize_name(self._get_target(name) or ''), DROPPED) for name in names.spellings], int
        )

    def find_unused_keys(self, names: ClassNames) -> list[str]:
        """Return the keys of ``renames`` that no label has, which may be misspelled."""
        return sorted(self.renames.keys() - {normalize_name(name) for name in (*names.spellings, *names.declared)})

    def _get_target(self, name: str) -> str | None:
        return self.renames.get(normalize_name(name), name)


def count_names(names: ClassNames, object_arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Return the number of objects with each code in ``names``."""
    codes = np.concatenate([np.zeros(0, np.int32), *(objects['name'] for objects in object_arrays)])
    return np.bincount(codes, minlength=len(names.spellings))
