"""The cache of decoded images from which ``RotatedCropMosaic`` samples crops."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import numpy as np

from .crops import extract_objects, halve_image

_MAX_POOL_BYTES = 512 << 20
# Maps an image's area and its objects' class indices to its relative probability.
type WeightFunction = Callable[[float, np.ndarray], float]


class PoolEntry:
    """An image with its objects and a lazily built pyramid."""

    def __init__(self, image: np.ndarray, results: dict, compute_weight: WeightFunction) -> None:
        self.image = image
        self.objects = extract_objects(results)
        self.weight = compute_weight(image.size, self.objects.labels)
        self._pyramid = [image]

    def get_level(self, level: int) -> np.ndarray:
        """Return the image halved ``level`` times."""
        while len(self._pyramid) <= level:
            self._pyramid.append(halve_image(self._pyramid[-1]))
        return self._pyramid[level]


class ImagePool:
    """The ``max_images`` most recent images. Each supplies one sample per ``sample_pixels`` before the next loads."""

    def __init__(self, max_images: int, sample_pixels: int, compute_weight: WeightFunction) -> None:
        self.compute_weight = compute_weight
        self.max_images = max_images
        self.sample_pixels = sample_pixels
        self._entries: dict[Hashable, PoolEntry] = {}
        self._remaining_samples = 0.0

    def sample_images(self, results: dict, num_images: int) -> list[PoolEntry]:
        """Sample images by ``compute_weight``. The first is the image of ``results``, if this call loads it."""
        new_entries = []
        read_image = results.pop('read_img', None)
        if read_image is None:  # earlier transforms may have changed the image, so its key is unique
            new_entries = [self._add_entry(object(), PoolEntry(results['img'], results, self.compute_weight))]
        elif self._remaining_samples < 1:
            key = results['img_path'], results.get('frame')
            entry = self._entries.pop(key, None) or PoolEntry(read_image(), results, self.compute_weight)
            new_entries = [self._add_entry(key, entry)]
            self._remaining_samples += max(entry.image.shape[0] * entry.image.shape[1] / self.sample_pixels, 1)
        self._remaining_samples = max(self._remaining_samples - 1, 0)
        entries = list(self._entries.values())
        weights = np.array([entry.weight for entry in entries])
        indices = np.random.choice(len(entries), num_images - len(new_entries), p=weights / weights.sum())
        return new_entries + [entries[index] for index in indices]

    def _add_entry(self, key: Hashable, new_entry: PoolEntry) -> PoolEntry:
        self._entries[key] = new_entry
        total_bytes = sum(entry.image.nbytes for entry in self._entries.values())
        while len(self._entries) > 1 and (len(self._entries) > self.max_images or total_bytes > _MAX_POOL_BYTES):
            total_bytes -= self._entries.pop(next(iter(self._entries))).image.nbytes
        return new_entry
