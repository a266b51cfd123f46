"""Samples each batch's parameters and boxes on the host, and renders its pixels on the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...structures.ground_truth import GroundTruth
from ..transforms.crops import concat_tables, warp_objects
from ..transforms.photometric import SHARPEN_KERNEL
from . import rendering
from .cache import ImageCache, compute_level_sizes, divide_budget
from .sources import CropSource

# A source that does not fit its cache decodes one pixel for this many output pixels.
_PIXEL_REUSE = 16


class CropBatch(NamedTuple):
    """B samples with N objects in total."""

    images: Tensor  # (B, 3, H, W) uint8, on the device
    objects: GroundTruth
    image_indices: np.ndarray  # (N,)


class DeviceCropLoader:
    """An infinite iterator of :class:`CropBatch`. It uses NumPy's global generator, as the transforms do.

    Args:
        sources: From :func:`.find_crop_sources`. Each sample's source is chosen in proportion to its length.
        batch_size: B.
        device: Holds the decoded images and renders the batches.
        cache_bytes: The memory budget for decoded images.
        compile_function: Wraps each pixel operation, as ``torch.compile`` does.
    """

    def __init__(
        self,
        sources: Sequence[CropSource],
        batch_size: int,
        device: torch.device,
        cache_bytes: int,
        compile_function: Callable[[Callable], Callable] = lambda function: function,
    ) -> None:
        self.batch_size = batch_size
        self.size_wh = sources[0].mosaic.size
        required = [int(compute_level_sizes(source).prod(2).sum()) for source in sources]
        capacities = divide_budget(required, cache_bytes // 3)
        self.pixels = torch.empty(sum(capacities), 3, dtype=torch.uint8, device=device)
        self._executor = ThreadPoolExecutor(torch.get_num_threads())
        buffers = self.pixels.split(capacities)
        self.caches = [ImageCache(source, buffer, self._executor) for source, buffer in zip(sources, buffers)]
        for cache in self.caches:
            cache.load_pixels(len(cache.pixels))
        lengths = np.array([source.repeats.sum() for source in sources])
        self._source_probabilities = lengths / lengths.sum()
        self._warp_crops = compile_function(rendering.warp_crops)
        self._apply_lookup_tables = compile_function(rendering.apply_lookup_tables)
        self._filter_images = compile_function(rendering.filter_images)
        self._mix_channels = compile_function(rendering.mix_channels)
        self._add_noise = compile_function(rendering.add_noise)

    def __iter__(self) -> DeviceCropLoader:
        return self

    def __next__(self) -> CropBatch:
        sample_counts = np.random.multinomial(self.batch_size, self._source_probabilities)
        crop_tables, object_tables, crop_indices, parameters = [], [], [], []
        for cache, num_samples, start in zip(self.caches, sample_counts, sample_counts.cumsum() - sample_counts):
            if not num_samples:
                continue
            if cache.is_streaming:
                cache.load_pixels(num_samples * math.prod(self.size_wh) / _PIXEL_REUSE)
            source, (objects, starts, counts) = cache.source, cache.source.object_table
            cumulative_weights = (source.image_weights * (cache.offsets >= 0)).cumsum()
            indices = cumulative_weights.searchsorted(np.random.rand(4 * num_samples) * cumulative_weights[-1], 'right')
            tiles = source.mosaic.sample_tiles(num_samples).reshape(-1, 4)
            is_used = (tiles[:, 2:] > tiles[:, :2]).all(1)
            crops, rows, source_crop_indices = source.mosaic.sample_crops(
                tiles, source.sizes_wh[indices], objects, starts[indices], counts[indices] * is_used
            )
            crop_tables.append(crops)
            object_tables.append(objects.select_rows(rows))
            crop_indices.append(source_crop_indices + 4 * start)
            offsets = cache.offsets[indices] + cache.level_offsets[indices, crops.levels]
            offsets += cache.pixels.storage_offset() // 3
            layouts = np.column_stack([offsets, cache.level_sizes_wh[indices, crops.levels]])
            photometric = *source.tone.sample_parameters(num_samples), *source.color.sample_parameters(num_samples)
            parameters.append((layouts.reshape(num_samples, 4, 3), *photometric))
        crops = concat_tables(crop_tables)
        geometry = crops.tiles[::4, 2:], crops.compute_pixel_matrices().reshape(-1, 4, 2, 3)
        batch = self._render_batch(*geometry, *map(np.concatenate, zip(*parameters)))
        objects, object_crop_indices = warp_objects(concat_tables(object_tables), np.concatenate(crop_indices), crops)
        return CropBatch(batch, objects, object_crop_indices // 4)

    def skip_iter(self, num_iters: int) -> None:
        """Do nothing when mmengine resumes a run: samples are independent, so there is no position to restore."""

    def close(self) -> None:
        """Stop decoding."""
        self._executor.shutdown(cancel_futures=True)

    def _render_batch(self, *parameters: np.ndarray) -> Tensor:
        constants = np.ones(self.batch_size), np.tile(SHARPEN_KERNEL, (self.batch_size, 1))
        tensors = (copy_to_device(values, self.pixels.device) for values in (*parameters, *constants))
        *geometry, tables, blur_kernels, color_matrices, amounts, strengths, ones, sharpen_kernels = tensors
        batch = self._warp_crops(self.pixels, *geometry, self.size_wh)
        batch = self._filter_images(self._apply_lookup_tables(batch, tables), blur_kernels, ones)
        batch = self._filter_images(self._mix_channels(batch, color_matrices), sharpen_kernels, -amounts)
        return self._add_noise(batch, strengths)


def copy_to_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array without waiting for the device. Floating-point values become float32."""
    tensor = torch.from_numpy(np.ascontiguousarray(values, np.float32 if values.dtype.kind == 'f' else None))
    return (tensor.pin_memory() if device.type == 'cuda' else tensor).to(device, non_blocking=True)
