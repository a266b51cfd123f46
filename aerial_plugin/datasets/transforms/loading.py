"""The transform that loads an image or a video frame."""

from __future__ import annotations

from functools import partial
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import LoadImageFromFile
from mmengine import FileClient, fileio
from mmengine.registry import TRANSFORMS

from ...fileio.images import decode_image
from ...fileio.video import is_video, open_video
from ...utils.errors import InputError
from ...visualization.drawing import fill_ignored_regions
from ..classes import HARD_NEGATIVE
from ..records import XYXY_CORNERS


@TRANSFORMS.register_module()
class LoadAerialImage(LoadImageFromFile):
    """``LoadImageFromFile`` that decodes as ``Detector`` does, and also reads video frames.

    ``AerialDataset`` substitutes it for the stock transform.

    Args:
        blank_ignored: Fill ignored instances with gray, except where they overlap a positive instance.
        lazy: Store the function ``read_img`` instead of the pixels. ``RotatedCropMosaic`` calls it on demand.
    """

    def __init__(self, blank_ignored: bool = False, lazy: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.blank_ignored = blank_ignored
        self.lazy = lazy

    def transform(self, results: dict) -> dict | None:
        """Add ``img`` or ``read_img``, and the shapes. With ``ignore_empty``, an unreadable image gives ``None``."""
        if self.lazy:
            shape = results['height'], results['width']
            results['read_img'] = partial(self._read_image, dict(results))
        else:
            try:
                results['img'] = self._read_image(results)
            except InputError:
                if self.ignore_empty:
                    return None
                raise
            shape = results['img'].shape[:2]
        results.update(img_shape=shape, ori_shape=shape)
        return results

    def _read_image(self, results: dict) -> np.ndarray:
        path = results['img_path']
        is_frame = is_video(path)
        if is_frame or (self.color_type == 'color' and self.imdecode_backend == 'cv2'):
            image = open_video(path).frame(results['frame']) if is_frame else decode_image(self._read_bytes(path), path)
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if self.color_type == 'grayscale' else image
            image = image.astype(np.float32) if self.to_float32 else image
        else:
            try:
                image = super().transform(dict(img_path=path))['img']
            except (AssertionError, TypeError, cv2.error):  # the stock transform raises these if decoding fails
                raise InputError(f'{path}: the image is corrupt or truncated') from None
        if self.blank_ignored:
            _fill_ignored_instances(image, results.get('instances', ()))
        return image

    def _read_bytes(self, path: str) -> bytes:
        if self.file_client_args is not None:
            return FileClient.infer_client(self.file_client_args, path).get(path)
        return fileio.get(path, backend_args=self.backend_args)


def _fill_ignored_instances(image: np.ndarray, instances: list[dict]) -> None:
    instances = [instance for instance in instances if instance['bbox_label'] != HARD_NEGATIVE]
    is_ignored = np.array([instance['ignore_flag'] for instance in instances], bool)
    if is_ignored.any():
        boxes = (np.array(instance['bbox']) for instance in instances)
        quads = [(box[XYXY_CORNERS] if len(box) == 4 else box).reshape(4, 2) for box in boxes]
        fill_ignored_regions(image, np.array(quads), is_ignored)
