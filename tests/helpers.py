"""Slow references and small builders that several test modules use."""

import math
from pathlib import Path

import numpy as np
import shapely
import torch
from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData
from shapely import affinity

from aerial_plugin.datasets.diagnostics import Diagnostics
from aerial_plugin.datasets.formats import FORMATS
from aerial_plugin.datasets.records import ClassNames
from aerial_plugin.fileio.images import write_image
from aerial_plugin.fileio.settings import iter_config_nodes
from aerial_plugin.ops import rboxes_to_quads

ROOT = Path(__file__).parent.parent
DEFAULT_CONFIG = ROOT / 'configs/tiny_yolo/tiny-yolo_hit-uav.py'
PAPER_CONFIG = ROOT / 'configs/tiny_yolo/tiny-yolo_paper_hit-uav.py'
SYNTHETIC_CONFIG = ROOT / 'configs/tiny_yolo/tiny-yolo_synthetic.py'
# For tests of geometry and runtimes: unlike those of the default model, its weights do not change.
FIXED_MODEL = 'vehicles-permissive'
DEVICES = ['cpu'] + ['cuda'] * torch.cuda.is_available()


def sample_rboxes(count, extent=100, sides=(4, 40)):
    low = torch.tensor([0, 0, sides[0], sides[0], -math.pi])
    high = torch.tensor([extent, extent, sides[1], sides[1], math.pi])
    return low + torch.rand(count, 5) * (high - low)


def build_polygon(rbox):
    cx, cy, w, h, angle = map(float, rbox)
    axis_aligned = shapely.box(-w / 2, -h / 2, w / 2, h / 2)
    return affinity.translate(affinity.rotate(axis_aligned, angle, (0, 0), use_radians=True), cx, cy)


def compute_shapely_iou(a, b):
    a, b = build_polygon(a), build_polygon(b)
    intersection = shapely.intersection(a, b, grid_size=1e-9).area
    return intersection / (a.area + b.area - intersection)


def compute_shapely_overlaps(polygon, polygons, mode='iou'):
    intersection = shapely.area(shapely.intersection(polygon, polygons))
    return intersection / (polygon.area if mode == 'iof' else polygon.area + shapely.area(polygons) - intersection)


def assert_same_outlines(a, b, pixels=1e-2):
    assert len(a) == len(b)
    for actual, expected in zip(a, b):
        assert build_polygon(actual).hausdorff_distance(build_polygon(expected)) < pixels, (actual, expected)


def build_model(config=DEFAULT_CONFIG, scope='mmrotate', **head):
    model = Config.fromfile(config).model
    model.bbox_head.update(head)
    with DefaultScope.overwrite_default_scope(scope):
        return MODELS.build(model)


def build_instances(rboxes, labels=None):
    boxes = torch.as_tensor(rboxes, dtype=torch.float32)
    boxes = boxes if boxes.dim() == 2 else boxes.reshape(-1, 5)
    labels = torch.zeros(len(boxes)) if labels is None else torch.as_tensor(labels)
    return InstanceData(bboxes=boxes, labels=labels.long())


def build_labeled_sample(rboxes, labels=None, ignored=()):
    return DetDataSample(gt_instances=build_instances(rboxes, labels), ignored_instances=build_instances(ignored))


def write_split(directory, labels, size=(64, 48)):
    """Images named by the keys of ``labels``, with its values as their label files unless None."""
    (directory / 'labelTxt').mkdir(parents=True, exist_ok=True)
    for name, text in labels.items():
        write_image(directory / 'images' / name, np.full((size[1], size[0], 3), 90, np.uint8))
        if text is not None:
            (directory / 'labelTxt' / name).parent.mkdir(exist_ok=True)
            (directory / 'labelTxt' / name).with_suffix('.txt').write_text(text, encoding='utf-8')


def write_frames(directory, name, clip):
    """A clip as a sequence in the DOTA layout."""
    (directory / 'labelTxt' / name).mkdir(parents=True)
    for index, frame in enumerate(clip.frames):
        write_image(directory / f'images/{name}/frame{index}.png', frame)
        quads = rboxes_to_quads(torch.from_numpy(clip.rboxes[index, clip.in_frame[index] > 0.5])).flatten(1).tolist()
        rows = ''.join(' '.join(map(str, quad)) + ' vehicle 0\n' for quad in quads)
        (directory / f'labelTxt/{name}/frame{index}.txt').write_text(rows)


def format_dota_row(name, difficulty=0):
    return f'10 10 30 10 30 20 10 20 {name} {difficulty}\n'


def get_column(dataset, key):
    return [dataset.get_data_info(index)[key] for index in range(len(dataset))]


def read_label_file(format, path, content):
    """The objects that a reader finds in a file with this content, and their names."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    names, diagnostics = ClassNames(), Diagnostics()
    annotations = FORMATS[format].read(str(path), names, diagnostics)
    diagnostics.raise_errors()
    objects = np.concatenate([annotation.objects for annotation in annotations])
    return objects, [names.spellings[code] for code in objects['name']]


def shrink_inputs(settings):
    """Make a config's images small and its boxes few, in place. Its networks stay as they are."""
    for node in iter_config_nodes(settings):
        if str(node.get('type')).endswith(('Resize', 'Pad')):
            node.update({key: (128, 128) for key in ('scale', 'size') if key in node})
        node.update({key: (128, 128) for key in ('canvas_size',) if key in node})
        node.update({key: min(node[key], 16) for key in ('nms_pre', 'max_per_img', 'num') if key in node})
        node.update({key: 0 for key in ('num_workers', 'persistent_workers') if key in node})
