import numpy as np
import pytest

from aerial_plugin.fileio.display_range import compute_display_range, convert_to_uint8


@pytest.fixture
def thermal():
    """Radiometric values, uniform from 29,000 to 29,800."""
    return np.random.default_rng(0).integers(29_000, 29_801, (256, 320)).astype(np.uint16)


@pytest.mark.parametrize(
    'dtype, num_columns, outliers',
    [
        ('uint16', 2, [0]),
        ('uint16', 2, [65_535]),
        ('uint16', 2, [27_500]),
        ('uint16', 240, [0]),
        ('uint16', 200, [0, 65_535]),
        ('uint16', 20, range(50)),
        ('uint16', 3, range(0, 65_536, 85)),
        ('uint32', 2, [2**32 - 1]),
        ('float32', 100, [-9999, np.nan, np.inf, 3e38]),
    ],
)
def test_display_range_ignores_outliers(thermal, dtype, num_columns, outliers):
    values = thermal.astype(dtype)
    values[:, :num_columns] = np.resize(outliers, (256, num_columns))
    assert compute_display_range(values) == pytest.approx((29_000, 29_800), abs=10)


def test_display_range_includes_small_hot_objects(thermal):
    thermal[:20, :20] = np.linspace(29_800, 32_000, 400).reshape(20, 20)
    assert compute_display_range(thermal) == pytest.approx(np.percentile(thermal, (0.05, 99.95)))


def test_display_range_includes_objects_on_a_constant_background():
    values = np.full((100, 100), 500, np.uint16)
    values[0, :20], values[1, :20] = 100, 900
    assert compute_display_range(values) == (100, 900)


@pytest.mark.parametrize('dtype', ['uint16', 'uint32'])
def test_display_range_of_a_photo_is_that_of_its_type(dtype):
    type_max = np.iinfo(dtype).max
    assert compute_display_range(np.linspace(0.2 * type_max, 0.6 * type_max, 1000).astype(dtype)) == (0, type_max)


@pytest.mark.parametrize('values', [[], [np.nan], [0, 0], [-3e38]])
def test_display_range_is_never_empty(values):
    low, high = compute_display_range(np.float32(values))
    assert low < high


def test_convert_to_uint8_saturates():
    values = np.float32([[-np.inf, -3e38, 10, 12, 20, 3e38, np.inf]])
    assert convert_to_uint8(values, (10, 20)).tolist() == [[0, 0, 0, 51, 255, 255, 255]]
