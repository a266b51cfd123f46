"""Batches images in the channels-last memory format, in which convolutions are fastest."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from mmengine.model import BaseDataPreprocessor
from mmengine.registry import MODELS
from torch import Tensor

from ..dense_heads.targets import BatchTargets


@MODELS.register_module()
class ChannelsLastPreprocessor(BaseDataPreprocessor):
    """Compute the values of ``mmdet.DetDataPreprocessor``, channels-last and with one copy of the pixels.

    Boxes keep their type. Padding, at the right and the bottom, is 0 after normalization.

    Args:
        mean: The pixel mean of each channel, in the output's channel order.
        std: The standard deviation of each channel.
        bgr_to_rgb: Reverse the channel order.
        pad_size_divisor: Pad the height and the width to a multiple of this.
        non_blocking: Copy the data samples to the device asynchronously.

    Raises:
        ValueError: If ``mean``, ``std`` and the images differ in their number of channels.
    """

    def __init__(
        self,
        mean: Sequence[float] = (128.0, 128.0, 128.0),
        std: Sequence[float] = (64.0, 64.0, 64.0),
        bgr_to_rgb: bool = False,
        pad_size_divisor: int = 32,
        non_blocking: bool = False,
    ) -> None:
        super().__init__(non_blocking)
        if len(mean) != len(std):
            raise ValueError(f'mean and std must have the same length, got {mean} and {std}')
        self.bgr_to_rgb = bgr_to_rgb
        self.pad_size_divisor = pad_size_divisor
        self.register_buffer('gain', 1 / torch.tensor(std, dtype=torch.float32), persistent=False)
        self.register_buffer('offset', -torch.tensor(mean) * self.gain, persistent=False)

    def forward(self, data: dict, training: bool = False) -> dict:
        """Return ``data`` with its ``(C, H, W)`` ``inputs`` as one ``(B, C, H, W)`` float32 batch on the device."""
        if isinstance(targets := data.get('data_samples'), BatchTargets):  # the batch is already on the device
            return dict(inputs=self._build_batch(data['inputs']), data_samples=targets)
        samples = data.get('data_samples')
        # Casting rebuilds every sample, which takes longer than processing the pixels.
        if self.device.type != 'cpu' and any(sample.keys() for sample in samples or ()):
            samples = self.cast_data(samples)
        batch = self._build_batch(data['inputs'])
        for sample, image in zip(samples or (), data['inputs']):
            pad_shape = self._round_up(image.shape[1]), self._round_up(image.shape[2])
            sample.set_metainfo(dict(batch_input_shape=tuple(batch.shape[2:]), pad_shape=pad_shape))
        return dict(inputs=batch, data_samples=samples)

    def _round_up(self, size: int) -> int:
        return size + -size % self.pad_size_divisor

    def _build_batch(self, images: Sequence[Tensor] | Tensor) -> Tensor:
        height = self._round_up(max(image.shape[1] for image in images))
        width = self._round_up(max(image.shape[2] for image in images))
        channels = len(self.gain)
        batch = torch.empty(len(images), height, width, channels, dtype=torch.float32, device=self.device)
        # Arithmetic on whole rows vectorizes; on three channels at a time it does not.
        offsets, gains = self.offset.repeat(width), self.gain.repeat(width)
        # Images that are already stacked are processed in one step.
        for destination, image in [(batch, images)] if isinstance(images, Tensor) else zip(batch, images):
            image_channels, num_rows, num_columns = image.shape[-3:]
            if image_channels != channels:
                raise ValueError(f'images must have {channels} channels to match mean and std, got {image_channels}')
            image = image.to(self.device, non_blocking=True)
            image = (image.flip(-3) if self.bgr_to_rgb else image).movedim(-3, -1)
            pixels = destination[..., :num_rows, :num_columns, :].copy_(image)
            pixels = pixels.view(*pixels.shape[:-2], -1)
            torch.addcmul(offsets[: num_columns * channels], pixels, gains[: num_columns * channels], out=pixels)
            if num_rows < height:
                destination[..., num_rows:, :, :] = 0
            if num_columns < width:
                destination[..., num_columns:, :] = 0
        return batch.permute(0, 3, 1, 2)
