import itertools

import pytest
import torch
from helpers import DEVICES, assert_same_outlines

from aerial_plugin.models import AngleClsHead
from aerial_plugin.models.dense_heads.voting import get_voter_indices


def test_voter_indices_are_adjacent_cells_of_same_level():
    sizes_hw, num_anchors = [(5, 7), (3, 4), (1, 1)], 2
    positions = [
        (level, *cell)
        for level, size in enumerate(sizes_hw)
        for cell in itertools.product(*map(range, (*size, num_anchors)))
    ]
    voters = get_voter_indices(torch.arange(len(positions)), sizes_hw, num_anchors).t().tolist()
    for (level, row, column, anchor), prior_voters in zip(positions, voters):
        for voter, (dy, dx) in zip(prior_voters, itertools.product((-1, 0, 1), repeat=2)):
            expected = level, row + dy, column + dx, anchor
            assert positions[voter] == expected if expected in positions else positions[voter][0] == level


def predict_cells(cells, device='cpu', **test_cfg):
    """Each cell is (row, column, class, score, deltas). Zero deltas decode to a 32x20 box at the cell's center."""
    head = AngleClsHead(2, 8, strides=(8,), test_cfg=dict(test_cfg))
    scores, boxes = torch.full((1, 2, 6, 6), -30.0), torch.zeros(1, 16, 6, 6)
    boxes[:, 4] = 30
    for row, column, label, score, deltas in cells:
        scores[0, label, row, column] = torch.tensor(score).logit()
        boxes[0, :4, row, column] = torch.tensor(deltas)
    return head.predict_by_feat([scores.to(device)], [boxes.to(device)], [{}])[0].cpu()


@pytest.mark.parametrize('device', DEVICES)
def test_voting_averages_boxes_by_squared_score(device):
    cells = [
        (2, 2, 0, 0.8, (0, 0, 0, 0)),  # centered on (20, 20)
        (2, 3, 0, 0.4, (-0.375, 0, torch.tensor(37 / 32).log(), 0)),  # on (25, 20), and 37 long
        (1, 2, 0, 0.4, (0, 0, 0, 0)),  # 8 px away, which is more than 0.3 x 20
        (3, 2, 1, 0.4, (0, -0.5, 0, 0)),  # near, but of another class
    ]
    actual = predict_cells(cells, device, vote_radius=0.3, score_thr=0.5)
    assert_same_outlines(actual.bboxes, [[21, 20, 33, 20, 0]])
    assert actual.scores.tolist() == pytest.approx([0.8])
    assert_same_outlines(predict_cells(cells, device, score_thr=0.5).bboxes, [[20, 20, 32, 20, 0]])


def test_voting_handles_corner_cell_and_no_candidates():
    assert_same_outlines(predict_cells([(5, 5, 1, 0.9, (0, 0, 0, 0))], vote_radius=0.3).bboxes, [[44, 44, 32, 20, 0]])
    assert predict_cells([], vote_radius=0.3).bboxes.shape == (0, 5)
