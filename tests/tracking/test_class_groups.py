import numpy as np
import pytest

from aerial_plugin.tracking.class_groups import get_class_group, suppress_class_duplicates


@pytest.mark.parametrize('name', ['pedestrian', 'people', 'Person', 'ignored_persons', 'bike rider', 'SeatedHuman'])
def test_class_group_of_a_person_is_1(name):
    assert get_class_group(name) == 1


@pytest.mark.parametrize('name', ['motor', 'awning-tricycle', 'Passenger Ship', 'personnel carrier', 'ottoman', '3'])
def test_class_group_of_anything_else_is_0(name):
    assert get_class_group(name) == 0


@pytest.mark.parametrize(
    'names, centers_x, scores, expected',
    [
        (['car', 'van', 'truck'], [0, 1, 2], [0.5, 0.9, 0.7], [1]),
        (['car', 'van'], [0, 0], [0.5, 0.5], [0]),
        (['car', 'van'], [0, 8], [0.9, 0.5], [0, 1]),  # IoU 12 / 28
        (['car', 'van', 'bus'], [0, 6, 12], [0.9, 0.8, 0.7], [0, 2]),  # a suppressed box suppresses nothing
        (['car', 'car', 'van'], [0, 1, 50], [0.9, 0.8, 0.7], [0, 1, 2]),
        (['people', 'motor', 'pedestrian', 'bicycle'], [0, 0, 0, 0], [0.9, 0.8, 0.7, 0.6], [0, 1]),
        ([], [], [], []),
    ],
)
def test_suppress_class_duplicates_keeps_one_box_per_object(names, centers_x, scores, expected):
    rboxes = np.float32([(x, 0, 20, 10, 0) for x in centers_x]).reshape(-1, 5)
    assert suppress_class_duplicates(rboxes, np.float32(scores), names).tolist() == expected
