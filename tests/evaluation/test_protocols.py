"""A worked example for each rule of each protocol, and comparisons with slow references."""

import json
import math
import zipfile

import numpy as np
import pytest
import shapely
import torch
from helpers import build_polygon, sample_rboxes
from layouts import put, write_images
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from aerial_plugin import InputError
from aerial_plugin.datasets import AerialDataset
from aerial_plugin.datasets.classes import REGION, UNCLASSED
from aerial_plugin.datasets.records import build_objects
from aerial_plugin.evaluation import AerialMetric
from aerial_plugin.evaluation.matching import CandidatePairs, match_detections
from aerial_plugin.evaluation.protocols import PROTOCOLS
from aerial_plugin.evaluation.scores import Scorer
from aerial_plugin.evaluation.tables import ImageResult
from aerial_plugin.fileio.images import read_image
from aerial_plugin.ops.iou import compute_quad_intersection

CAR, BUS = 0, 1
DISTANT_BOX = [900, 900, 910, 910]


def make_gt(box, label=CAR, crowd=False, difficult=0):
    return box, label, crowd, difficult


def make_region(box):
    return make_gt(box, REGION)


def make_square(x, y=100):
    return [x, y, x + 10, y + 10]


def make_quad(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def make_sample(ground_truth, predictions, name='a', **fields):
    """``predictions`` are boxes or ``(box, label)`` pairs, by descending score."""
    boxes, labels, crowd, difficult = (np.array([gt[index] for gt in ground_truth]) for index in range(4))
    objects = build_objects(boxes, crowd=crowd, difficult=difficult)
    source = dict(id=name, objects=objects, labels=labels.astype(int), ignored=objects['crowd'] | (labels < 0))
    predictions = [item if isinstance(item, tuple) else (item, CAR) for item in predictions]
    pred_instances = dict(
        bboxes=torch.tensor([box for box, _ in predictions], dtype=torch.float64),
        labels=torch.tensor([label for _, label in predictions]),
        scores=0.9 - torch.arange(len(predictions)) / 1e4,
    )
    return dict(dict(source_labels=source, pred_instances=pred_instances, ori_shape=(1000, 1000)), **fields)


def run_metric(protocol, *samples, meta=dict(classes=('car', 'bus')), **settings):
    metric = AerialMetric(protocol=protocol, **settings)
    metric.dataset_meta = meta
    metric.process(None, samples)
    return {key.split('/')[1]: value for key, value in metric.evaluate(len(samples)).items()}


def read_text_files(directory):
    return {path.stem: path.read_text() for path in directory.glob('*.txt')}


@pytest.mark.parametrize('seed', range(20))
def test_match_detections_equals_sequential_matching(seed):
    rng = np.random.default_rng(seed)
    preferences = [rng.permutation(12)[: rng.integers(5)] for _ in range(30)]
    is_reusable, expected = rng.random(12) < 0.15, []
    for gt_indices in preferences:
        expected.append(next((index for index in gt_indices if is_reusable[index] or index not in expected), -1))
    pairs = CandidatePairs(np.repeat(np.arange(30), list(map(len, preferences))), np.concatenate(preferences), None)
    actual = np.append(pairs.gt_indices, -1)[match_detections(pairs, is_reusable, 30)]
    assert actual.tolist() == expected


def test_protocols_compare_horizontal_gt_with_enclosing_box():
    rbox = [100, 100, 40 * math.sqrt(2), 10 * math.sqrt(2), math.pi / 4]
    for protocol in PROTOCOLS:
        assert run_metric(protocol, make_sample([make_gt([75, 75, 125, 125])], [rbox]))['mAP'] == 1
    assert run_metric('plain', make_sample([make_gt(make_quad(75, 75, 125, 125))], [rbox]))['mAP'] == 0


def test_default_protocol_ignores_detections_in_ignored_regions():
    predictions = [make_square(194), (make_square(110), BUS), make_square(196), make_square(0), (make_square(50), BUS)]
    ground_truth = [make_gt(make_square(0)), make_gt(make_square(50), BUS), make_region([100, 0, 200, 200])]
    actual = run_metric('plain', make_sample(ground_truth, predictions))
    assert (actual['car_AP50'], actual['bus_AP50']) == (0.5, 1)


class TestDota:
    def test_overlap_uses_gt_polygon(self):
        # A trapezoid of area 110 in a rectangle of 200, which is two thirds of the prediction.
        sample = make_sample([make_gt([0, 0, 20, 0, 11, 10, 9, 10])], [[10, 7.5, 20, 15, 0]])
        assert (run_metric('dota', sample)['AP50'], run_metric('plain', sample)['AP50']) == (0, 1)

    def test_threshold_is_strict(self):
        sample = make_sample([make_gt(make_quad(0, 0, 20, 10))], [[5, 5, 10, 10, 0]])
        assert (run_metric('dota', sample)['AP50'], run_metric('plain', sample)['AP50']) == (0, 1)

    def test_map_is_unweighted_mean_of_11_point_aps(self):
        ground_truth = [make_gt(make_quad(*make_square(x)), BUS if x == 80 else CAR) for x in range(0, 100, 20)]
        sample = make_sample(ground_truth, [[5, 105, 10, 10, 0], ([85, 105, 10, 10, 0], BUS)])
        assert run_metric('dota', sample)['mAP'] == pytest.approx((3 / 11 + 1) / 2)

    def test_difficult_objects_are_ignored(self):
        ground_truth = [make_gt(make_quad(*make_square(x)), difficult=int(x > 0)) for x in (0, 20, 40)]
        sample = make_sample(ground_truth, [[25, 105, 10, 10, 0]] * 2 + [[5, 105, 10, 10, 0]])
        assert (run_metric('dota', sample)['AP50'], run_metric('plain', sample)['AP50']) == (1, pytest.approx(5 / 9))

    def test_polygon_intersection_equals_shapely(self):
        rboxes, angles = sample_rboxes(200, 40).double(), (torch.rand(200, 4) + torch.arange(4)) * math.pi / 2
        quads = 20 + torch.stack([angles.cos(), angles.sin()], -1).double() * (2 + 25 * torch.rand(200, 4, 1))
        rboxes, quads = rboxes.numpy(), quads.numpy()
        expected = [build_polygon(rbox).intersection(shapely.Polygon(quad)).area for rbox, quad in zip(rboxes, quads)]
        for corners in (quads, quads[:, ::-1]):
            np.testing.assert_allclose(compute_quad_intersection(rboxes, corners), expected, atol=1e-6)


class TestVisDrone:
    def filter_boxes(self, regions, boxes, size_wh=(1000, 1000)):
        sample = make_sample([*map(make_region, regions), *map(make_gt, boxes)], boxes, ori_shape=size_wh[::-1])
        scorer = Scorer([ImageResult.from_sample(sample)], 2, PROTOCOLS['visdrone-det'])
        assert scorer.predictions.xyxy.tolist() == scorer.ground_truth.xyxy.tolist()
        return scorer.ground_truth.xyxy.tolist()

    def test_region_filter_drops_half_covered_boxes(self):
        # The region covers pixels 100 to 150, and a box at x covers x + 1 to x + 10.
        boxes = [make_square(x, 120) for x in (93, 94, 145, 145.4, 145.5, 146)]
        assert self.filter_boxes([[100, 100, 150, 150]], boxes) == [boxes[0], boxes[4], boxes[5]]

    def test_region_filter_uses_union_of_regions(self):
        left, right = [90, 90, 103, 120], [108, 90, 120, 120]  # each covers 30% of the box
        assert self.filter_boxes([left, right], [make_square(100)]) == []
        assert self.filter_boxes([left, left], [make_square(100)]) == [make_square(100)]

    @pytest.mark.parametrize('seed', range(5))
    def test_region_filter_equals_pixel_mask(self, seed):
        rng = np.random.default_rng(seed)
        regions = np.hstack([rng.integers(0, 50, (4, 2)), rng.integers(0, 25, (4, 2))])
        boxes = np.hstack([rng.uniform(-3, 62, (300, 2)), rng.uniform(0.2, 15, (300, 2))])
        mask, is_kept = np.zeros((51, 61), bool), []  # pixels count from 1
        for x, y, w, h in regions.clip(1):
            mask[y : y + h + 1, x : x + w + 1] = True
        for box in boxes:
            x, y, w, h = np.round(box).astype(int).clip(1)
            is_kept.append(mask[y + 1 : y + h + 1, x + 1 : x + w + 1].sum() < w * h / 2)
        regions, boxes = (np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]) for xywh in (regions, boxes))
        assert self.filter_boxes(regions.tolist(), boxes.tolist(), (60, 50)) == boxes[is_kept].tolist()

    @pytest.mark.parametrize(
        'num_buses, regions, expected', [(499, [], 1), (500, [], 0), (500, [make_region([800, 800, 990, 990])], 1)]
    )
    def test_detection_limit_spans_classes_and_follows_region_filter(self, num_buses, regions, expected):
        sample = make_sample([make_gt(make_square(0)), *regions], [(DISTANT_BOX, BUS)] * num_buses + [make_square(0)])
        assert run_metric('visdrone-det', sample)['AP50'] == expected

    def test_detection_matches_best_unmatched_gt(self):
        sample = make_sample([make_gt(make_square(0)), make_gt(make_square(3))], [make_square(0), make_square(1)])
        assert (run_metric('visdrone-det', sample)['AP50'], run_metric('plain', sample)['AP50']) == (1, 0.5)

    def test_threshold_is_inclusive_and_iou_adds_no_pixel(self):
        samples = [make_sample([make_gt([0, 0, 20, 10])], [[0, 0, right, 10]]) for right in (10, 9.9)]
        assert [run_metric('visdrone-det', sample)['AP50'] for sample in samples] == [1, 0]

    def test_score_0_gt_is_crowd_of_its_class_and_counts_in_recall(self):
        car, bus, inside_crowd = make_square(10, 10), make_square(500), make_square(50)
        ground_truth = [make_gt(car), make_gt([0, 0, 300, 300], crowd=True), make_gt(bus, BUS)]
        predictions = [inside_crowd, inside_crowd, (inside_crowd, BUS), car, (bus, BUS)]
        actual = run_metric('visdrone-det', make_sample(ground_truth, predictions))
        assert (actual['car_AP50'], actual['bus_AP50'], actual['precision']) == pytest.approx((0.5, 0.5, 2 / 3))

    def test_detection_on_others_category_is_false_positive(self):
        ground_truth = [make_gt(make_square(0)), make_gt(make_square(50), UNCLASSED, crowd=True)]
        assert run_metric('visdrone-det', make_sample(ground_truth, [make_square(50), make_square(0)]))['AP50'] == 0.5

    def test_metrics_use_ten_thresholds_and_four_detection_limits(self):
        ground_truth = [make_gt([0, 0, 100, 10]), make_gt(make_square(200))]
        predictions = [[0, 0, 72, 10], *[DISTANT_BOX] * 9, make_square(200)]
        actual = run_metric('visdrone-det', make_sample(ground_truth, predictions))
        assert actual['mAP'] == pytest.approx(((1 + 2 / 11) / 2 + 1 / 11 / 2) / 2)
        assert [actual[f'AR{limit}'] for limit in (1, 10, 100, 500)] == [0.25, 0.25, 0.75, 0.75]

    def test_det_weights_classes_by_image_count(self):
        cars = [make_sample([make_gt(make_square(0))], [make_square(0)])] * 3
        actual = run_metric('visdrone-det', *cars, make_sample([make_gt(make_square(0), BUS)], []))
        assert (actual['mAP'], actual['mAP_unweighted'], actual['AR500']) == (0.75, 0.5, 0.75)

    @pytest.mark.parametrize('label, expected', [(BUS, 1), (CAR, 0)])
    def test_vid_limits_detections_per_class(self, label, expected):
        sample = make_sample([make_gt(make_square(0))], [(DISTANT_BOX, label)] * 500 + [make_square(0)])
        assert run_metric('visdrone-vid', sample)['AP50'] == expected

    def test_vid_weights_classes_by_sequence_count(self):
        cars = [make_sample([make_gt(make_square(0))], [make_square(0)], sequence=name) for name in 'aaaab']
        bus = make_sample([make_gt(make_square(0), BUS)], [], sequence='b')
        assert run_metric('visdrone-vid', *cars, bus)['mAP'] == pytest.approx(2 / 3)

    def test_vid_skips_frames_without_remaining_gt(self):
        samples = [
            make_sample([make_gt(make_square(10)), make_region([0, 0, 200, 200])], [DISTANT_BOX]),
            make_sample([make_gt(make_square(0))], [make_square(0)]),
        ]
        assert [run_metric(protocol, *samples)['AP50'] for protocol in ('visdrone-vid', 'visdrone-det')] == [1, 0.5]


class TestUavdt:
    def test_matching_is_class_agnostic_at_iou_0_7(self):
        samples = [make_sample([make_gt([0, 0, 100, 10])], [([0, 0, right, 10], BUS)]) for right in (70, 69)]
        assert [run_metric('uavdt', sample)['AP70'] for sample in samples] == [1, 0]

    def test_detection_matches_best_unmatched_gt(self):
        # The second prediction has IoU 39/41 with the matched ground truth, and 37/43 with the other.
        ground_truth = [make_gt([20, 20, 60, 40]), make_gt([24, 20, 64, 40])]
        assert run_metric('uavdt', make_sample(ground_truth, [[20, 20, 60, 40], [21, 20, 61, 40]]))['AP70'] == 1

    def test_duplicate_detection_is_false_positive(self):
        # The duplicate's IoU with the second ground truth is 30/50, below the threshold.
        boxes = [[20, 20, 60, 40], [30, 20, 70, 40]]
        actual = run_metric('uavdt', make_sample(list(map(make_gt, boxes)), [boxes[0], *boxes]))
        assert actual['AP70'] == pytest.approx((1 + 2 / 3) / 2)

    def test_frames_are_pooled_without_detection_limit(self):
        empty = make_sample([], [DISTANT_BOX] * 2)
        crowded = make_sample([make_gt(make_square(0))], [DISTANT_BOX] * 597 + [make_square(0)])
        assert run_metric('uavdt', empty, crowded)['AP70'] == pytest.approx(1 / 600)

    @pytest.mark.parametrize(
        'left, sequence, expected',
        [(101, 'M0203', 1), (100, 'M0203', 0.5), (195, 'M0203', 0.5), (101, 'x/M0209', 0.5)],
    )
    def test_region_filter_drops_only_detections_strictly_inside_one_region(self, left, sequence, expected):
        ground_truth = [make_gt(make_square(0)), make_region([100, 0, 200, 200]), make_region([200, 0, 300, 200])]
        sample = make_sample(ground_truth, [make_square(left), make_square(0)], sequence=sequence)
        assert run_metric('uavdt', sample)['AP70'] == expected

    def test_region_filter_keeps_gt(self):
        boxes = [make_square(0), make_square(150)]
        sample = make_sample([*map(make_gt, boxes), make_region([100, 0, 200, 200])], boxes)
        assert run_metric('uavdt', sample)['AP70'] == 0.5


@pytest.mark.parametrize('seed', range(3))
def test_coco_protocol_and_submission_equal_pycocotools(tmp_path, seed):
    rng, image_ids, annotations, predictions = np.random.default_rng(seed), [42, 7, 19, 3], [], {}
    for image_id, num_gt in zip(image_ids, (60, 25, 0, 8)):
        boxes = np.hstack([rng.integers(0, 120, (num_gt, 2)), rng.choice([8, 20, 32, 40, 96, 110], (num_gt, 2))])
        labels = rng.integers(2, size=num_gt)
        for box, label in zip(boxes.tolist(), labels.tolist()):
            fields = dict(iscrowd=int(rng.random() < 0.1), area=box[2] * box[3] * rng.choice([1, 0.6]))
            annotations.append(
                dict(fields, id=len(annotations) + 1, image_id=image_id, category_id=3 + 6 * label, bbox=box)
            )
        gt_indices = rng.integers(max(num_gt, 1), size=20 * num_gt)
        xywh = np.vstack([boxes[gt_indices] + rng.integers(-4, 5, (len(gt_indices), 4)), [[5, 5, 30, 30]]])
        scores = rng.random(len(xywh)).round(2)  # equal scores test the order of ties
        columns = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]), [*labels[gt_indices], 2], scores
        predictions[image_id] = dict(zip(('bboxes', 'labels', 'scores'), map(torch.tensor, columns)))
    content = dict(
        info={},
        images=[dict(id=image_id, file_name=f'{image_id}.png') for image_id in image_ids],
        categories=[dict(id=3, name='car'), dict(id=9, name='bus'), dict(id=11, name='van')],
        annotations=annotations,
    )
    put(tmp_path / 'labels.json', json.dumps(content))
    write_images(tmp_path, *(entry['file_name'] for entry in content['images']), size=(240, 240))
    dataset = AerialDataset(tmp_path, test_mode=True)
    samples = [dict(info, pred_instances=predictions[info['img_id']]) for info in map(dataset.get_data_info, range(4))]
    actual = run_metric('coco', *samples, meta=dataset.metainfo, submission_dir=tmp_path / 'out')

    coco_gt = COCO(str(tmp_path / 'labels.json'))
    reference = COCOeval(coco_gt, coco_gt.loadRes(str(tmp_path / 'out/results.json')), 'bbox')
    reference.params.maxDets = [1, 10, 100, 500]
    reference.evaluate()
    reference.accumulate()
    precision, recall = reference.eval['precision'][..., -1], reference.eval['recall'][:, :, 0]
    tables = dict(mAP=precision[..., 0], AP50=precision[0, ..., 0], AP75=precision[5, ..., 0])
    tables |= {f'mAP_{name}': precision[..., index] for index, name in enumerate(('small', 'medium', 'large'), 1)}
    tables |= {f'AR{limit}': recall[..., index] for index, limit in enumerate(reference.params.maxDets)}
    expected = {key: values[values > -1].mean() for key, values in tables.items()}
    assert 0.02 < actual['mAP'] < 0.9
    assert {key: actual[key] for key in expected} == pytest.approx(expected, abs=1e-12)


def test_dota_submission_has_file_for_every_class(tmp_path):
    sample = make_sample([], [[20, 10, 30, 10, 0]], 'frame1')
    assert run_metric('dota', sample, submission_dir=tmp_path, meta=dict(classes=('car', '../bus'))) == {}
    expected = {'Task1_car.txt': 'frame1 0.90000 5.00 5.00 35.00 5.00 35.00 15.00 5.00 15.00\n', 'Task1_.._bus.txt': ''}
    assert {path.name: path.read_text() for path in tmp_path.glob('*.txt')} == expected
    with zipfile.ZipFile(tmp_path / 'submission.zip') as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == expected


def test_visdrone_submissions_are_sorted_and_complete(tmp_path):
    samples = [
        make_sample([], [make_square(0), (make_square(50), BUS)], 'a', sequence='s', frame=4),
        make_sample([], [], 'b', sequence='t'),
    ]
    samples[0]['pred_instances']['scores'] = torch.tensor([0.25, 0.5])
    rows = ['50.00,100.00,10.00,10.00,0.50000,9,-1,-1\n', '0.00,100.00,10.00,10.00,0.25000,4,-1,-1\n']
    tasks = dict(det={'a': ''.join(rows), 'b': ''}, vid={'s': ''.join(f'5,-1,{row}' for row in rows), 't': ''})
    for task, expected in tasks.items():
        run_metric(f'visdrone-{task}', *samples, submission_dir=tmp_path / task)
        assert read_text_files(tmp_path / task) == expected
    with pytest.raises(InputError, match="must be among .* got 'vehicle'"):
        run_metric('visdrone-det', *samples, submission_dir=tmp_path, meta=dict(classes=('vehicle', 'bus')))


def write_submission(protocol, root, image_paths, **dataset_settings):
    """Write the submission for an unlabeled data set with one detection in each image, and return its files."""
    write_images(root / 'data', *image_paths)
    dataset = AerialDataset(root / 'data', test_mode=True, metainfo=dict(classes=('car',)), **dataset_settings)
    pred_instances = make_sample([], [make_square(0, 0)])['pred_instances']
    samples = [dict(dataset.get_data_info(index), pred_instances=pred_instances) for index in range(len(dataset))]
    run_metric(protocol, *samples, meta=dataset.metainfo, submission_dir=root / 'out')
    return read_text_files(root / 'out')


def test_dota_submission_names_images_by_stem(tmp_path):
    paths = 'test/images/part1/images/P0004.png', 'test/images/part 2/images/P0005.v2.png'
    actual = write_submission('dota', tmp_path, paths, split='test')['Task1_car'].splitlines()
    fields = '0.90000 0.00 0.00 10.00 0.00 10.00 10.00 0.00 10.00'
    assert sorted(actual) == [f'P0004 {fields}', f'P0005.v2 {fields}']


def test_visdrone_det_submission_names_files_by_stem(tmp_path):
    actual = write_submission('visdrone-det', tmp_path, ['day/a.jpg', 'night/lot 1.jpg'])
    assert actual == dict.fromkeys(['a', 'lot 1'], '0.00,0.00,10.00,10.00,0.90000,4,-1,-1\n')


@pytest.mark.parametrize('sequences', [None, True])
@pytest.mark.parametrize('first_number', [0, 1])
def test_visdrone_vid_submission_numbers_unlabeled_frames_from_one(tmp_path, sequences, first_number):
    paths = [f'{sequence}/{first_number + offset:07}.jpg' for sequence in ('day/s', 'night/t') for offset in (0, 2)]
    actual = write_submission('visdrone-vid', tmp_path, paths, sequences=sequences)
    expected = ''.join(f'{frame},-1,0.00,0.00,10.00,10.00,0.90000,4,-1,-1\n' for frame in (1, 3))
    assert actual == {'s': expected, 't': expected}


@pytest.mark.parametrize(
    'protocol, image_fields, message',
    [
        ('dota', [dict(name='lot 1')], "without whitespace, got 'lot 1'"),
        ('plain', [dict(name='lot\n1')], 'without whitespace'),
        ('dota', [dict(name='x/a'), dict(name='y/a')], "unique stem, got 'a' for both images 'x/a' and 'y/a'"),
        ('dota', [dict(name='a')] * 2, 'unique stem'),
        ('visdrone-det', [dict(name='x/a'), dict(name='y/a')], 'unique stem'),
        ('visdrone-vid', [dict(sequence='x/s'), dict(sequence='y/s')], "both sequences 'x/s' and 'y/s'"),
        ('visdrone-vid', [dict(sequence='s', frame=3)] * 2, 'unique sequence and frame'),
        ('visdrone-vid', [dict(name='a')], "still image 'a'"),
        ('coco', [dict(name='a', img_id=7), dict(name='b', img_id=7)], "unique id, got 7 for both images 'a' and 'b'"),
    ],
)
def test_submission_rejects_ambiguous_or_unparsable_names(tmp_path, protocol, image_fields, message):
    samples = [make_sample([], [make_square(0)], **fields) for fields in image_fields]
    with pytest.raises(InputError, match=message):
        run_metric(protocol, *samples, submission_dir=tmp_path)
    assert not any(tmp_path.iterdir())


def test_dota_submission_rejects_classes_with_same_file_name(tmp_path):
    with pytest.raises(InputError, match="both classes 'a/b' and 'a_b'"):
        run_metric('dota', make_sample([], []), submission_dir=tmp_path, meta=dict(classes=('a/b', 'a_b')))


def test_coco_submission_rejects_class_without_category_id(tmp_path):
    meta = dict(classes=('car', 'bus'), category_ids=[0, None])
    with pytest.raises(InputError, match=r"no category id for the classes \['bus'\]"):
        run_metric('coco', make_sample([], []), submission_dir=tmp_path, meta=meta)


def test_submission_does_not_overwrite_label_files(tmp_path):
    put(tmp_path / 'a.txt', 'labels')
    with pytest.raises(InputError, match='would overwrite'):
        run_metric('visdrone-det', make_sample([], [make_square(0)]), submission_dir=tmp_path)
    assert read_text_files(tmp_path) == {'a': 'labels'}


def test_confusion_matrix_matches_worked_example_and_is_plotted(tmp_path):
    boxes = [make_square(x) for x in (0, 20, 40, 60)]
    ground_truth = [*map(make_gt, boxes[:3]), make_gt(boxes[3], BUS), make_region([100, 0, 200, 200])]
    predictions = [boxes[0], (boxes[1], BUS), (boxes[3], BUS), boxes[0], DISTANT_BOX, make_square(150)]
    sample = make_sample(ground_truth, predictions)
    scorer = Scorer([ImageResult.from_sample(sample)], 2, PROTOCOLS['plain'])
    assert scorer.compute_confusion_matrix(0.3).tolist() == [[1, 1, 1], [0, 1, 0], [2, 0, 0]]
    assert scorer.compute_confusion_matrix(0.95).tolist() == [[0, 0, 3], [0, 0, 1], [0, 0, 0]]
    run_metric('plain', sample, plots_dir=tmp_path, meta=dict(classes=('_car', r'$\bus{$')))
    assert all(read_image(tmp_path / name).std() > 10 for name in ('pr_curves.png', 'confusion.png'))
