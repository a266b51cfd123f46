import pytest
import torch
from torch import nn

from aerial_plugin.models import cpu_convolution


@pytest.mark.parametrize('memory_format', [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize('shape', [(1, 1, 1, 1), (3, 4, 17, 40), (2, 5, 23, 15), (2, 3, 81, 96)])
def test_matmul_gradients_match_autograd(monkeypatch, shape, memory_format):
    monkeypatch.setattr(cpu_convolution, '_IS_AVX2_ONLY', True)
    monkeypatch.setattr(cpu_convolution, '_MIN_MAP_CELLS', 1)
    conv = nn.Conv2d(shape[1], 6, 3, padding=1, bias=False).double()
    x = torch.randn(shape).double().contiguous(memory_format=memory_format).requires_grad_()
    actual, expected = cpu_convolution.apply_convolution(conv, x), conv(x)
    gradient = torch.randn_like(expected)
    assert 'MatmulGradientConv' in actual.grad_fn.name()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, (x, conv.weight), gradient) for y in (actual, expected)))


@pytest.mark.parametrize('settings', [dict(stride=2), dict(dilation=2), dict(bias=True)], ids=str)
def test_other_convolutions_keep_their_outputs(monkeypatch, settings):
    monkeypatch.setattr(cpu_convolution, '_IS_AVX2_ONLY', True)
    conv, x = nn.Conv2d(2, 2, 3, **{'padding': 1, 'bias': False, **settings}), torch.randn(1, 2, 80, 80)
    assert cpu_convolution.apply_convolution(conv, x).equal(conv(x))
