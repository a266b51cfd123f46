"""Time the bundled networks against RTMDet-R tiny and YOLO26n-obb, then end-to-end detection against the network.

All networks have folded norms and channels-last layout, and run in one process. The baselines have three classes and
random weights, which are as fast as trained ones. YOLO26 is timed if Ultralytics can be imported.
"""

from __future__ import annotations

import argparse
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rivals import build_rtmdet_r_tiny, build_yolo26n_obb
from torch import nn

from aerial_plugin import Detector
from aerial_plugin.apis.benchmark.timing import print_timings, time_jobs
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.engine.optimizers.precision import has_fast_bf16
from aerial_plugin.fileio.images import read_image

SIZES = ((640, 512), (1024, 1024))


def get_network(detector: Detector) -> Any:
    """Return the single-stage network, without the wrappers for UFP and fusion."""
    network = vars(detector.model.pipeline.coarse)['network']
    return getattr(network, 'detector', network)


def run_network(network: nn.Module, images: torch.Tensor) -> None:
    """Run a forward pass, and wait until the device has finished."""
    network(images)
    if images.is_cuda:
        torch.cuda.synchronize()


def time_networks(rounds: int, device: str, batch_size: int) -> None:
    """Print the parameter counts and forward times of all networks, for each size and precision."""
    networks = {name: get_network(Detector(name, device='cpu')) for name in ('vehicles', 'hit-uav')}
    networks['RTMDet-R tiny'] = build_rtmdet_r_tiny()
    if find_spec('ultralytics'):
        networks['YOLO26n-obb'] = build_yolo26n_obb()
    for name, network in networks.items():
        network.to(device, memory_format=torch.channels_last)
        print(f'{name}: {sum(weights.numel() for weights in network.parameters()) / 1e6:.2f} M parameters')
    for dtype in (torch.float32, torch.bfloat16) if has_fast_bf16(torch.device(device)) else (torch.float32,):
        for width, height in SIZES:
            image = torch.rand(batch_size, 3, height, width).to(device, dtype, memory_format=torch.channels_last)
            jobs = {name: partial(run_network, network.to(dtype), image) for name, network in networks.items()}
            print_timings(f'Network, {batch_size} of {width}x{height}, {dtype}', time_jobs(jobs, rounds, 5))


def make_crowded_scene(size: tuple[int, int], num_vehicles: int) -> np.ndarray:
    """Tile a small synthetic scene 4x4, to an image of ``size`` with about ``num_vehicles`` vehicles."""
    for seed in range(3_000_000, 3_001_000):
        scene = make_scene(seed, (size[0] // 4, size[1] // 4), pixels_per_metre=4)
        if num_vehicles <= 16 * (scene.visibility > 0.4).sum() <= 1.1 * num_vehicles:
            return np.tile(scene.image, (4, 4, 1))
    raise RuntimeError(f'no scene of size={size} has num_vehicles={num_vehicles}')


def time_detector(model: str, title: str, image: np.ndarray, rounds: int, score_thr: float = 0.3) -> None:
    """Time detection against the network alone. ``score_thr`` is below the default, so NMS has more candidates."""
    detector = Detector(model, score_thr=score_thr, device='cpu', mode='whole')
    network = get_network(detector)
    batch = network.data_preprocessor(dict(inputs=[torch.from_numpy(image).permute(2, 0, 1)]))['inputs']
    jobs = {'network': partial(network, batch), 'end to end': partial(detector, image)}
    title = f'{title}, {image.shape[1]}x{image.shape[0]}, {len(detector(image))} detections'
    print_timings(title, time_jobs(jobs, 3 * rounds, 5))


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rounds', type=int, default=7)
    parser.add_argument('--image', type=Path, help='also time the hit-uav model on this image')
    parser.add_argument('--skip-networks', action='store_true')
    parser.add_argument('--device', default='cpu', help='on a GPU, only the networks are timed')
    parser.add_argument('--batch-size', type=int, default=1, help='batch size for timing the networks')
    args = parser.parse_args()
    print(f'torch {torch.__version__}, {torch.get_num_threads()} threads')
    if not args.skip_networks:
        time_networks(args.rounds, args.device, args.batch_size)
    if args.device != 'cpu':
        return
    if args.image:
        image = read_image(args.image)
        time_detector('hit-uav', args.image.name, image, args.rounds)
        threshold = float(Detector('hit-uav', score_thr=0.0, device='cpu')(image).scores[:301][-1])
        time_detector('hit-uav', f'The same image at score {threshold:.3f}', image, args.rounds, threshold)
    for size in SIZES:
        time_detector('synthetic', 'Synthetic scene', make_scene(3_000_000, size).image, args.rounds)
        time_detector('synthetic', 'Crowded scene', make_crowded_scene(size, 300), args.rounds)
    for size in ((320, 320), (3840, 2160)):
        time_detector('synthetic', 'Synthetic scene', make_scene(3_000_000, size).image, 2)


if __name__ == '__main__':
    main()
