"""Tiny rotated objects in aerial images. Importing the package registers all of its components.

With ``AERIAL_PLUGIN_LAZY=1`` in the environment it does not, so that an ONNX export runs without importing torch.
"""

import os

from .utils.dependencies import register_all_modules

if os.environ.get('AERIAL_PLUGIN_LAZY') != '1':
    register_all_modules()

from .apis.detector import Detector  # noqa: E402
from .structures.detections import Detections  # noqa: E402
from .tracking import Tracker  # noqa: E402
from .utils.errors import InputError  # noqa: E402
from .utils.resources import config_path  # noqa: E402

__all__ = ['Detections', 'Detector', 'InputError', 'Tracker', 'config_path', 'register_all_modules']
