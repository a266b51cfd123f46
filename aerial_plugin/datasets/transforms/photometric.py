"""Photometric augmentations of uint8 images: tone curves, blur, color, sharpening and noise.

Each transform samples its parameters in ``sample_parameters``, which ``device_crops`` also calls for whole batches.
"""

from __future__ import annotations

import math

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

_BGR_TO_GRAY = np.tile([0.114, 0.587, 0.299], (3, 1))
# The cross product with the gray axis, about which hues rotate.
_GRAY_CROSS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
_INTENSITIES = np.linspace(0, 1, 256)


def build_gaussian_kernels(sigmas: np.ndarray) -> np.ndarray:
    """Build ``(N, 5)`` kernels from ``(N,)`` standard deviations in pixels. 0 gives the identity."""
    kernels = np.exp(-0.5 * (np.arange(-2, 3) / np.maximum(sigmas, 1e-3)[:, None]) ** 2)
    return (kernels / kernels.sum(1, keepdims=True)).astype(np.float32)


SHARPEN_KERNEL = build_gaussian_kernels(np.ones(1))[0]


@TRANSFORMS.register_module()
class RandomTone(BaseTransform):
    """Changes gamma, contrast and brightness with one lookup table, then may blur.

    Args:
        gamma: The exponent is log-uniform between this value and its inverse.
        contrast: The gain around mid-gray is log-uniform between this value and its inverse.
        brightness: The maximum shift, as a fraction of the full range.
        invert_prob: The probability of inversion. In thermal images a car is darker or brighter than the road,
            depending on the time of day.
        blur_prob: The probability of a Gaussian blur.
    """

    def __init__(
        self,
        gamma: float = 1.6,
        contrast: float = 1.6,
        brightness: float = 0.12,
        invert_prob: float = 0.0,
        blur_prob: float = 0.2,
    ) -> None:
        self.log_limits = np.array([math.log(gamma), math.log(contrast)])
        self.brightness = brightness
        self.invert_prob = invert_prob
        self.blur_prob = blur_prob

    def transform(self, results: dict) -> dict:
        """Augment ``results['img']``."""
        (table,), (kernel,) = self.sample_parameters(1)
        image = cv2.LUT(results['img'], table)
        results['img'] = image if kernel.max() == 1 else cv2.sepFilter2D(image, -1, kernel, kernel)
        return results

    def sample_parameters(self, num_images: int) -> tuple[np.ndarray, np.ndarray]:
        """Sample ``(N, 256)`` uint8 lookup tables and ``(N, 5)`` separable blur kernels for N images."""
        gamma, gain = np.exp(np.random.uniform(-1, 1, (2, num_images, 1)) * self.log_limits[:, None, None])
        shift = np.random.uniform(-self.brightness, self.brightness, (num_images, 1))
        # The gamma curve is shifted to pass through mid-gray, so that the three changes do not saturate the image.
        curves = (_INTENSITIES**gamma - 0.5**gamma) * gain + 0.5 + shift
        curves = np.where(np.random.rand(num_images, 1) < self.invert_prob, 1 - curves, curves)
        sigmas = np.random.uniform(0.5, 1.2, num_images) * (np.random.rand(num_images) < self.blur_prob)
        return (curves.clip(0, 1) * 255).round().astype(np.uint8), build_gaussian_kernels(sigmas)


@TRANSFORMS.register_module()
class RandomColour(BaseTransform):
    """Changes hue, saturation and white balance with one matrix, then may sharpen or add noise. For BGR images.

    Args:
        hue_prob: The probability of a hue rotation by a uniform angle, since a vehicle can have any color.
        saturation: The saturation gain is log-uniform between this value and its inverse.
        tint: The gain of each channel is log-uniform between this value and its inverse.
        grey_prob: The probability of conversion to grayscale.
        sharpen_prob: The probability of sharpening, which drone cameras commonly apply.
        noise_prob: The probability of sensor noise.
    """

    def __init__(
        self,
        hue_prob: float = 0.4,
        saturation: float = 1.7,
        tint: float = 1.1,
        grey_prob: float = 0.1,
        sharpen_prob: float = 0.2,
        noise_prob: float = 0.15,
    ) -> None:
        self.hue_prob = hue_prob
        self.log_saturation = math.log(saturation)
        self.log_tint = math.log(tint)
        self.gray_prob = grey_prob
        self.sharpen_prob = sharpen_prob
        self.noise_prob = noise_prob

    def transform(self, results: dict) -> dict:
        """Augment ``results['img']``."""
        (matrix,), (sharpen_amount,), (noise_strength,) = self.sample_parameters(1)
        image = cv2.transform(results['img'], matrix)
        if sharpen_amount:
            blurred = cv2.sepFilter2D(image, -1, SHARPEN_KERNEL, SHARPEN_KERNEL)
            image = cv2.addWeighted(image, 1 + sharpen_amount, blurred, -sharpen_amount, 0)
        if noise_strength:
            noise = np.frombuffer(np.random.bytes(image.size), np.uint8).reshape(image.shape)
            image = cv2.addWeighted(image, 1, noise, noise_strength, -127.5 * noise_strength)
        results['img'] = image
        return results

    def sample_parameters(self, num_images: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sample ``(N, 3, 3)`` color matrices, and ``(N,)`` sharpening amounts and noise strengths, for N images."""
        shape = num_images, 1, 1
        angles = np.random.uniform(-math.pi, math.pi, shape) * (np.random.rand(*shape) < self.hue_prob)
        rotations = np.eye(3) + np.sin(angles) * _GRAY_CROSS + (1 - np.cos(angles)) * (_GRAY_CROSS @ _GRAY_CROSS)
        saturations = np.exp(np.random.uniform(-self.log_saturation, self.log_saturation, shape))
        gains = np.exp(np.random.uniform(-self.log_tint, self.log_tint, (num_images, 3, 1)))
        matrices = gains * (_BGR_TO_GRAY + saturations * (np.eye(3) - _BGR_TO_GRAY) @ rotations)
        return (
            np.where(np.random.rand(*shape) < self.gray_prob, _BGR_TO_GRAY, matrices),
            np.random.uniform(0.3, 1.5, num_images) * (np.random.rand(num_images) < self.sharpen_prob),
            np.random.uniform(0.02, 0.1, num_images) * (np.random.rand(num_images) < self.noise_prob),
        )
