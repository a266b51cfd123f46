import gc

import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope

from aerial_plugin import Detector
from aerial_plugin.datasets.synthetic import make_scene, make_video
from aerial_plugin.utils.allocator import reuse_freed_memory


@pytest.fixture(autouse=True, scope='session')
def skip_overhead():
    """Skip work that no test depends on. Each Runner has yapf wrap its config's lines four times."""
    reuse_freed_memory()
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr('yapf.yapflib.yapf_api.FormatCode', lambda text, **_: (text, False))
        yield


@pytest.fixture(autouse=True)
def seeded_and_scoped():
    torch.manual_seed(0)
    np.random.seed(0)
    with DefaultScope.overwrite_default_scope('mmrotate'):
        yield


@pytest.fixture(scope='session')
def detector():
    return Detector('synthetic')


@pytest.fixture(scope='session')
def scene():
    return make_scene(5_000_000, (480, 352), pixels_per_metre=6)


@pytest.fixture(scope='session')
def clip():
    return make_video(5_000_000, 16, (320, 256), pixels_per_metre=7)
