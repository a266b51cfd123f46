"""Times our trainer and Ultralytics' on the same images, at 640 px. Ultralytics must be on ``PYTHONPATH``.

All trainers start and warm up together, since compiling takes minutes. Then each is timed while the others wait.
"""

from __future__ import annotations

import argparse
import fcntl
import json
import multiprocessing
import os
import signal
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

CROP_SIZE = 640
# Ultralytics trains on tiles of this size where images are larger than _MAX_UNTILED_SIDE, as DOTA's are.
_TILE_SIZE, _MAX_UNTILED_SIDE = 1024, 2000
_WARMUP_STEPS = 3
os.environ['YOLO_OFFLINE'] = 'true'


class StepTimer:
    """Call it after each step. It prints the rate and ends the process."""

    def __init__(self, name: str, args: argparse.Namespace) -> None:
        self.name, self.args = name, args
        self.step_count = 0
        self.lock = args.lock.open('a')
        fcntl.flock(self.lock, fcntl.LOCK_SH)

    def __call__(self, *_: Any, **__: Any) -> None:
        self.step_count += 1
        timed_steps = self.step_count - _WARMUP_STEPS - self.args.skipped_steps
        if self.step_count == 1:
            self.first_step_seconds = time.time() - self.args.start_time
        if self.step_count == _WARMUP_STEPS:
            fcntl.flock(self.lock, fcntl.LOCK_EX)
        if timed_steps == 0:
            self.start_time = read_clock()
        if timed_steps > 0 and time.perf_counter() - self.start_time > self.args.seconds:
            rate = timed_steps * self.args.batch_size / (read_clock() - self.start_time)
            print(f'RESULT {self.name}: {rate:.1f} images/s, first step at {self.first_step_seconds:.0f} s', flush=True)
            os.killpg(0, signal.SIGKILL)  # with its loader processes


def read_clock() -> float:
    """Return the time at which the queued work is complete."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def load_config(args: argparse.Namespace) -> Any:
    """Return the config for 640 px crops of the first ``args.images`` images."""
    from aerial_plugin.engine import runner as engine

    options = {'data_root': args.data_root, 'train_dataloader.batch_size': args.batch_size}
    options |= {'train_dataloader.dataset.indices': args.images}
    options |= {'train_dataloader.dataset.pipeline.3.size': (CROP_SIZE, CROP_SIZE)}
    return engine.load_config(args.config, options | dict.fromkeys(('val_cfg', 'val_dataloader', 'val_evaluator')))


def train_ours(args: argparse.Namespace, directory: Path) -> None:
    """Train as ``tools/train.py`` does."""
    os.setpgid(0, 0)
    timer = StepTimer(args.config.stem, args)
    from mmengine.hooks import Hook

    from aerial_plugin.engine import runner as engine
    from aerial_plugin.fileio.settings import fill_num_classes

    cfg = load_config(args)
    fill_num_classes(cfg.model, lambda: engine.build_training_set(cfg).metainfo['classes'])
    runner = engine.build_runner(cfg, directory / 'ours', 'none')
    runner.register_hook(type('TimerHook', (Hook,), dict(after_train_iter=timer))())
    runner.train()


def train_ultralytics(args: argparse.Namespace, directory: Path, should_compile: bool) -> None:
    """Train from scratch with its images cached in memory, mixed precision and a worker for each core."""
    os.setpgid(0, 0)
    name = 'yolo26n-obb' if args.rotated else 'yolo26n'
    timer = StepTimer(f'{name}, compile={should_compile}', args)
    multiprocessing.set_start_method('fork', force=True)  # its loader processes share the cached images
    from ultralytics import YOLO

    model = YOLO(f'{name}.yaml')
    if not torch.cuda.is_available():  # it would leave a core unused
        model.add_callback('on_train_start', lambda _: torch.set_num_threads(args.thread_count))
    model.add_callback('on_train_batch_end', timer)
    settings = dict(imgsz=CROP_SIZE, batch=args.batch_size, cache='ram', workers=os.cpu_count(), compile=should_compile)
    outputs = dict(val=False, plots=False, save=False, project=directory / f'yolo-{should_compile}')
    settings |= dict(deterministic=False, channels_last=True)
    model.train(data=directory / 'data.yaml', epochs=1000, **settings, **outputs)


def write_yolo_dataset(args: argparse.Namespace, directory: Path) -> None:
    """Write the config's training images and labels in Ultralytics' layout."""
    from aerial_plugin.engine import runner as engine
    from aerial_plugin.fileio.images import read_image

    dataset = engine.build_training_set(load_config(args))
    for name in ('images', 'labels'):
        (directory / name).mkdir()
    for index in range(len(dataset)):
        info = dataset.get_data_info(index)
        instances = [instance for instance in info['instances'] if not instance['ignore_flag']]
        quads = np.array([instance['bbox'] for instance in instances]).reshape(-1, 4, 2)
        labels = np.array([instance['bbox_label'] for instance in instances])
        size_wh = np.array([info['width'], info['height']])
        if size_wh.max() <= _MAX_UNTILED_SIDE:
            (directory / f'images/{index}{Path(info["img_path"]).suffix}').symlink_to(Path(info['img_path']).resolve())
            write_yolo_labels(directory / f'labels/{index}.txt', quads / size_wh, labels, args.rotated)
            continue
        image = read_image(Path(info['img_path']))
        for x, y in np.mgrid[: size_wh[0] - 255 : _TILE_SIZE, : size_wh[1] - 255 : _TILE_SIZE].reshape(2, -1).T:
            tile = image[y : y + _TILE_SIZE, x : x + _TILE_SIZE]
            cv2.imwrite(str(directory / f'images/{index}_{x}_{y}.jpg'), tile)
            tile_quads = (quads - (x, y)) / tile.shape[1::-1]
            write_yolo_labels(directory / f'labels/{index}_{x}_{y}.txt', tile_quads, labels, args.rotated)
    # Each image is listed several times, so that the ends of short epochs do not slow the trainer.
    settings = dict(path=str(directory), train=['images'] * 4, val='images', names=dataset.metainfo['classes'])
    (directory / 'data.yaml').write_text(json.dumps(settings))


def write_yolo_labels(path: Path, quads: np.ndarray, labels: np.ndarray, is_rotated: bool) -> None:
    """Write the ``(N, 4, 2)`` normalized quads that lie inside the image."""
    low, high = quads.min(1), quads.max(1)
    boxes = quads.reshape(-1, 8) if is_rotated else np.hstack([(low + high) / 2, high - low])
    np.savetxt(path, np.column_stack([labels, boxes])[((low >= 0) & (high <= 1)).all(1)], '%g')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('config', type=Path)
    parser.add_argument('data_root')
    parser.add_argument('--rotated', action='store_true', help='compare with YOLO26n-obb, not YOLO26n')
    parser.add_argument('--images', type=int, default=600, help='use only so many training images')
    parser.add_argument('--batch-size', type=int, default=32)
    parser.add_argument('--seconds', type=float, default=6, help='for how long each trainer is timed')
    parser.add_argument('--skipped-steps', type=int, default=70, help='untimed steps, which use up prefetched batches')
    parser.add_argument('--lock', type=Path, default=Path(tempfile.gettempdir(), 'aerial-training-benchmark.lock'))
    args = parser.parse_args()
    args.thread_count = torch.get_num_threads()
    # Our trainer's allocator setting, for both.
    os.environ.update(MALLOC_MMAP_MAX_='0', MALLOC_TRIM_THRESHOLD_=str(1 << 30))
    with tempfile.TemporaryDirectory() as name:
        directory, context = Path(name), multiprocessing.get_context('spawn')
        args.start_time = time.time()
        processes = [context.Process(target=train_ours, args=(args, directory))]
        processes[0].start()
        with args.lock.open('a') as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            write_yolo_dataset(args, directory)
            args.start_time = time.time()
            for should_compile in (False, True) if torch.cuda.is_available() else (False,):
                processes.append(context.Process(target=train_ultralytics, args=(args, directory, should_compile)))
                processes[-1].start()
            time.sleep(20)  # until they hold the lock themselves
        for process in processes:
            process.join()


if __name__ == '__main__':
    main()
