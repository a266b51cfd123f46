"""Decoded images in a fixed amount of device memory."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from itertools import count

import numpy as np
import torch
from torch import Tensor

from ...utils.errors import InputError
from ..transforms.crops import compute_pyramid_levels, halve_image
from .sources import CropSource

# The maximum number of pixels that are decoded ahead of the cache.
_PREFETCH_PIXELS = 64 << 20


def compute_level_sizes(source: CropSource) -> np.ndarray:
    """Return the ``(images, levels, 2)`` width and height of each pyramid level that the source's crops can need."""
    level_count = compute_pyramid_levels(np.exp(source.mosaic.log_scale_range)).max() + 1
    return -(-source.sizes_wh[:, None] // 2 ** np.arange(level_count)[:, None])


def divide_budget(required: Sequence[int], budget: int) -> list[int]:
    """Cap the ``required`` amounts at the largest common limit that keeps their sum within ``budget``."""
    limit = budget
    for index, amount in enumerate(sorted(required)):
        limit = budget // (len(required) - index)
        if amount > limit:
            break
        budget -= amount
    return [min(amount, limit) for amount in required]


class ImageCache:
    """A ring buffer of one source's image pyramids. If they do not all fit, they are streamed in shuffled order.

    Args:
        source: The images.
        pixels: The ``(capacity, 3)`` uint8 buffer.
        executor: Decodes the images.

    Raises:
        InputError: If an image is larger than ``pixels``.
    """

    def __init__(self, source: CropSource, pixels: Tensor, executor: Executor) -> None:
        self.source = source
        self.pixels = pixels
        self.level_sizes_wh = compute_level_sizes(source)
        level_pixels = self.level_sizes_wh.prod(2)
        self.level_offsets = level_pixels.cumsum(1) - level_pixels
        self.offsets = np.full(len(level_pixels), -1)  # of each image in ``pixels``; -1 if it is not cached
        self._pixel_counts = level_pixels.sum(1)
        if self._pixel_counts.max() > len(pixels):
            raise InputError(
                f'train_cfg.cache_gb leaves {len(pixels)} pixels for {source.dataset.data_root}, '
                f'whose largest image needs {self._pixel_counts.max()}'
            )
        self.is_streaming = self._pixel_counts.sum() > len(pixels)
        self._executor = executor
        self._index_iterator = self._iter_indices(np.random.default_rng(np.random.randint(1 << 31)))
        self._pending: deque[tuple[int, Future[Tensor]]] = deque()
        self._pending_pixels = 0
        self._write_offset = 0
        self._pixel_quota = 0.0

    def load_pixels(self, pixel_count: float) -> None:
        """Load ``pixel_count`` pixels on average, as whole images that replace the oldest ones."""
        self._pixel_quota += pixel_count
        while self._prefetch_images() and self._pixel_counts[self._pending[0][0]] <= self._pixel_quota:
            index, future = self._pending.popleft()
            pyramid = future.result()
            self._pending_pixels -= len(pyramid)
            self._pixel_quota -= len(pyramid)
            start = self._write_offset if self._write_offset + len(pyramid) <= len(self.pixels) else 0
            self._write_offset = start + len(pyramid)
            self.offsets[(self.offsets < self._write_offset) & (self.offsets + self._pixel_counts > start)] = -1
            self.pixels[start : self._write_offset].copy_(pyramid, non_blocking=True)
            self.offsets[index] = start

    def _iter_indices(self, rng: np.random.Generator) -> Iterator[int]:
        for _ in count() if self.is_streaming else range(1):
            yield from rng.permutation(len(self.offsets)).tolist()

    def _prefetch_images(self) -> bool:
        """Submit images for decoding up to the prefetch limit, and return whether any is pending."""
        while self._pending_pixels < min(_PREFETCH_PIXELS, len(self.pixels)):
            if (index := next(self._index_iterator, None)) is None:
                break
            self._pending.append((index, self._executor.submit(self._decode_pyramid, index)))
            self._pending_pixels += self._pixel_counts[index]
        return bool(self._pending)

    def _decode_pyramid(self, index: int) -> Tensor:
        image = self.source.read_image(index)
        pyramid = torch.empty(self._pixel_counts[index], 3, dtype=torch.uint8, pin_memory=self.pixels.is_cuda)
        for level, (offset, size_wh) in enumerate(zip(self.level_offsets[index], self.level_sizes_wh[index])):
            image = halve_image(image) if level else image
            pyramid.numpy()[offset : offset + math.prod(size_wh)] = image.reshape(-1, 3)
        return pyramid
