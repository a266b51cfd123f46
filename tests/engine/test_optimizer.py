import copy

import pytest
import torch
from torch import nn

from aerial_plugin.engine import ConvMuon, WarmupDecayLR
from aerial_plugin.engine.optimizers.muon import orthogonalize_matrices


@pytest.mark.parametrize('shape', [(16, 144), (40, 9)])
def test_orthogonalize_matrices_keeps_singular_vectors_and_equalizes_singular_values(shape):
    matrix = torch.randn(shape) * torch.linspace(0.1, 1, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    projected = left.T @ orthogonalize_matrices([matrix])[0] @ right.T
    assert ((projected.diagonal() > 0.6) & (projected.diagonal() < 1.25)).all()
    assert (projected - projected.diagonal().diag()).abs().max() < 0.05


def test_orthogonalize_matrices_batched_matches_unbatched():
    matrices = [torch.randn(shape) for shape in [(16, 144), (40, 9), (24, 27)]]
    expected = [orthogonalize_matrices([matrix])[0] for matrix in matrices]
    torch.testing.assert_close(orthogonalize_matrices(matrices), expected, atol=0.03, rtol=0)


def run_steps(model, optimizer, num_steps):
    images = torch.linspace(-1, 1, 2 * 3 * 36).view(2, 3, 6, 6).sin()
    for _ in range(num_steps):
        optimizer.zero_grad()
        (model(images) - 1).square().mean().backward()
        optimizer.step()


@pytest.mark.parametrize('lr_mult', [1, 0.1])
def test_conv_muon_matches_adamw_except_for_spatial_kernels(lr_mult):
    actual = nn.Conv2d(3, 4, 1)
    expected = copy.deepcopy(actual)
    run_steps(actual, ConvMuon(actual.parameters(), 0.01, weight_decay=0.5, pointwise_lr_mult=lr_mult), 5)
    groups = [dict(params=[expected.weight], lr=0.01 * lr_mult), dict(params=[expected.bias], weight_decay=0)]
    run_steps(expected, torch.optim.AdamW(groups, 0.01, (0.9, 0.99), weight_decay=0.5), 5)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def test_conv_muon_resumes_exactly():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 2, 1))
    optimizer = ConvMuon(model.parameters(), 0.01)
    run_steps(model, optimizer, 3)
    resumed_model = copy.deepcopy(model)
    resumed_optimizer = ConvMuon(resumed_model.parameters(), 0.5)
    resumed_optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    initial_weight = model[0].weight.clone()
    run_steps(model, optimizer, 3)
    run_steps(resumed_model, resumed_optimizer, 3)
    assert not torch.equal(initial_weight, model[0].weight)
    torch.testing.assert_close(model.state_dict(), resumed_model.state_dict(), atol=0, rtol=0)


def test_warmup_decay_lr_rises_decays_and_extends_on_resume():
    def iter_learning_rates(scheduler, num_steps):
        for _ in range(num_steps):
            yield scheduler.optimizer.param_groups[0]['lr']
            scheduler.optimizer.step()
            scheduler.step()

    def build_scheduler(end):
        return WarmupDecayLR(torch.optim.SGD([torch.zeros(1)], 1.0), warmup_iters=2, end=end)

    original, extended = build_scheduler(6), build_scheduler(12)
    assert list(iter_learning_rates(original, 6)) == [0.5, 1, 1, 0.75, 0.5, 0.25]
    extended.load_state_dict(original.state_dict())
    assert list(iter_learning_rates(extended, 4))[1:] == pytest.approx([0.5, 0.4, 0.3])
    assert list(iter_learning_rates(build_scheduler(1), 1)) == [0.5]
