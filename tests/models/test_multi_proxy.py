import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import DEVICES, build_labeled_sample, build_model
from mmdet.structures import DetDataSample
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData

from aerial_plugin.fileio.model_config import read_config
from aerial_plugin.models import BoIWLoss
from aerial_plugin.models.dense_heads.multi_proxy import MultiProxyClassifier
from aerial_plugin.ops.clustering import find_modes
from aerial_plugin.ops.transport import solve_sinkhorn

NUM_PROXIES = [2, 1, 4, 3]


def build_classifier(counts=NUM_PROXIES, channels=8, **boiw):
    return MultiProxyClassifier(len(counts), channels, counts, loss_boiw=dict(warmup_iters=0, **boiw))


def get_class_proxies(classifier):
    return classifier.proxies.split(classifier.num_proxies)


def compute_cosine(a, b):
    return a @ b / (a.norm() * b.norm())


def compute_reference_logits(classifier, features):
    logits = torch.zeros(len(features), len(classifier.num_proxies))
    for row, x in enumerate(features):
        for label, proxies in enumerate(get_class_proxies(classifier)):
            s = torch.stack([compute_cosine(w, x) for w in proxies])
            logits[row, label] = 10 * ((10 * s).exp() / (10 * s).exp().sum() * s).sum() + classifier.priors[label]
    return logits


def compute_reference_plan(costs, columns):
    kernel, v = (-costs.double() / 0.1).exp(), torch.ones(len(columns)).double()
    for _ in range(1000):
        u = 1 / len(costs) / (kernel @ v)
        v = columns / (u @ kernel)
    return (u[:, None] * kernel * v).float()


def compute_reference_losses(classifier, features, labels):
    boiw, ot_losses, cl_losses = classifier.loss_boiw, [], []
    for label, proxies in enumerate(get_class_proxies(classifier)):
        if (labels == label).any():
            costs = torch.stack(
                [torch.stack([(1 - compute_cosine(w, x)) / 2 for w in proxies]) for x in features[labels == label]]
            )
            ot_losses.append(
                (compute_reference_plan(costs.detach(), boiw.marginals[label, : len(proxies)]) * costs).sum()
            )
    vocabularies = [words[:count] for words, count in zip(boiw.vocabulary.clone(), boiw.written)]
    for x, label in zip(features, labels):
        sums = [sum(compute_cosine(x, word).exp() for word in words) for words in vocabularies]
        if len(vocabularies[label]):
            cl_losses.append(-(sums[label] / sum(sums)).log())
    return dict(loss_ot=sum(ot_losses) / len(ot_losses), loss_cl=sum(cl_losses) / len(cl_losses))


def sample_modes(fractions, count, channels=16, noise=0.08):
    """Return unit features around random directions, and the index of each feature's direction."""
    centers = F.normalize(torch.randn(len(fractions), channels), dim=1)
    counts = np.round(np.multiply(fractions, count)).astype(int)
    mode_indices = torch.from_numpy(np.random.permutation(np.repeat(range(len(fractions)), counts)))
    return F.normalize(centers[mode_indices] + noise * torch.randn(len(mode_indices), channels), dim=1), mode_indices


def test_classifier_logits_and_gradients_match_reference():
    classifier, features = build_classifier(), torch.randn(6, 8, requires_grad=True)
    weights, inputs = torch.randn(6, 4), (features, classifier.proxies, classifier.priors)
    actual, expected = classifier(features), compute_reference_logits(classifier, features)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad((logits * weights).sum(), inputs) for logits in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(classifier(features.t().reshape(1, 8, 2, 3)), actual.t().reshape(1, 4, 2, 3))


def test_classifier_with_one_proxy_is_cosine_classifier():
    classifier, features = build_classifier([1, 1, 1]), torch.randn(5, 8)
    expected = 10 * F.cosine_similarity(features[:, None], classifier.proxies, dim=2) + math.log(0.01 / 0.99)
    torch.testing.assert_close(classifier(features), expected)


@pytest.mark.parametrize('score', [0.0, 0.05, 0.5, 0.9, 1.0])
def test_find_candidate_rows_includes_all_rows_above_threshold(score):
    classifier, features = build_classifier(), torch.randn(3000, 8)
    classifier.priors.data += torch.randn(4) / 2
    candidate_rows, is_above = (
        classifier.find_candidate_rows(features, score),
        (classifier(features).sigmoid() > score).any(1),
    )
    assert is_above[candidate_rows].sum() == is_above.sum() and len(candidate_rows) <= is_above.sum() + 900


def test_boiw_losses_and_gradients_match_reference():
    classifier = build_classifier(vocabulary_size=6, words_per_step=4, refresh_interval=0)
    for _ in range(2):  # class 0 wraps around, class 2 is partly full, and class 3 has no word
        classifier.loss(torch.randn(7, 8), torch.tensor([0, 0, 0, 0, 0, 1, 2]))
    classifier.loss_boiw.marginals[2] = torch.tensor([0.4, 0.3, 0.2, 0.1])
    # Class 1 has no positive, and class 3 fewer than its proxies.
    features, labels = torch.randn(13, 8, requires_grad=True), torch.tensor([0, 2, 2, 3] + [0, 2, 2] * 3)
    expected, actual = compute_reference_losses(classifier, features, labels), classifier.loss(features, labels)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)
    for name, inputs in (('loss_ot', (features, classifier.proxies)), ('loss_cl', (features,))):
        gradients = [torch.autograd.grad(losses[name], inputs, retain_graph=True) for losses in (actual, expected)]
        torch.testing.assert_close(*gradients, atol=3e-4, rtol=0)


@pytest.mark.parametrize('seed', range(4))
def test_sinkhorn_matches_pot(seed):
    ot = pytest.importorskip('ot')
    torch.manual_seed(seed)
    costs, groups = torch.rand(60, 4), torch.tensor([0, 1] + [2] * 20 + [0] * 38)[torch.randperm(60)]
    marginals = F.normalize(torch.rand(4, 4).add(0.1) * (torch.arange(4) < torch.tensor([[2], [3], [4], [1]])), 1, 1)
    plan = solve_sinkhorn(costs, groups, marginals, tolerance=1e-6)
    for group, count in enumerate([2, 3, 4]):
        group_plan, columns = plan[groups == group], marginals[group, :count].double().numpy()
        expected = ot.sinkhorn(
            ot.unif(len(group_plan)), columns / columns.sum(), costs[groups == group, :count].double().numpy(), 0.1
        )
        np.testing.assert_allclose(group_plan[:, :count], expected, atol=1e-5)
        torch.testing.assert_close(
            (group_plan.sum(0), group_plan.sum(1) * len(group_plan)), (marginals[group], torch.ones(len(group_plan)))
        )


def test_sinkhorn_rejects_mismatched_groups():
    with pytest.raises(ValueError, match=r'costs must have shape \(1, 2\), got \(3, 2\)'):
        solve_sinkhorn(torch.ones(3, 2), torch.zeros(1, dtype=torch.long), torch.full((1, 2), 0.5))


def test_boiw_vocabulary_replaces_oldest_words():
    boiw, words = BoIWLoss([1, 1], 12, vocabulary_size=3, words_per_step=2), torch.eye(12)
    for batch in words.view(3, 4, 12):
        boiw(5 * batch, torch.zeros(4, 1), torch.tensor([0, 1, 0, 0]))
    assert boiw.written.tolist() == [6, 3] and boiw.vocabulary[1].equal(words[1::4])
    word_indices = boiw.vocabulary[0].argmax(1)
    assert sorted((word_indices // 4).tolist()) == [1, 2, 2]
    assert (word_indices % 4 != 1).all()
    assert len(word_indices.unique()) == 3
    boiw.eval()(words[:4], torch.zeros(4, 1), torch.tensor([0, 1, 0, 0]))
    assert boiw.written.tolist() == [6, 3] and boiw.steps == 3


def test_boiw_follows_warmup_and_loss_weights():
    def run_steps(steps, **settings):
        classifier = MultiProxyClassifier(2, 8, 3, **settings)
        return [classifier.loss(torch.randn(9, 8), torch.arange(9) % 2) for _ in range(steps)], classifier.loss_boiw

    (_, warmup_losses, active_losses), boiw = run_steps(3, warmup_iters=2)
    assert (
        warmup_losses == dict(loss_ot=0, loss_cl=0) and min(active_losses.values()) > 0 and boiw.marginals.max() > 0.37
    )
    assert run_steps(3, warmup_iters=2, loss_boiw=dict(refresh_interval=0))[1].marginals.max() < 0.34
    assert run_steps(1, loss_boiw=None)[0] == [{}]
    assert list(run_steps(1, loss_boiw=dict(ot_weight=0))[0][0]) == ['loss_cl']
    assert list(run_steps(1, loss_boiw=dict(cl_weight=0))[0][0]) == ['loss_ot']


def test_boiw_resumes_exactly():
    original, resumed = (build_classifier(refresh_interval=4, vocabulary_size=12, words_per_step=3) for _ in range(2))
    batches = [(torch.randn(30, 8), torch.randint(4, (30,))) for _ in range(10)]
    for batch in batches[:6]:
        original.loss(*batch)
    resumed.load_state_dict(copy.deepcopy(original.state_dict()))
    for batch in batches[6:]:
        torch.testing.assert_close(original.loss(*batch), resumed.loss(*batch), atol=0, rtol=0)
    torch.testing.assert_close(original.state_dict(), resumed.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('dtype', [torch.bfloat16, torch.float16], ids=str)
def test_classifier_is_finite_in_half_precision(dtype, device):
    classifier = build_classifier(channels=256, refresh_interval=1).to(device)
    for count in (40, 0, 3, 40):
        features = torch.randn(count, 256, device=device) * torch.logspace(-5, 3, count, device=device)[:, None]
        features = features.index_fill(0, torch.arange(min(count, 1), device=device), 0).to(dtype).requires_grad_()
        with torch.autocast(device, dtype):
            logits, losses = classifier(features), classifier.loss(features, torch.arange(count, device=device) % 3)
        total = logits.mean(0).nan_to_num().sum() + sum(losses.values())
        gradients = torch.autograd.grad(total, (features, classifier.proxies)) if count else ()
        assert all(values.isfinite().all() for values in (logits, total, *gradients, classifier.loss_boiw.vocabulary))


def test_boiw_vocabulary_skips_non_finite_features():
    classifier = build_classifier()
    classifier.loss(torch.full((3, 8), math.inf), torch.tensor([0, 1, 2]))
    assert classifier.loss_boiw.vocabulary.isfinite().all() and not classifier.loss_boiw.written.any()


@pytest.mark.parametrize(
    'fractions', [[1.0], [0.9, 0.1], [0.6, 0.25, 0.1, 0.05], [0.3, 0.2, 0.2, 0.1, 0.1, 0.05, 0.05]], ids=len
)
@pytest.mark.parametrize('channels, noise', [(16, 0.08), (256, 0.05), (16, 0.001)])
def test_find_modes_recovers_number_of_modes(fractions, channels, noise):
    features, mode_indices = sample_modes(fractions, 600, channels, noise)
    actual = find_modes(features.numpy())
    assert actual.max() + 1 == len(fractions)
    assert all(len(mode_indices[actual == mode].unique()) == 1 for mode in range(len(fractions)))


def test_find_modes_returns_one_mode_for_degenerate_input():
    assert not any(find_modes(points).any() for points in (np.zeros((0, 4)), np.eye(5), np.ones((80, 4))))


def test_boiw_marginals_match_mode_fractions():
    boiw, (features, _) = BoIWLoss([3], 16, warmup_iters=20), sample_modes([0.15, 0.6, 0.25], 200)
    for batch in [*features.split(10), features]:
        boiw(batch, torch.zeros(len(batch), 3), torch.zeros(len(batch), dtype=torch.long))
    torch.testing.assert_close(boiw.marginals[0], torch.tensor([0.6, 0.25, 0.15]))


@pytest.mark.parametrize('ot_weight', [0, 1])
def test_transport_loss_prevents_proxy_collapse(ot_weight):
    features, mode_indices = sample_modes([0.6, 0.25, 0.15], 200)
    # As in a detector, a class's modes are nearer to each other than to the background.
    common = F.normalize(torch.randn(16), dim=0)
    features, background = F.normalize(features + common, dim=1), torch.randn(200, 16) - common
    classifier = build_classifier([3], 16, ot_weight=ot_weight, cl_weight=0, refresh_interval=25)
    optimizer, labels = torch.optim.SGD(classifier.parameters(), 0.1, 0.9), torch.zeros(200, dtype=torch.long)
    for _ in range(250):
        optimizer.zero_grad()
        detection_loss = F.softplus(-classifier(features)).mean() + F.softplus(classifier(background)).mean()
        (detection_loss + sum(classifier.loss(features, labels).values())).backward()
        optimizer.step()
    nearest = classifier.compute_class_cosines(features, labels).argmax(1)
    if ot_weight:
        assert (nearest == mode_indices).float().mean() > 0.95
    else:
        assert len({int(nearest[mode_indices == mode].mode().values) for mode in range(3)}) < 3


def build_stock_head(config, path, head_type):
    model = read_config(config).model
    head = model.bbox_head if path == 'bbox_head' else model.roi_head.bbox_head
    head.update(type=head_type, num_classes=3, num_proxies=[2, 1, 3], warmup_iters=1)
    dense_settings = dict(train_cfg=model.train_cfg, test_cfg=model.test_cfg) if path == 'bbox_head' else {}
    with DefaultScope.overwrite_default_scope('mmdet'):
        head = MODELS.build(dict(head, **dense_settings))
    head.init_weights()
    return head


def test_mp_head_stores_positives_and_starts_near_one_percent():
    head = build_stock_head('mmdet::gfl/gfl_r50_fpn_1x_coco.py', 'bbox_head', 'MPHead')
    levels = [torch.randn(1, 256, side, side) for side in (16, 8, 4, 2, 1)]
    sample = DetDataSample(metainfo=dict(img_shape=(128, 128), pad_shape=(128, 128)))
    sample.gt_instances = InstanceData(
        bboxes=torch.tensor([[8.0, 8, 60, 60], [64, 64, 120, 120]]), labels=torch.tensor([0, 2])
    )
    assert 0.005 < head(levels)[0][0].sigmoid().mean() < 0.025
    warmup_losses, active_losses = (head.loss(levels, [sample]) for _ in range(2))
    assert warmup_losses['loss_ot'] == warmup_losses['loss_cl'] == 0
    assert active_losses['loss_ot'] > 0
    assert active_losses['loss_cl'] > 0
    assert (head.gfl_cls.loss_boiw.written > 0).tolist() == [True, False, True]
    assert not head.gfl_cls.cached_inputs
    tower = torch.nn.Sequential(*head.cls_convs)
    features = F.normalize(torch.cat([tower(level)[0].flatten(1) for level in levels], 1), dim=0)
    similarity, position = (head.gfl_cls.loss_boiw.vocabulary[2, 0] @ features).max(0)
    assert similarity > 0.9999 and (position >= 256 or min(divmod(int(position), 16)) >= 8)


def test_mp_bbox_head_excludes_background_from_vocabulary():
    head = build_stock_head('mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py', 'roi_head', 'MPBBoxHead')
    rois, labels = torch.randn(5, 256, 7, 7), torch.tensor([2, 3, 3, 0, 2])
    for _ in range(2):
        logits, deltas = head(rois)
        losses = head.loss(
            logits, deltas, torch.zeros(5, 5), labels, torch.ones(5), torch.zeros(5, 4), torch.ones(5, 4)
        )
    assert logits.shape == (5, 4) and 0.005 < logits.softmax(1)[:, :3].mean() < 0.02
    assert head.fc_cls.loss_boiw.written.tolist() == [2, 0, 4] and losses['loss_ot'] > 0 and losses['loss_cl'] > 0


@pytest.mark.parametrize('device', DEVICES)
def test_angle_head_trains_and_predicts_with_proxies(device):
    model = build_model(multi_proxy=dict(num_proxies=[2, 1, 4], warmup_iters=0)).to(device)
    images = torch.randn(2, 3, 96, 96, device=device)
    samples = [build_labeled_sample([[30.0, 40, 30, 12, 0.3], [70, 70, 20, 10, 0]], [2, 0]), build_labeled_sample([])]
    for _ in range(2):
        losses = model(images, samples, 'loss')
    sum(losses.values()).backward()
    assert losses['loss_ot'] > 0 and losses['loss_cl'] > 0
    assert all(parameter.grad is not None for parameter in model.parameters())
    model.bbox_head.test_cfg['score_thr'] = 0.0
    predictions = model.eval().bbox_head.predict(model.extract_feat(images), samples)[0]
    assert 0.005 < predictions.scores.median() < 0.03 and set(predictions.labels.tolist()) == {0, 1, 2}


@pytest.mark.parametrize('counts', [[1, 2], 0, [1, 2, 1.5], '3'])
def test_classifier_rejects_invalid_num_proxies(counts):
    with pytest.raises(ValueError, match='num_proxies.*3 classes'):
        MultiProxyClassifier(3, 8, counts)
