from multiprocessing.pool import ThreadPool
from types import SimpleNamespace

import pytest
import torch
from helpers import build_instances, sample_rboxes
from mmrotate.evaluation import DOTAMetric
from mmrotate.evaluation.functional import mean_ap

from aerial_plugin.evaluation import AerialMetric
from aerial_plugin.ops import rboxes_to_quads, scale_rboxes


def build_sample(gt_boxes, pred_boxes, scores, gt_labels=None, pred_labels=None, ignored_boxes=()):
    return dict(
        img_id=0,
        gt_instances=build_instances(gt_boxes, gt_labels).to_dict(),
        ignored_instances=build_instances(ignored_boxes).to_dict(),
        pred_instances=dict(build_instances(pred_boxes, pred_labels).to_dict(), scores=torch.as_tensor(scores).float()),
    )


def evaluate_samples(samples, metric=None):
    metric = metric or AerialMetric()
    metric.dataset_meta = dict(classes=('car', 'bus', 'van'))
    metric.process(None, samples)
    return {key.split('/')[1]: value for key, value in metric.evaluate(len(samples)).items()}


def build_rbox(x, w=20.0, h=10.0):
    return [x, 0, w, h, 0]


def test_metric_matches_worked_example():
    # A match at IoU 1, a duplicate, a false positive, a match at IoU 0.62 and a match below the score threshold.
    pred_boxes = [build_rbox(0), build_rbox(1), build_rbox(500), build_rbox(100, w=12.4), build_rbox(200)]
    gt_boxes = [build_rbox(x) for x in (0, 100, 200, 300)]
    actual = evaluate_samples([build_sample(gt_boxes, pred_boxes, [0.9, 0.8, 0.7, 0.6, 0.1])])
    ap50, ap75 = (1 + 3 / 5 + 3 / 5) / 4, (1 + 2 / 5) / 4
    expected = dict(AP50=ap50, AP75=ap75, mAP=0.3 * ap50 + 0.7 * ap75, precision=0.5, recall=0.5, F1=0.5, mean_IoU=0.81)
    assert {key: actual[key] for key in expected} == pytest.approx(expected)
    assert actual['car_AP50'] == actual['AP50_tiny'] == actual['AP50']
    assert 'bus_AP50' not in actual and 'AP50_large' not in actual


def test_metric_skips_other_sizes_and_ignored_ground_truth():
    gt_boxes = [build_rbox(0), build_rbox(200, 60, 40)]
    pred_boxes = [build_rbox(400), build_rbox(401), build_rbox(600, 60, 40), *gt_boxes]
    sample = build_sample(gt_boxes, pred_boxes, [0.9, 0.85, 0.8, 0.7, 0.6], ignored_boxes=[build_rbox(400)])
    actual = evaluate_samples([sample])
    assert (actual['AP50_tiny'], actual['AP50_medium'], actual['precision']) == pytest.approx((1, 0.5, 2 / 3))


def test_metric_matches_only_within_image_and_class():
    boxes = [build_rbox(0)]
    samples = [build_sample(boxes, boxes, [0.9], pred_labels=[1]), build_sample([], boxes, [0.9])]
    assert evaluate_samples(samples)['AP50'] == 0


@pytest.mark.parametrize('eval_mode', ['11points', 'area'])
def test_metric_equals_mmrotate(eval_mode, monkeypatch):
    # mmrotate's worker processes take ten seconds to start.
    monkeypatch.setattr(mean_ap, 'get_context', lambda _: SimpleNamespace(Pool=ThreadPool))
    samples = []
    for num_gt in (0, 1, 9, 20, 30):
        gt_boxes, gt_labels = sample_rboxes(num_gt, 150), torch.randint(2, (num_gt,))
        ignored_boxes = sample_rboxes(min(num_gt, 3), 150)
        copies = torch.cat([gt_boxes, gt_boxes, ignored_boxes])
        jitter = torch.randn_like(copies) * torch.tensor([1.5, 1.5, 0.5, 0.5, 0.1])
        pred_boxes = torch.cat([copies + jitter, sample_rboxes(9)])
        pred_labels = torch.cat([gt_labels, gt_labels, torch.zeros(len(ignored_boxes)), torch.randint(3, (9,))])
        scores = torch.rand(len(pred_boxes))
        samples.append(build_sample(gt_boxes, pred_boxes, scores, gt_labels, pred_labels, ignored_boxes))
    actual = evaluate_samples(samples, AerialMetric(eval_mode=eval_mode))
    for key, threshold in (('AP50', 0.5), ('AP75', 0.75)):
        expected = evaluate_samples(samples, DOTAMetric(iou_thrs=threshold, eval_mode=eval_mode))['mAP']
        assert 0.05 < expected < 0.95
        assert actual[key] == pytest.approx(expected, abs=1e-6)


def test_metric_scores_exact_predictions_on_resized_image_as_perfect():
    gt_boxes = sample_rboxes(300, 1080, (8, 14)) * torch.tensor([1, 1, 5, 1, 1])
    pred_boxes = scale_rboxes(scale_rboxes(gt_boxes, 416 / 1920, 416 / 1080), 1920 / 416, 1080 / 416)
    sample = build_sample(rboxes_to_quads(gt_boxes).flatten(1), pred_boxes, torch.rand(300))
    assert evaluate_samples([sample])['mAP'] == 1


def test_metric_handles_empty_predictions_and_ground_truth():
    assert evaluate_samples([build_sample([build_rbox(0)], [], [])])['mAP'] == 0
    assert evaluate_samples([build_sample([], [build_rbox(0)], [0.9])]) == {}
