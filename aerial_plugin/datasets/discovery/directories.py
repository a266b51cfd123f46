"""The meaning of directory names.

A directory such as ``train``, ``labelTxt-v1.0`` or ``VisDrone2019-DET-val`` is *structural*: it names a split, or its
*role*, which is whether it holds images or labels. Without them, an image and its label file have the same path.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

# If a dataset has several, the first is read.
IMAGE_ROLES = ('images', 'jpegimages', 'sequences', 'image', 'imgs', 'img', 'frames', 'videos')
LABEL_ROLES = ('labeltxt', 'annfiles', 'labels', 'annotations', 'label', 'annotation', 'gt')
_SPLITS = {
    **dict.fromkeys(('train', 'training'), 'train'),
    **dict.fromkeys(('val', 'valid', 'validation'), 'val'),
    **dict.fromkeys(('test', 'testing'), 'test'),
    'trainval': 'trainval',
    'challenge': 'test-challenge',
}
_FILLER_WORDS = {
    '',
    'v',
    'visdrone',
    'det',
    'vid',
    'mot',
    'dev',
    'dota',
    'obj',
    'data',
    'set',
    'original',
    'hbb',
    'obb',
}
# Directory names of public datasets: a pattern, an equivalent in the words above, and a subset that the name implies.
_SYNONYMS = (
    (r'(train|val)(_task2_gt|set_reclabeltxt)', r'\1 labeltxt hbb', ''),  # DOTA v1.0
    (r'horizontal bounding boxes', 'annotations hbb', ''),  # DIOR
    (r'oriented bounding boxes', 'annotations obb', ''),
    (r'allimages|jpegimage', 'images', ''),  # HRSC2016, and mmrotate's DIOR
    (r'labelxmls?', 'annotations', ''),  # FAIR1M
    (r'(train|val|test)(img|label)', r'\1 \2', ''),  # DroneVehicle
    (r'(train|val|test)(img|label)r', r'\1 \2', 'infrared'),
    (r'vehicules(512|1024)', 'images', r'\1'),  # VEDAI
    (r'annotations(512|1024)', 'annotations', r'\1'),
)


class PathInfo(NamedTuple):
    """What the path of a directory says about its files."""

    parts: tuple[str, ...] = ()  # the directories that are not structural
    split: str = ''
    role: str = ''
    variant: str = ''  # distinguishes label sets, such as labelTxt-v1.0 and labelTxt-v1.5

    @property
    def is_horizontal(self) -> bool:
        """Whether the directory holds the horizontal version of rotated labels."""
        return 'hbb' in self.variant and 'obb' not in self.variant


def parse_split(name: str) -> str:
    """Return the split in a name such as ``instances_val2017``, or ``''``."""
    return next((_SPLITS[word] for word in reversed(_split_words(name)) if word in _SPLITS), '')


def is_structural(name: str) -> bool:
    """Return whether a directory name consists of splits, roles and filler words, and not only of the latter."""
    words = set(_split_words(name)) - _FILLER_WORDS
    return bool(words) and words <= {*_SPLITS, *IMAGE_ROLES, *LABEL_ROLES}


def parse_directories(directories: Sequence[str]) -> PathInfo:
    """Interpret the directory names of a relative path."""
    parts, split, role, variant = [], '', '', []
    for name in directories:
        directory_split = parse_split(name)
        if not is_structural(name) or (split and directory_split not in ('', split)):
            parts.append(name)
            continue
        tokens, subset = _tokenize_name(name)
        parts += [subset] if subset else []
        split = split or directory_split
        role = role or next((word for word in _split_words(name) if word in (*IMAGE_ROLES, *LABEL_ROLES)), '')
        variant += [token for token in tokens if (role or token == 'hbb') and not parse_split(token)]
    return PathInfo(tuple(parts), split, role, '-'.join(variant))


@lru_cache(maxsize=4096)
def _tokenize_name(name: str) -> tuple[list[str], str]:
    """Return the lowercase tokens of a name, and the subset that it implies."""
    name, subset = name.lower(), ''
    for pattern, equivalent, subset_template in _SYNONYMS:
        if match := re.fullmatch(pattern, name):
            name, subset = match.expand(equivalent), match.expand(subset_template)
            break
    return re.split(r'[-_ ]+', name), subset


@lru_cache(maxsize=4096)
def _split_words(name: str) -> list[str]:
    return [token.rstrip('0123456789.') for token in _tokenize_name(name)[0]]
