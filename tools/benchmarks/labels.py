"""Time reading synthetic labels against numpy.loadtxt, and scoring against pycocotools."""

from __future__ import annotations

import argparse
import io
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.logging import MMLogger
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scoring import evaluate_samples

from aerial_plugin.apis.benchmark.timing import print_timings, time_jobs
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.datasets.classes import UNCLASSED, ClassMap
from aerial_plugin.datasets.discovery import DatasetIndex
from aerial_plugin.datasets.formats.visdrone import CLASSES
from aerial_plugin.datasets.reader import DatasetReader
from aerial_plugin.fileio.images import write_image

DETECTIONS_PER_IMAGE = 500
ROWS_PER_FRAME = 20  # as in UAVDT
ROWS_PER_FILE = [
    ('uavdt', 16_000),
    ('visdrone-vid', 16_000),
    ('visdrone-det', 50),
    ('yolo', 20),
    ('dota', 100),
    ('dota', 16_000),
]
# For each format: a function from a frame number and a box in a 64 px image to a row, and the arguments of loadtxt.
ROW_FORMATS: dict[str, tuple[Callable[..., str], dict[str, Any]]] = {
    'uavdt': (lambda n, x, y, w, h: f'{n},{x},{x},{y},{w},{h},1,1,1', dict(delimiter=',')),
    'visdrone-vid': (lambda n, x, y, w, h: f'{n},{x},{x},{y},{w},{h},1,4,0,0', dict(delimiter=',')),
    'visdrone-det': (lambda n, x, y, w, h: f'{x},{y},{w},{h},1,4,0,0', dict(delimiter=',')),
    'yolo': (lambda n, *box: '0 ' + ' '.join(f'{value / 64:.6f}' for value in box), {}),
    'dota': (
        lambda n, x, y, w, h: f'{x}.5 {y}.0 {x + w}.5 {y}.5 {x + w}.0 {y + h}.5 {x}.0 {y + h}.0 small-vehicle 0',
        dict(usecols=range(8)),
    ),
}


def write_dataset(root: Path, format: str, num_files: int, num_rows: int) -> list[Path]:
    """Write a dataset with one image per label file or per frame, and return the label files."""
    write_image(root / '.image.jpg', np.zeros((64, 64, 3), np.uint8))
    image, rng, paths = (root / '.image.jpg').read_bytes(), np.random.default_rng(0), []
    (root / 'labels').mkdir()
    for index in range(num_files):
        boxes = rng.integers(5, 30, (num_rows // num_files, 4)).tolist()
        num_frames = len(boxes) // ROWS_PER_FRAME
        paths.append(root / 'labels' / (f'{index}_gt_whole.txt' if format == 'uavdt' else f'{index}.txt'))
        paths[-1].write_text(
            ''.join(ROW_FORMATS[format][0](1 + n % num_frames, *box) + '\n' for n, box in enumerate(boxes))
        )
        is_sequence = format in ('uavdt', 'visdrone-vid')
        for name in [f'{index}/{frame + 1:07}' for frame in range(num_frames)] if is_sequence else [index]:
            path = root / f'images/{name}.jpg'
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(image)
    return paths


def time_reading(format: str, num_files: int, num_rows: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        paths = write_dataset(Path(directory), format, num_files, num_rows)
        jobs: dict[str, Callable[[], object]] = {
            'numpy.loadtxt': lambda: [np.loadtxt(path, **ROW_FORMATS[format][1]) for path in paths],
            'AerialDataset': partial(AerialDataset, directory),
        }
        print_timings(f'Reading {num_rows:,} {format} rows in {num_files:,} files', time_jobs(jobs, rounds, 1))


def build_visdrone_samples(labels: Path) -> list[dict]:
    """Pair real labels with synthetic detections: random labels, each offset by about a sixth of its size."""
    reader, rng, samples = DatasetReader(DatasetIndex(labels)), np.random.default_rng(0), []
    records = [record for split in reader.index.directory_splits for record in reader.read_split(split)]
    label_table = ClassMap().build_label_table(reader.names, CLASSES).clip(UNCLASSED)
    for index, record in enumerate(records):
        classes = label_table[record.objects['name']]
        gt_indices = rng.integers(len(classes), size=DETECTIONS_PER_IMAGE)
        boxes = record.objects['xyxy'][gt_indices]
        boxes = boxes + rng.uniform(-0.3, 0.3, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        pred_labels = np.where(
            rng.random(len(gt_indices)) < 0.7, classes[gt_indices].clip(0), rng.integers(10, size=len(gt_indices))
        )
        arrays = dict(bboxes=boxes, labels=pred_labels, scores=rng.random(len(gt_indices)))
        pred_instances = {key: torch.from_numpy(array) for key, array in arrays.items()}
        source = dict(id=record.id, objects=record.objects, labels=classes, ignored=classes < 0)
        samples.append(dict(img_id=index, source_labels=source, pred_instances=pred_instances))
    return samples


def convert_to_coco(samples: list[dict]) -> tuple[COCO, COCO]:
    """Convert the labels and the detections to COCO. An ignored region becomes a crowd of every class."""
    labels, detections = [], []
    for sample in samples:
        source, pred_instances = sample['source_labels'], sample['pred_instances']
        for (x, y, right, bottom), class_index in zip(source['objects']['xyxy'].tolist(), source['labels'].tolist()):
            box = dict(image_id=sample['img_id'], bbox=[x, y, right - x, bottom - y], area=(right - x) * (bottom - y))
            for category in [class_index] if class_index >= 0 else range(len(CLASSES) * (class_index != UNCLASSED)):
                labels.append(dict(box, category_id=category, iscrowd=int(class_index < 0)))
        for (x, y, right, bottom), class_index, score in zip(*(column.tolist() for column in pred_instances.values())):
            bbox = [x, y, right - x, bottom - y]
            detections.append(dict(image_id=sample['img_id'], bbox=bbox, category_id=class_index, score=score))
    ground_truth = COCO()
    ground_truth.dataset = dict(
        images=[dict(id=sample['img_id']) for sample in samples],
        categories=[dict(id=index) for index in range(len(CLASSES))],
        annotations=[dict(label, id=index) for index, label in enumerate(labels, 1)],
    )
    with redirect_stdout(io.StringIO()):
        ground_truth.createIndex()
        return ground_truth, ground_truth.loadRes(detections)


def time_scoring(labels: Path, rounds: int) -> None:
    samples = build_visdrone_samples(labels)
    coco_eval = COCOeval(*convert_to_coco(samples), 'bbox')
    coco_eval.params.maxDets = [1, 10, 100, DETECTIONS_PER_IMAGE]

    def run_coco_eval() -> None:
        with redirect_stdout(io.StringIO()):
            coco_eval.evaluate()
            coco_eval.accumulate()

    jobs: dict[str, Callable[[], object]] = {
        name: partial(evaluate_samples, samples, CLASSES, protocol=name) for name in ('coco', 'visdrone-det')
    }
    print_timings(f'Scoring {len(samples)} images', time_jobs({**jobs, 'pycocotools': run_coco_eval}, rounds, 1))
    actual = evaluate_samples(samples, CLASSES, protocol='coco')['aerial/mAP']
    expected = coco_eval.eval['precision'][..., 0, -1].mean()
    print(f'  AP: AerialMetric {actual:.9f}, pycocotools {expected:.9f}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rows', type=int, default=800_000)
    parser.add_argument('--rounds', type=int, default=3)
    parser.add_argument('--visdrone', type=Path, help='a directory of VisDrone-DET labels, to time scoring on')
    args = parser.parse_args()
    MMLogger.get_current_instance().setLevel('ERROR')
    for format, rows_per_file in ROWS_PER_FILE if args.rows else ():
        time_reading(format, args.rows // rows_per_file, args.rows, args.rounds)
    if args.visdrone:
        time_scoring(args.visdrone, args.rounds)


if __name__ == '__main__':
    main()
