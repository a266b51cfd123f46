import random

import numpy as np
import pytest

from aerial_plugin.utils.seeding import use_temporary_seed


def draw_numbers():
    return np.random.random(), random.random()


def compute_first_numbers(seed):
    return np.random.RandomState(seed).random(), random.Random(seed).random()


def test_temporary_seed_nests_and_is_restored_after_error():
    with use_temporary_seed(1):
        with pytest.raises(KeyError), use_temporary_seed(2):
            assert draw_numbers() == compute_first_numbers(2)
            raise KeyError
        assert draw_numbers() == compute_first_numbers(1)
