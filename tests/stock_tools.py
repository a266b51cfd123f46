"""Runs mmdet's and mmrotate's unmodified scripts in this process, on tiny copies of every config's datasets."""

import json
import os
import runpy
import sys
from importlib import import_module
from multiprocessing import dummy
from pathlib import Path
from unittest import mock

import layouts
from helpers import ROOT
from mmdet.datasets import CocoDataset
from mmengine import Config

from aerial_cli.main import main
from aerial_plugin.fileio.images import write_image

IMAGE_SIZE = 128
# DOTAMetric spawns four processes, which would each import torch.
_use_metric_threads = mock.patch('mmrotate.evaluation.functional.mean_ap.get_context', lambda method: dummy)


def get_mim_directory(package):
    return Path(import_module(package).__file__).parent / '.mim'


@_use_metric_threads
def run_stock_tool(package, script, *arguments):
    path = get_mim_directory(package) / 'tools' / script
    with (
        mock.patch.object(sys, 'argv', list(map(str, [path, *arguments]))),
        mock.patch.dict(os.environ),  # the scripts set LOCAL_RANK
    ):
        runpy.run_path(str(path))['main']()


@_use_metric_threads
def run_aerial(*arguments):
    return main(list(map(str, arguments)))


def read_metrics(work_dir):
    """Return the metrics of the latest test in ``work_dir``, without its timings."""
    # mmengine has every rank write this file, so the tail of a longer version may remain.
    metrics, _ = json.JSONDecoder().raw_decode(max(work_dir.glob('*/*.json')).read_text())
    return {name: value for name, value in metrics.items() if 'time' not in name}


def write_stock_datasets(directory, image):
    """Write ``image`` with one object at the DOTA and COCO paths of the stock configs."""
    dota, coco = directory / 'data/split_ss_dota/trainval', directory / 'data/coco'
    for path in (dota / 'annfiles', coco / 'annotations'):
        path.mkdir(parents=True)
    for stem in 'ab':  # batch norm needs two images on a 1x1 feature map
        write_image(dota / f'images/{stem}.png', image)
        (dota / f'annfiles/{stem}.txt').write_text('16 14 52 20 48 46 12 40 plane 0\n')
    annotations = dict(
        images=[dict(id=0, file_name='0.png', width=image.shape[1], height=image.shape[0])],
        annotations=[dict(id=1, image_id=0, category_id=0, bbox=[12, 14, 40, 32], area=1280, iscrowd=0)],
        categories=[dict(id=index, name=name) for index, name in enumerate(CocoDataset.METAINFO['classes'])],
        info={},
    )
    for split in ('train2017', 'val2017'):
        write_image(coco / split / '0.png', image)
        (coco / f'annotations/instances_{split}.json').write_text(json.dumps(annotations))


def write_all_datasets(directory, image):
    """Write a few images at the default data path of every shipped config."""
    image = image[:IMAGE_SIZE, :IMAGE_SIZE]
    write_stock_datasets(directory, image)
    layouts.visdrone_det(directory / 'data/VisDrone')
    layouts.visdrone_vid(directory / 'data/VisDrone-VID')
    layouts.uavdt_videos(directory / 'data/UAVDT')
    layouts.oirds(directory / 'data/OIRDS')
    layouts.vivid(directory / 'data/VIVID')
    class_names = {'hit-uav': ('bicycle', 'person', 'car'), 'DOTA': ('small-vehicle', 'ship'), 'mine': ('car', 'bus')}
    class_names['dronebird'] = 'vehicle', 'hard-negative', 'ignore'
    for name in (*class_names, 'minsk', 'kit-ais', 'vedai', 'cowc', 'maritime'):
        rows = [
            f'20 {top} 70 {top + 4} 68 {top + 28} 18 {top + 24} {class_name} 0\n'
            for top, class_name in zip((10, 50, 90), class_names.get(name, ('car',)))
        ]
        for split, stem in (('train', 'a'), ('val', 'DJI_0762')):
            write_image(directory / f'data/{name}/{split}/images/{stem}.png', image)
            (directory / f'data/{name}/{split}/labelTxt').mkdir()
            (directory / f'data/{name}/{split}/labelTxt/{stem}.txt').write_text(''.join(rows))


def build_small_options(config):
    """Return overrides that reduce the images, batches and schedule of a shipped config, and download no weights."""
    cfg, size = Config.fromfile(ROOT / 'configs' / config), (IMAGE_SIZE, IMAGE_SIZE)
    values = dict.fromkeys(('scale', 'size', 'crop_size', 'canvas_size'), size)
    values |= dict.fromkeys(('nms_pre', 'max_per_img', 'num'), 16) | dict(score_thr=0.0, min_bbox_size=-1)
    values |= dict(num_images=2, num_videos=1, times=1, length=3, batch_size=2, max_epochs=1, max_iters=1)
    options = {'randomness.seed': 0, 'default_hooks.checkpoint.interval': 1}
    for prefix, node in _iter_nodes('', cfg.to_dict()):
        if prefix.startswith(('model.', 'train_cfg.', 'train_dataloader.', 'val_dataloader.', 'test_dataloader.')):
            options |= {prefix + key: value for key, value in values.items() if key in node}
            if prefix.endswith('backbone.') and 'init_cfg' in node:
                options[f'{prefix}init_cfg'] = None
            if str(node.get('type')).startswith('Synthetic'):
                options[f'{prefix}size'] = size
            if 'config' in node:
                options |= {f'{prefix}backbone.init_cfg': None, f'{prefix}transforms': []}
    if cfg.model.type == 'UFPDetector':
        options |= {f'model.test_cfg.{key}': 0.0 for key in ('score_thr', 'coarse_thr')}
        options |= {'model.test_cfg.max_per_img': 16, 'model.packing.canvas_size': size}
    if cfg.model.type == 'TemporalDetector':
        options['model.test_cfg.score_thr'] = 0.0
    if 'fusion_own-data' in config:  # its default is the output of an earlier run
        options |= {'model.detector.checkpoint': 'vehicles'}
        for loader in ('train_dataloader.dataset', 'val_dataloader', 'test_dataloader'):
            options[f'{loader}.dataset.metainfo.classes'] = ('car',)
    return options


def format_options(options):
    return ['--cfg-options', *(f'{key}={value}' for key, value in options.items())]


def _iter_nodes(prefix, value):
    if isinstance(value, dict):
        yield prefix, value
    if isinstance(value, (dict, list)):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _iter_nodes(f'{prefix}{key}.', child)
