"""The hook that implements ``--show-dir``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from ...evaluation.tables import ImageResult
from ...fileio.images import write_image
from ...fileio.video import is_video, read_image_or_frame
from ...ops import as_rboxes, rboxes_to_quads
from ...utils.errors import InputError
from ...utils.paths import VISUALIZATION_SUFFIX
from ...visualization.drawing import draw_outlines


@HOOKS.register_module()
class ShowResultsHook(Hook):
    """Draws each test image twice, side by side: with its ground truth, and with the predictions above ``score_thr``.

    The stock visualizers cover each tiny object with a caption, and cannot read a video frame. ``a.jpg`` is written
    as ``a.boxes.jpg``, so that an original in ``output_directory`` is never overwritten.
    """

    def __init__(self, output_directory: str, score_thr: float = 0.3) -> None:
        self.output_directory = Path(output_directory)
        self.score_thr = score_thr

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence[DetDataSample] = ()
    ) -> None:
        classes = runner.test_dataloader.dataset.metainfo['classes']
        for sample in outputs:
            result, source = ImageResult.from_sample(sample.to_dict()), Path(sample.img_path)
            suffix = '.jpg' if is_video(str(source)) else source.suffix
            target = self.output_directory / f'{result.name}{VISUALIZATION_SUFFIX}{suffix}'
            if target.parent.resolve() == source.parent.resolve():  # the next run would read it as a test image
                raise InputError(f'--show-dir must be outside the test images, got {self.output_directory}')
            gt_image = read_image_or_frame(str(source), result.frame)
            pred_image, is_drawn = gt_image.copy(), result.scores >= self.score_thr
            gt_quads, gt_labels = result.objects['quad'].reshape(-1, 4, 2), np.where(result.ignored, -1, result.labels)
            draw_outlines(gt_image, gt_quads, gt_labels, classes)
            pred_quads = rboxes_to_quads(as_rboxes(torch.from_numpy(result.boxes[is_drawn]))).numpy()
            draw_outlines(pred_image, pred_quads, result.classes[is_drawn], classes)
            write_image(target, np.hstack([gt_image, pred_image]))
