"""Time one model end to end in torch and as ONNX exports, and compare its throughput with the CPU's peak."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from speed import make_crowded_scene
from torch import nn

from aerial_plugin import Detector
from aerial_plugin.apis.benchmark.onnx_model import OnnxBenchmarkModel
from aerial_plugin.apis.benchmark.timing import print_timings, time_jobs
from aerial_plugin.apis.export.graph import trace_graph
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.inference.runtimes import Runtime


def measure_peak_gmacs(runtime: Runtime) -> float:
    """Return the GMAC/s of a stack of wide convolutions, which is compute-bound."""
    network, images = nn.Sequential(*(nn.Conv2d(256, 256, 3, padding=1) for _ in range(8))), torch.rand(1, 256, 48, 48)
    session = runtime.open_session(trace_graph(network, dict(images=images), [], {}), 'peak')
    times = time_jobs(dict(peak=partial(session, dict(images=images.numpy()))), 10, 3)
    return 8 * 256 * 9 * images.numel() / min(times['peak']) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('export', type=Path)
    parser.add_argument('int8', type=Path)
    parser.add_argument('--model', default='vehicles', help='the source model of both exports')
    parser.add_argument('--rounds', type=int, default=5)
    args = parser.parse_args()
    build_detector = partial(Detector, mode='whole', device='cpu')
    detectors = {
        'torch, float32': build_detector(args.model),
        'ONNX Runtime, float32': build_detector(args.export, runtime='onnxruntime'),
        'ONNX Runtime, INT8': build_detector(args.int8, runtime='onnxruntime'),
        'OpenVINO, float32': build_detector(args.export, float32=True),
        'OpenVINO, 16 bits': build_detector(args.export),
        'OpenVINO, INT8': build_detector(args.int8),
    }
    images = [make_scene(3_000_000, size).image for size in ((320, 320), (640, 512), (1920, 1088))]
    for image in (*images, np.full_like(images[2], 99), make_crowded_scene((3840, 2160), 2000)):
        jobs = {name: partial(detector, image) for name, detector in detectors.items()}
        title = f'{image.shape[1]}x{image.shape[0]}, {len(detectors["torch, float32"](image))} objects'
        print_timings(title, time_jobs(jobs, args.rounds, max(1, 6_000_000 // image.size)))
    for float32 in (True, False):
        runtime = Runtime('openvino', float32=float32)
        model, peak = OnnxBenchmarkModel(args.export, runtime), measure_peak_gmacs(runtime)
        times = time_jobs(dict(model=partial(model.detect_images, images[1:2])), args.rounds, 9)
        gmacs = model.count_macs(images[1]) / np.median(times['model']) / 1e6
        print(f'OpenVINO, float32={float32}, 640x512: {gmacs:.0f} of {peak:.0f} GMAC/s, {gmacs / peak:.0%}')


if __name__ == '__main__':
    main()
