"""Training batches that are cropped and augmented on the device, from images that stay decoded there."""

from .loader import CropBatch, DeviceCropLoader, copy_to_device
from .sources import find_crop_sources

__all__ = ['CropBatch', 'DeviceCropLoader', 'copy_to_device', 'find_crop_sources']
