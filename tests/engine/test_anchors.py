import numpy as np
import pytest

from aerial_plugin import InputError
from aerial_plugin.apis.analysis.anchors import fit_anchors


def test_fit_anchors_recovers_known_sizes_in_ascending_area():
    sizes_wh = np.array([(80, 30), (10, 5), (40, 30), (30, 8)])
    anchors, mean_iou = fit_anchors(sizes_wh.repeat(200, 0) * np.random.normal(1, 0.02, (800, 2)), 2, 2)
    assert np.array(anchors) == pytest.approx(sizes_wh[[1, 3, 2, 0]].reshape(2, 2, 2), rel=0.02)
    assert 0.95 < mean_iou < 1
    with pytest.raises(InputError, match='4 different boxes'):
        fit_anchors(sizes_wh, 4, 3)
