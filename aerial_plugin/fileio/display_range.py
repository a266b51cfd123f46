"""The mapping of high-bit-depth values, such as radiometric thermal data, to 8 bits."""

from __future__ import annotations

import cv2
import numpy as np

_RANGE_PERCENTILES, _MIN_SAMPLES = (0.05, 99.95), 1 << 18
# Unsigned integers that span this fraction of their type's range are a photo. A smaller span is raw sensor data.
_MIN_PHOTO_SPAN = 0.25
# The search for gaps in the sorted values starts at these percentiles and runs outward.
_CORE_PERCENTILES = (10, 90)
# Tukey's fences, at percentiles and a distance that keep small hot objects inside.
_FENCE_PERCENTILES, _FENCE_SPANS = (2, 98), 4


def compute_display_range(values: np.ndarray) -> tuple[float, float]:
    """Return the values that map to black and white.

    Args:
        values: Samples of any shape and real type. Non-finite values and outliers, such as fill values, dead columns
            and saturated pixels, are ignored.

    Returns:
        ``(low, high)`` with ``low < high``: the range of the type for a photo, else the 0.05th and 99.95th percentiles.
    """
    step = values.size // _MIN_SAMPLES // 3 * 3 + 1  # coprime to 3, so that each interleaved channel is sampled
    samples = values.reshape(-1)[::step]
    samples = np.sort(samples[np.isfinite(samples)]).astype(float)
    low, high = np.percentile(_remove_outliers(samples), _RANGE_PERCENTILES) if samples.size else (0, 0)
    if values.dtype.kind == 'u':
        type_max = np.iinfo(values.dtype).max
        if high - low >= _MIN_PHOTO_SPAN * type_max or high == low:
            return 0, type_max
    return float(low), float(high if high > low else low + max(1, abs(low)))


def convert_to_uint8(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Map ``limits`` linearly to 0 and 255, with saturation. The shape is kept, and uint8 ``values`` are unchanged."""
    if values.dtype == np.uint8:
        return values
    (low, high), rows = limits, values.reshape(len(values), -1)
    if rows.dtype != np.uint16:
        # OpenCV does not saturate beyond int32, and float32 cannot resolve a small span at a large offset.
        rows = rows.astype(np.result_type(rows.dtype, np.float32), copy=False).clip(low, high)
    gain = 255 / (high - low)
    return cv2.addWeighted(rows, gain, rows, 0, -low * gain, dtype=cv2.CV_8U).reshape(values.shape)


def _remove_outliers(samples: np.ndarray) -> np.ndarray:
    """Drop the ascending ``samples`` beyond a gap that is wider than the data inside it, then those beyond a fence."""
    # A fill value is the minimum or the maximum, and may cover most of the image.
    interior = samples[(samples > samples[0]) & (samples < samples[-1])]
    core_low, core_high = np.percentile(interior, _CORE_PERCENTILES) if interior.size else (0, 0)
    if core_low == core_high:
        return samples
    below, above, gaps = samples[:-1], samples[1:], np.diff(samples)
    low = above[(above <= core_low) & (gaps > core_high - above)].max(initial=samples[0])
    high = below[(below >= core_high) & (gaps > below - core_low)].min(initial=samples[-1])
    samples = samples[(samples >= low) & (samples <= high)]
    # Scattered outliers leave no gap.
    low, high = np.percentile(samples, _FENCE_PERCENTILES)
    margin = _FENCE_SPANS * (high - low) or np.inf
    return samples[(samples >= low - margin) & (samples <= high + margin)]
