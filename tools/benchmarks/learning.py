"""Run a short training that measures mixed supervision, fine-tuning or proxies, and print its final metrics."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aerial_cli.main import main as run_aerial
from aerial_plugin.datasets import AerialDataset

CONFIGS = Path(__file__).parents[2] / 'configs'
# It takes the data directory and a temporary directory, and returns a config and its --cfg-options.
type Experiment = Callable[[Path, Path], tuple[Path, dict[str, Any]]]


def prepare_supervision(
    rotated_fraction: float, horizontal_labels: str | None, data_dir: Path, temp_dir: Path
) -> tuple[Path, dict]:
    """Keep the angles in a fraction of HIT-UAV's images. Without ``horizontal_labels``, drop the other images."""
    dataset = AerialDataset(data_dir / 'hit-uav')
    (temp_dir / 'classes.txt').write_text('\n'.join(dataset.metainfo['classes']))
    for index, random_key in enumerate(np.random.default_rng(0).random(len(dataset))):
        info, is_rotated, rows = dataset.get_data_info(index), random_key < rotated_fraction, []
        for instance in info['instances']:
            corners = np.reshape(instance['bbox'], (4, 2)) / (info['width'], info['height'])
            cxcywh = [*(corners.min(0) + corners.max(0)) / 2, *np.ptp(corners, axis=0)]
            rows.append(' '.join(map(str, [instance['bbox_label'], *(corners.ravel() if is_rotated else cxcywh)])))
        if is_rotated or horizontal_labels:
            (temp_dir / f'{index}.jpg').symlink_to(Path(info['img_path']).resolve())
            (temp_dir / f'{index}.txt').write_text('\n'.join(rows))
    return CONFIGS / 'tiny_yolo/tiny-yolo_hit-uav.py', {
        'data_root': data_dir / 'hit-uav',
        'train_dataloader.dataset.data_root': temp_dir,
        'train_dataloader.dataset.horizontal_labels': horizontal_labels or 'enclosing',
        'train_cfg.max_iters': 4000,
    }


def prepare_fine_tuning(source: str, load_from: str | None, data_dir: Path, temp_dir: Path) -> tuple[Path, dict]:
    """Train ``own_data.py`` on 50 images that are not in the training set of the bundled model."""
    dataset_options: dict[str, Any] = dict(val_share=0.3, include='M0703/*')
    options: dict[str, Any] = {
        'data_root': data_dir / 'uavdt',
        'train_dataloader.dataset.indices': list(range(0, 450, 9)),
    }
    if source == 'hit-uav':
        (temp_dir / 'flight').symlink_to((data_dir / 'hit-uav/val').resolve())
        dataset_options, options = dict(val_share=215 / 265), {'data_root': temp_dir / 'flight'}
    for split in ('train', 'val'):
        options |= {f'{split}_dataloader.dataset.{key}': value for key, value in dataset_options.items()}
    # Training from scratch uses the default config's learning rate.
    from_scratch = {} if load_from else {'load_from': None, 'optim_wrapper.optimizer.lr': 0.008}
    return CONFIGS / 'own_data.py', {**options, **from_scratch}


def prepare_proxies(settings: dict[str, Any] | None, data_dir: Path, temp_dir: Path) -> tuple[Path, dict]:
    """Train on HIT-UAV with ``settings`` merged into ``multi_proxy``, or for ``None`` without proxies."""
    config = 'tiny_yolo/tiny-yolo_hit-uav.py' if settings is None else 'ufpmp/tiny-yolo-mp_hit-uav.py'
    options = {f'model.bbox_head.multi_proxy.{key}': value for key, value in (settings or {}).items()}
    return CONFIGS / config, {'data_root': data_dir / 'hit-uav', 'train_cfg.max_iters': 2400, **options}


EXPERIMENTS: dict[str, Experiment] = {
    'all-rotated': partial(prepare_supervision, 1.0, None),
    'tenth-alone': partial(prepare_supervision, 0.1, None),
    'tenth-and-enclosing': partial(prepare_supervision, 0.1, 'enclosing'),
    'tenth-and-upright': partial(prepare_supervision, 0.1, 'upright'),
    'all-enclosing': partial(prepare_supervision, 0.0, 'enclosing'),
    'all-upright': partial(prepare_supervision, 0.0, 'upright'),
    **{f'{source}-tuned': partial(prepare_fine_tuning, source, 'vehicles') for source in ('hit-uav', 'uavdt')},
    **{f'{source}-scratch': partial(prepare_fine_tuning, source, None) for source in ('hit-uav', 'uavdt')},
    'plain': partial(prepare_proxies, None),
    'mp': partial(prepare_proxies, {'loss_boiw': None}),
    'mp-ot': partial(prepare_proxies, {'loss_boiw.cl_weight': 0, 'loss_boiw.refresh_interval': 0}),
    'boiw': partial(prepare_proxies, {}),
    **{f'boiw-{size}': partial(prepare_proxies, {'loss_boiw.vocabulary_size': size}) for size in (50, 100)},
    'boiw-heavy': partial(prepare_proxies, {'loss_boiw.ot_weight': 1, 'loss_boiw.cl_weight': 1}),
    'boiw-fixed': partial(prepare_proxies, {'num_proxies': 4}),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('experiment', choices=EXPERIMENTS)
    parser.add_argument('--data', type=Path, default=Path('data'), help='the directory with hit-uav and uavdt')
    parser.add_argument('--seed', type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_dir:
        config, options = EXPERIMENTS[args.experiment](args.data, Path(temp_dir))
        settings = [f'{key}={value}' for key, value in {**options, 'randomness.seed': args.seed}.items()]
        work_dir = f'work_dirs/{args.experiment}'
        return run_aerial(['train', str(config), '--work-dir', work_dir, '--cfg-options', *settings])


if __name__ == '__main__':
    raise SystemExit(main())
