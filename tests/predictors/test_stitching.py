import numpy as np
import pytest
import torch
from helpers import assert_same_outlines

from aerial_plugin.ops.packing import pack_regions, tile_layout
from aerial_plugin.predictors.stitching import merge_passes, stitch_predictions
from aerial_plugin.structures.predictions import Predictions


def build_predictions(*rows):
    """Each row is (cx, cy, w, h, angle, score, label)."""
    table = np.array(rows, np.float32).reshape(-1, 7)
    return Predictions(table[:, :5], table[:, 5], table[:, 6].astype(int), np.zeros(len(table), np.float32))


def assert_predictions(actual, *rows):
    actual, expected = actual.select_top_k(0), build_predictions(*rows)
    assert_same_outlines(actual.rboxes, expected.rboxes)
    torch.testing.assert_close(actual[1:], expected[1:])


# Two tiles: x from 0 to 100, and from 80 to 180.
IMAGE_SIZE = 180, 100
LAYOUT = tile_layout(IMAGE_SIZE, 100)


@pytest.mark.parametrize(
    'left, right, expected',
    [
        ([], [], []),
        # Complete in both tiles.
        ([(90, 50, 10, 6, 0.5, 0.7, 0)], [(11, 50, 10, 6, 0.5, 0.8, 0)], [(91, 50, 10, 6, 0.5, 0.8, 0)]),
        # The complete box suppresses a fragment of any score and class.
        ([(96, 50, 8, 6, 0, 0.9, 1)], [(27, 50, 30, 6, 0, 0.6, 0)], [(107, 50, 30, 6, 0, 0.6, 0)]),
        # Longer than the overlap, so truncated in both tiles.
        ([(80, 50, 40, 10, 0, 0.9, 0)], [(25, 50, 50, 10, 0, 0.8, 0)], [(95, 50, 70, 10, 0, 0.9, 0)]),
        # The image border does not count as truncation.
        ([(-1, 50, 10, 6, 0, 0.9, 0)], [], [(-1, 50, 10, 6, 0, 0.9, 0)]),
        # Boxes of one tile do not suppress each other.
        ([(30, 50, 10, 6, 0, 0.9, 0), (33, 50, 10, 6, 0, 0.8, 0)], [], None),
    ],
)
def test_stitching_reports_each_object_once(left, right, expected):
    assert_predictions(
        stitch_predictions(LAYOUT, [build_predictions(*left), build_predictions(*right)], IMAGE_SIZE),
        *(left if expected is None else expected),
    )


def test_stitching_joins_rotated_fragments_along_their_axis():
    direction = np.array([np.cos(0.3), np.sin(0.3)])
    fragments = (
        build_predictions((*((90, 50) - 14 * direction), 48, 8, 0.3, 0.9, 0)),
        build_predictions((*((10, 50) + 14 * direction), 48, 8, 0.3, 0.8, 0)),
    )
    assert_predictions(stitch_predictions(LAYOUT, fragments, IMAGE_SIZE), (90, 50, 76, 8, 0.3, 0.9, 0))


def test_stitching_drops_boxes_that_span_two_slots():
    # The slots are x from 2 to 42, and from 46 to 86.
    layout = pack_regions(np.array([[10, 10, 30, 30], [60, 70, 80, 90]]), np.full(2, 2.0), (96, 44), gap=4)
    boxes = build_predictions((66, 22, 20, 10, 1, 0.9, 0), (44, 22, 3, 3, 0, 0.9, 0), (38, 22, 30, 10, 0, 0.9, 0))
    assert_predictions(stitch_predictions(layout, [boxes], (100, 100), max_overflow=4), (70, 80, 10, 5, 1, 0.9, 0))


def test_merge_passes_keeps_fine_boxes_and_blends_coarse_scores():
    coarse = build_predictions(
        (10, 10, 10, 6, 0, 0.9, 0), (50, 10, 10, 6, 0, 0.2, 0), (90, 10, 10, 6, 0, 0.8, 0), (130, 10, 10, 6, 0, 0.9, 1)
    )
    fine = build_predictions((11, 10, 10, 6, 0, 0.5, 0), (51, 10, 10, 6, 0, 0.8, 0), (131, 10, 10, 6, 0, 0.6, 0))
    assert_predictions(
        merge_passes(coarse, fine, 0.5),
        (51, 10, 10, 6, 0, 0.8, 0),  # a lower coarse score has no effect
        (11, 10, 10, 6, 0, 0.7, 0),  # a higher coarse score raises the fine score
        (131, 10, 10, 6, 0, 0.6, 0),  # the fine class replaces the coarse class
        (90, 10, 10, 6, 0, 0.4, 0),  # only in the coarse pass
    )
    assert_predictions(merge_passes(build_predictions(), fine.select_top_k(0.7), 0.5), (51, 10, 10, 6, 0, 0.8, 0))
    assert_predictions(merge_passes(coarse.select_top_k(0, 1), build_predictions(), 0.5), (10, 10, 10, 6, 0, 0.45, 0))
