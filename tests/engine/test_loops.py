"""The training step on padded batches, and the loop that replays it on CUDA."""

import copy

import numpy as np
import pytest
import torch
from helpers import SYNTHETIC_CONFIG, build_labeled_sample, build_model, sample_rboxes
from mmengine.optim import OptimWrapper
from torch._subclasses import FakeTensorMode

from aerial_plugin import InputError
from aerial_plugin.datasets.device_crops import CropBatch
from aerial_plugin.engine import ConvMuon
from aerial_plugin.engine import runner as engine
from aerial_plugin.engine.graph_step import GraphStep, build_targets, can_capture_step
from aerial_plugin.models.dense_heads.targets import compute_background_weights, gather_ground_truth
from aerial_plugin.models.task_modules.priors import build_prior_grid
from aerial_plugin.ops import points_in_rboxes, regularize_rboxes
from aerial_plugin.structures.ground_truth import GroundTruth

CPU = torch.device('cpu')
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs CUDA')


def build_batch(object_count, device='cpu'):
    rboxes = regularize_rboxes(sample_rboxes(object_count, 64, (4, 30))).numpy()
    labels, ignored = np.random.randint(3, size=object_count), np.random.rand(object_count) < 0.3
    images = torch.randint(256, (2, 3, 64, 96), dtype=torch.uint8).to(device)
    objects = GroundTruth(rboxes, labels, ignored, np.zeros(object_count, bool))
    return CropBatch(images, objects, np.sort(np.random.randint(2, size=object_count)))


def build_samples(batch):
    tables = (batch.objects.select_rows(batch.image_indices == index) for index in range(len(batch.images)))
    return [
        build_labeled_sample(rboxes[~ignored], labels[~ignored], rboxes[ignored])
        for rboxes, labels, ignored, _ in tables
    ]


def build_step(model):
    return GraphStep(model, OptimWrapper(ConvMuon(model.parameters())), lambda function: function)


def build_runner(tmp_path, **options):
    small_options = {'train_dataloader.dataset.num_images': 4, 'val_dataloader.dataset.num_images': 1}
    small_options |= {
        'train_dataloader.num_workers': 0,
        'val_dataloader.num_workers': 0,
        'data_root': tmp_path / 'data',
    }
    cfg = engine.load_config(SYNTHETIC_CONFIG, small_options | options)
    return engine.build_runner(cfg, tmp_path / 'run', 'none')


@pytest.mark.parametrize('object_count', [0, 40])
def test_padded_targets_match_data_samples_in_losses_and_gradients(object_count):
    model, batch = build_model(), build_batch(object_count)
    reference = copy.deepcopy(model)
    actual = build_step(model).compute_gradients(batch.images, build_targets(batch, 100, CPU))
    data = reference.data_preprocessor(dict(inputs=batch.images, data_samples=build_samples(batch)), True)
    total, expected = reference.parse_losses(reference(**data, mode='loss'))
    total.backward()
    torch.testing.assert_close(actual, dict(expected))
    for parameter, expected_parameter in zip(model.parameters(), reference.parameters()):
        torch.testing.assert_close(parameter.grad, expected_parameter.grad, atol=1e-4, rtol=1e-3)


def test_training_step_has_no_host_synchronization_or_graph_break():
    model, batch = build_model(), build_batch(40)
    step, targets = build_step(model), build_targets(batch, 100, CPU)
    step.compute_gradients(batch.images, targets)
    model.zero_grad()
    assert can_capture_step(model, step.optim_wrapper)
    assert torch._dynamo.explain(step._compute_maps)(torch.zeros(2, 3, 64, 96)).graph_break_count == 0
    with torch.profiler.profile() as profile:
        step.compute_gradients(batch.images, targets)
    # This operator wraps a Python constant, whose copy to the device a CUDA graph cannot hold.
    assert 'aten::lift_fresh' not in {event.name for event in profile.events()}
    model.zero_grad()
    # A fake tensor has no values: reading one, or a shape that depends on one, raises.
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert list(step.compute_gradients(batch.images, targets)) == ['loss', 'loss_cls', 'loss_bbox', 'loss_angle']
        with pytest.raises(RuntimeError):
            model.bbox_head.loss(model.extract_feat(torch.zeros(2, 3, 64, 96)), build_samples(batch))


@pytest.mark.parametrize('angle', [None, 0, np.pi / 2])
def test_background_weights_match_a_brute_force_reference(angle):
    sizes_hw, anchors = ((16, 24), (8, 12)), (((8, 4), (9, 3)),) * 2
    grid = build_prior_grid(sizes_hw, (4, 8), anchors, CPU)
    rboxes = sample_rboxes(12, 90, (2, 50)) - torch.tensor([5, 10, 0, 0, 0])
    rboxes[:, 4] = rboxes[:, 4] if angle is None else angle
    ignored = gather_ground_truth(
        [build_labeled_sample(image_rboxes).gt_instances for image_rboxes in rboxes.split(6)], CPU
    )
    expected = ~points_in_rboxes(grid.priors[:, :2], rboxes.view(2, 6, 1, 5)).any(1)
    assert torch.equal(compute_background_weights(grid, sizes_hw, 2, ignored), expected.flatten().float())


def test_divergence_stops_training_and_saves_no_weights(tmp_path):
    options = {'optim_wrapper.optimizer.lr': 1e30, 'train_cfg.max_iters': 30, 'train_dataloader.batch_size': 1}
    with pytest.raises(InputError, match=r'diverged at iteration [2-5]: the loss is nan'):
        build_runner(tmp_path, **options).train()
    assert not list((tmp_path / 'run').glob('*.pth'))


@needs_cuda
def test_graph_step_matches_eager_steps_across_a_change_of_shape():
    model = build_model().cuda()
    reference = copy.deepcopy(model)
    step, reference_optimizer = build_step(model), OptimWrapper(ConvMuon(reference.parameters()))
    batches = [build_batch(count, 'cuda') for count in (10, 30, 300, 0, 50)]
    actual = [
        step(batch.images.clone(), build_targets(batch, capacity, batch.images.device))['loss']
        for batch, capacity in zip(batches, (40, 40, 400, 400, 400))
    ]
    data = (dict(inputs=batch.images, data_samples=build_samples(batch)) for batch in batches)
    expected = [reference.train_step(batch, reference_optimizer)['loss'].item() for batch in data]
    assert actual[1:] == pytest.approx(expected[:-1], rel=0.05)


@needs_cuda
@pytest.mark.parametrize('accumulative_counts', [1, 2], ids=['graph', 'eager'])
def test_loop_learns_and_resumes_on_cuda(tmp_path, accumulative_counts):
    options = {'optim_wrapper.accumulative_counts': accumulative_counts, 'train_cfg.max_iters': 100}
    options['train_cfg.type'] = 'AerialTrainLoop'
    build_runner(tmp_path, **options).train()
    runner = build_runner(tmp_path, **options | {'train_cfg.max_iters': 250, 'resume': True})
    runner.train()
    losses = runner.message_hub.get_scalar('train/loss').data[0]
    assert (runner.train_loop._graph_step is not None) == (accumulative_counts == 1)
    assert runner.iter == 250 and losses[-10:].mean() < 0.7 * losses[:10].mean()
