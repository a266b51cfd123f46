"""Times the fallback operators beside a compiled mmcv, in CPU time on one thread, and compares their results.

Each side runs in a worker process of its own environment, and the two take turns. The compiled side needs only mmcv,
torch and numpy, so this file does not import aerial_plugin.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from mmcv import _ext, ops
from torch import Tensor

Job = Callable[[], Tensor]
REPLY_PREFIX = 'reply: '
MIN_ROUND_SECONDS = 0.1


def sample_uniform(low: object, high: object, *shape: int) -> Tensor:
    """Draw from numpy's global generator, whose sequence is the same in every version."""
    return torch.from_numpy(np.random.uniform(np.asarray(low), np.asarray(high), shape)).float()


def sample_rboxes(num_objects: int, copies: int = 1, max_side: float = 50) -> Tensor:
    """Scatter objects over 1024 x 1024 pixels, with jittered ``copies`` of each, as a dense head predicts them."""
    rboxes = sample_uniform([0, 0, 10, 5, 0], [1024, 1024, max_side, max_side / 2, math.pi], num_objects, 5)
    jitter = np.array([3, 3, 3, 1.5, 0.15])
    return rboxes.repeat(copies, 1) + sample_uniform(-jitter, jitter, num_objects * copies, 5)


def convert_to_xyxy(rboxes: Tensor) -> Tensor:
    return torch.cat([rboxes[:, :2] - rboxes[:, 2:4] / 2, rboxes[:, :2] + rboxes[:, 2:4] / 2], 1)


def build_iou_job(num_gt: int, num_boxes: int, max_side: float = 50) -> Job:
    return partial(ops.box_iou_rotated, sample_rboxes(num_gt, 1, max_side), sample_rboxes(num_boxes, 1, max_side))


def build_aligned_iou_job(num_pairs: int) -> Job:
    return partial(ops.box_iou_rotated, *sample_rboxes(num_pairs, 2).chunk(2), aligned=True)


def build_nms_job(name: str, num_objects: int, copies: int, iou_threshold: float) -> Job:
    rboxes = sample_rboxes(num_objects, copies)
    boxes = rboxes if name == 'nms_rotated' else convert_to_xyxy(rboxes)
    scores = torch.from_numpy((np.random.permutation(len(boxes)) + 1) / len(boxes)).float()
    return lambda: getattr(ops, name)(boxes, scores, iou_threshold)[1].sort().values


def build_roi_align_job(is_rotated: bool, num_rois: int, stride: int, has_backward: bool) -> Job:
    """Pool 7 x 7 bins from one FPN level of two images, with the stock configs' settings."""
    features = sample_uniform(-1, 1, 2, 256, 1024 // stride, 1024 // stride).requires_grad_(has_backward)
    rboxes = sample_rboxes(num_rois, max_side=28 * stride)
    rois = torch.column_stack([torch.arange(num_rois) % 2, rboxes if is_rotated else convert_to_xyxy(rboxes)])
    layer = ops.RoIAlignRotated(7, 1 / stride, 2, clockwise=True) if is_rotated else ops.RoIAlign(7, 1 / stride, 0)
    if not has_backward:
        return partial(layer, features, rois)
    output = layer(features, rois)
    grad_output = sample_uniform(-1, 1, *output.shape)
    return lambda: torch.autograd.grad(output, features, grad_output, retain_graph=True)[0]


def build_diff_iou_job(num_pairs: int) -> Job:
    predictions, targets = sample_rboxes(num_pairs, 2)[None].chunk(2, 1)
    predictions = predictions.clone().requires_grad_()
    return lambda: torch.autograd.grad(ops.diff_iou_rotated_2d(predictions, targets).sum(), predictions)[0]


def build_focal_loss_job(num_priors: int) -> Job:
    logits, target = sample_uniform(-6, 2, num_priors, 15).requires_grad_(), torch.arange(num_priors) % 16
    return lambda: torch.autograd.grad(ops.sigmoid_focal_loss(logits, target), logits)[0]


WORKLOADS: dict[str, Callable[[], Job]] = {
    'box_iou_rotated, 50 x 20,000': partial(build_iou_job, 50, 20_000),
    'box_iou_rotated, 100 x 2,000, large boxes': partial(build_iou_job, 100, 2000, 400),
    'box_iou_rotated, 20 x 200': partial(build_iou_job, 20, 200),
    'box_iou_rotated, 5 x 5': partial(build_iou_job, 5, 5),
    'box_iou_rotated, 20,000 aligned pairs': partial(build_aligned_iou_job, 20_000),
    **{
        f'{name}, {num_objects * copies:,} boxes on {num_objects:,} objects': partial(
            build_nms_job, name, num_objects, copies, iou_threshold
        )
        for name, iou_threshold in (('nms_rotated', 0.1), ('nms', 0.5), ('soft_nms', 0.3))
        for num_objects, copies in ((2000, 1), (100, 20), (10, 1000), (10, 10))
    },
    **{
        f'{name} {direction}, {num_rois} RoIs, stride {stride}': partial(
            build_roi_align_job, name == 'roi_align_rotated', num_rois, stride, direction == 'backward'
        )
        for name in ('roi_align', 'roi_align_rotated')
        for direction in ('forward', 'backward')
        for num_rois, stride in ((512, 4), (16, 16))
    },
    'diff_iou_rotated_2d with backward, 2,000 pairs': partial(build_diff_iou_job, 2000),
    'sigmoid_focal_loss with backward, 20,000 x 15': partial(build_focal_loss_job, 20_000),
}


def measure_milliseconds(job: Job) -> float:
    """Return the mean CPU time of the calls that fill ``MIN_ROUND_SECONDS``."""
    start, num_calls = time.process_time(), 0
    while (elapsed := time.process_time() - start) < MIN_ROUND_SECONDS:
        job()
        num_calls += 1
    return 1000 * elapsed / num_calls


def serve_requests(result_path: Path) -> None:
    """Answer each workload name on stdin with its time, or with null if mmcv has no CPU kernel for it."""
    print(REPLY_PREFIX, json.dumps(hasattr(_ext, '__file__')), flush=True)
    current_name = None
    for name in map(str.strip, sys.stdin):
        try:
            if name != current_name:
                np.random.seed(0)
                job = WORKLOADS[name]()
                np.save(result_path, job().numpy())  # also the warm-up
                current_name = name
            print(REPLY_PREFIX, measure_milliseconds(job), flush=True)
        except RuntimeError as error:
            if 'implementation for device cpu not found' not in str(error):
                raise
            print(REPLY_PREFIX, 'null', flush=True)


class Worker:
    """A process that runs :func:`serve_requests` with the interpreter ``python``."""

    def __init__(self, python: str, result_path: Path) -> None:
        self.result_path = result_path
        self.process = subprocess.Popen(
            [python, '-W', 'ignore', __file__, '--worker', result_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, 'OMP_NUM_THREADS': '1', 'MKL_NUM_THREADS': '1'},
        )
        self.is_compiled = self.read_reply()

    def read_reply(self) -> float | None:
        assert self.process.stdout is not None
        for line in self.process.stdout:
            if line.startswith(REPLY_PREFIX):  # OpenMMLab prints to stdout at import
                return json.loads(line.removeprefix(REPLY_PREFIX))
        raise SystemExit(f'worker exited with status {self.process.wait()}')

    def measure_workload(self, name: str) -> float | None:
        print(name, file=self.process.stdin, flush=True)
        return self.read_reply()


def compare_workers(fallback: Worker, compiled: Worker, names: list[str], num_rounds: int) -> None:
    """Print a Markdown table of median times, median speedups and the largest differences between results."""
    print('| Workload | Fallback, ms | Compiled, ms | Speedup | Max difference |\n| --- | --: | --: | --: | --: |')
    for name in names:
        rounds = [(fallback.measure_workload(name), compiled.measure_workload(name)) for _ in range(num_rounds)]
        fallback_times, compiled_times = np.array(rounds, float).T
        cells = ['no CPU kernel', '', '']
        if not np.isnan(compiled_times).any():
            actual, expected = np.load(fallback.result_path), np.load(compiled.result_path)
            difference = np.abs(actual - expected).max() if actual.shape == expected.shape else math.inf
            speedup = np.median(compiled_times / fallback_times)
            cells = [f'{np.median(compiled_times):.2f}', f'{speedup:.1f}×', f'{difference:.1g}']
        print('|', ' | '.join([name, f'{np.median(fallback_times):.2f}', *cells]), '|', flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument('--compiled-python', help='the interpreter of an environment with a compiled mmcv')
    mode.add_argument('--worker', type=Path, help=argparse.SUPPRESS)
    parser.add_argument('--filter', default='', help='a regular expression that selects workloads by name')
    parser.add_argument('--rounds', type=int, default=5, help='measurements per workload and side')
    arguments = parser.parse_args()
    if arguments.worker:
        serve_requests(arguments.worker)
        return
    with tempfile.TemporaryDirectory() as directory:
        fallback = Worker(sys.executable, Path(directory, 'fallback.npy'))
        compiled = Worker(arguments.compiled_python, Path(directory, 'compiled.npy'))
        with fallback.process, compiled.process:
            if fallback.is_compiled or not compiled.is_compiled:
                parser.error('mmcv must have compiled operators in --compiled-python, and none in this environment')
            names = [name for name in WORKLOADS if re.search(arguments.filter, name)]
            compare_workers(fallback, compiled, names, arguments.rounds)


if __name__ == '__main__':
    main()
