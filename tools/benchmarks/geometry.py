"""Time rotated NMS at two input sizes, and the metric against mmrotate's, on seeded random boxes."""

from __future__ import annotations

import math
from functools import partial

import torch
from mmrotate.evaluation import eval_rbbox_map
from scoring import evaluate_samples
from torch import Tensor

from aerial_plugin.apis.benchmark.timing import print_timings, time_call, time_jobs
from aerial_plugin.ops import rotated_nms

CLASSES = ('a', 'b', 'c')


def sample_rboxes(num_boxes: int, extent: float) -> Tensor:
    """Return boxes of 10-50 by 5-25 px at uniform positions and angles."""
    scale = torch.tensor([extent, extent, 40, 20, math.pi])
    return torch.rand(num_boxes, 5) * scale + torch.tensor([0, 0, 10, 5, 0])


def jitter_rboxes(rboxes: Tensor, num_copies: int) -> Tensor:
    """Return noisy copies of each box, as a dense head predicts them."""
    rboxes = rboxes.repeat(num_copies, 1)
    return rboxes + torch.randn_like(rboxes) * torch.tensor([1.5, 1.5, 1.5, 0.8, 0.08])


def time_metric(num_images: int = 265) -> None:
    """Time both metrics on as many images as HIT-UAV's validation flight, with 6 objects and 100 predictions each."""
    samples, mmrotate_results, mmrotate_annotations = [], [], []
    for _ in range(num_images):
        gt_boxes, gt_labels = sample_rboxes(6, 512), torch.randint(len(CLASSES), (6,))
        boxes = torch.cat([jitter_rboxes(gt_boxes, 3), sample_rboxes(82, 512)])
        labels, scores = torch.cat([gt_labels.repeat(3), torch.randint(len(CLASSES), (82,))]), torch.rand(100)
        gt_instances = dict(bboxes=gt_boxes, labels=gt_labels)
        samples.append(dict(gt_instances=gt_instances, pred_instances=dict(bboxes=boxes, labels=labels, scores=scores)))
        rows = torch.cat([boxes, scores[:, None]], 1)
        mmrotate_results.append([rows[labels == label].numpy() for label in range(len(CLASSES))])
        annotation = dict(gt_instances, bboxes_ignore=gt_boxes[:0], labels_ignore=gt_labels[:0])
        mmrotate_annotations.append({key: values.numpy() for key, values in annotation.items()})
    ap50 = {}

    def run_aerial_metric() -> None:
        ap50['aerial'] = evaluate_samples(samples, CLASSES, eval_mode='11points')['aerial/AP50']

    def run_mmrotate_metric() -> None:
        ap50['mmrotate'] = eval_rbbox_map(mmrotate_results, mmrotate_annotations, logger='silent')[0]

    times = {
        'AerialMetric, 10 thresholds': [time_call(run_aerial_metric)],
        'mmrotate, 1 threshold': [time_call(run_mmrotate_metric)],
    }
    print_timings(f'Metric: 11-point AP50 is {ap50["aerial"]:.6f}, and {ap50["mmrotate"]:.6f} in mmrotate', times)


def main() -> None:
    torch.manual_seed(0)
    jobs = {
        f'{count:,} boxes': partial(rotated_nms, sample_rboxes(count, 23 * count**0.5), torch.rand(count), 0.3)
        for count in (20_000, 200_000)
    }
    print_timings('NMS at equal density', time_jobs(jobs, 3, 1))
    time_metric()


if __name__ == '__main__':
    main()
