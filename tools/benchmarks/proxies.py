"""Time the overhead of the multi-proxy classifier and both BoIW losses, in a training step and in a prediction.

The warm-up is over and the vocabulary is full. K-means is timed separately, and amortized over its interval.
"""

from __future__ import annotations

import argparse
import copy
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from mmengine import Config
from mmengine.logging import MMLogger
from mmengine.optim import build_optim_wrapper

from aerial_plugin.apis.benchmark.model import BenchmarkModel
from aerial_plugin.apis.benchmark.timing import print_timings, time_call, time_jobs
from aerial_plugin.datasets.synthetic import make_scene
from aerial_plugin.engine.runner import build_training_set, load_config
from aerial_plugin.fileio.images import read_image
from aerial_plugin.fileio.model_config import build_standalone_settings
from aerial_plugin.models import BoIWLoss
from aerial_plugin.models.detectors.wrapper import convert_to_image
from aerial_plugin.models.predictor import TorchPredictor
from aerial_plugin.models.training_batch import build_training_batch, get_ground_truth
from aerial_plugin.structures.ground_truth import GroundTruth
from aerial_plugin.utils.allocator import reuse_freed_memory

type Batch = tuple[list[np.ndarray], list[GroundTruth]]
CONFIGS = Path(__file__).parents[2] / 'configs'
VISDRONE_PROXIES = [2, 3, 2, 5, 4, 8, 8, 4, 3, 3]


class BatchTrainer:
    """Trains a config's model on one fixed batch."""

    def __init__(self, cfg: Config, checkpoint: str | None, batch: Batch) -> None:
        settings = build_standalone_settings(cfg)
        predictor = TorchPredictor(dict(settings.model, _scope_=settings.scope, checkpoint=checkpoint), 'model')
        self.network, self.batch = predictor.network, build_training_batch(predictor, *batch)
        self.network.init_weights()
        self.optimizer = build_optim_wrapper(self.network, copy.deepcopy(cfg.optim_wrapper))
        self.optimizer.param_groups[0]['lr'] = 1e-6
        self.refresh_ms = 0.0
        for boiw in (module for module in self.network.modules() if isinstance(module, BoIWLoss)):
            if not checkpoint:
                boiw.vocabulary.copy_(F.normalize(torch.rand_like(boiw.vocabulary), dim=2))
                boiw.written += boiw.vocabulary.shape[1]
            boiw.steps.fill_(boiw.warmup_iters + 1)
            boiw.refresh_marginals()
            self.refresh_ms = time_call(boiw.refresh_marginals) / boiw.refresh_interval

    def run_step(self) -> None:
        """Run one forward pass, backward pass and update."""
        with self.optimizer.optim_context(self.network):
            losses = self.network(**self.batch, mode='loss')
        self.optimizer.update_params(self.network.parse_losses(losses)[0])


def compare_models(
    title: str, cfgs: list[Config], checkpoints: list, batch: Batch, image: np.ndarray, rounds: int, repeats: int
) -> None:
    """Time a plain model and one with proxies, in training on ``batch`` and in inference on ``image``."""
    variants = dict(zip(('plain', 'with proxies'), zip(cfgs, checkpoints)))
    trainers = {name: BatchTrainer(*variant, batch) for name, variant in variants.items()}
    times = time_jobs({name: trainer.run_step for name, trainer in trainers.items()}, rounds, repeats)
    times = {name: [ms + trainer.refresh_ms for ms in times[name]] for name, trainer in trainers.items()}
    print_timings(f'{title}, training step', times)
    models = {name: BenchmarkModel(*variant, 'cpu', amp=False, resize=False) for name, variant in variants.items()}
    jobs = {name: partial(model.detect_images, [image]) for name, model in models.items()}
    print_timings(f'{title}, end-to-end inference', time_jobs(jobs, 2 * rounds, repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('checkpoints', nargs=2, help='checkpoints of tiny-yolo_hit-uav.py and tiny-yolo-mp_hit-uav.py')
    parser.add_argument('--image', type=Path, required=True, help='an image of HIT-UAV')
    parser.add_argument('--rounds', type=int, default=7)
    parser.add_argument('--skip-gfl', action='store_true')
    args = parser.parse_args()
    MMLogger.get_current_instance().setLevel('WARNING')  # at INFO it lists every weight
    reuse_freed_memory()
    np.random.seed(0)
    cfgs = [load_config(CONFIGS / name) for name in ('tiny_yolo/tiny-yolo_hit-uav.py', 'ufpmp/tiny-yolo-mp_hit-uav.py')]
    dataset = build_training_set(cfgs[0])
    samples = [dataset[index] for index in range(0, 1200, 200)]
    images = [convert_to_image(sample['inputs']) for sample in samples]
    batch = images, [get_ground_truth(sample['data_samples']) for sample in samples]
    compare_models('Tiny YOLO', cfgs, args.checkpoints, batch, read_image(args.image), 2 * args.rounds, 5)
    if args.skip_gfl:
        return
    options = {'model.bbox_head.num_classes': 10}
    cfgs = [
        load_config(Path('mmdet::gfl/gfl_r50_fpn_1x_coco.py'), options),
        load_config(CONFIGS / 'mix/mp-head_gfl_coco.py', {**options, 'model.bbox_head.num_proxies': VISDRONE_PROXIES}),
    ]
    scene = make_scene(3_000_000, (800, 512), pixels_per_metre=10)
    rboxes, all_false = torch.from_numpy(scene.rboxes).float(), torch.zeros(len(scene.rboxes), dtype=torch.bool)
    batch = [scene.image], [GroundTruth(rboxes, torch.arange(len(rboxes)) % 10, all_false, all_false)]
    compare_models(f'GFL R50, {len(rboxes)} objects', cfgs, [None] * 2, batch, scene.image, args.rounds, 1)


if __name__ == '__main__':
    main()
