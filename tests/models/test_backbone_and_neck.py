import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import DEFAULT_CONFIG, PAPER_CONFIG, ROOT, build_model
from mmdet.models import DetDataPreprocessor
from mmdet.structures import DetDataSample
from torch import nn

from aerial_plugin.models import ChannelsLastPreprocessor, DenseUpsampleNeck, TinyYOLOBackbone, switch_to_deploy
from aerial_plugin.models.backbones.tiny_yolo import ARCHITECTURES


@pytest.mark.parametrize('arch', [*ARCHITECTURES, dict(stem=[8], widths=[8, 8, 16, 16], depths=[1, 2, 1, 1])])
@pytest.mark.parametrize('height, width', [(64, 96), (37, 101), (1, 1)])
def test_backbone_outputs_match_reported_channels_and_strides(arch, height, width):
    backbone = TinyYOLOBackbone(arch).eval()
    actual = [tuple(level.shape[1:]) for level in backbone(torch.rand(1, 3, height, width))]
    assert backbone.out_strides == [4, 8, 16, 32]
    assert actual == [(c, -(-height // s), -(-width // s)) for c, s in zip(backbone.out_channels, (4, 8, 16, 32))]


@pytest.mark.parametrize('arch, expected', [('default', 207), ('medium', 207 + 2 * 32 * (2 + 3))])
def test_dilations_widen_the_receptive_field(arch, expected):
    images = torch.rand(1, 3, 32, 1024, requires_grad=True)
    switch_to_deploy(TinyYOLOBackbone(arch))(images)[-1][..., 16].sum().backward()
    columns = images.grad.abs().sum((0, 1, 2)).nonzero()
    assert columns.max() - columns.min() + 1 == expected


def test_paper_backbone_has_16_layers():
    assert sum(isinstance(layer, (nn.Conv2d, nn.MaxPool2d)) for layer in TinyYOLOBackbone('paper').modules()) == 16


def test_backbone_frozen_stages_keep_parameters_and_statistics():
    backbone = TinyYOLOBackbone(frozen_stages=2, out_indices=(1, 2)).train()
    initial_state = copy.deepcopy(backbone.state_dict())
    sum(level.sum() for level in backbone(torch.rand(2, 3, 64, 64))).backward()
    changed = {name[:8] for name, value in backbone.state_dict().items() if not torch.equal(value, initial_state[name])}
    with_gradients = {name[:8] for name, parameter in backbone.named_parameters() if parameter.grad is not None}
    assert changed == with_gradients == {'stages.2'}
    assert len(backbone.stages) == 3


def test_backbone_loads_pretrained_detector_weights(tmp_path):
    source = build_model()
    torch.save(source.state_dict(), tmp_path / 'model.pth')
    backbone = TinyYOLOBackbone(
        init_cfg=dict(type='Pretrained', checkpoint=str(tmp_path / 'model.pth'), prefix='backbone.')
    )
    backbone.init_weights()
    torch.testing.assert_close(backbone.state_dict(), source.backbone.state_dict())


def test_switch_to_deploy_keeps_group_norm():
    backbone, image = TinyYOLOBackbone(norm_cfg=dict(type='GN', num_groups=4)).eval(), torch.rand(1, 3, 64, 64)
    expected = backbone(image)
    assert any(isinstance(layer, nn.GroupNorm) for layer in switch_to_deploy(backbone).modules())
    torch.testing.assert_close(backbone(image), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    'build_module, message',
    [
        (lambda: TinyYOLOBackbone('huge'), 'arch'),
        (lambda: TinyYOLOBackbone(out_indices=(4,)), 'out_indices'),
        (lambda: TinyYOLOBackbone(frozen_stages=5), 'frozen_stages'),
        (lambda: DenseUpsampleNeck(out_channels=(8, 8)), 'out_channels'),
        (lambda: DenseUpsampleNeck((8, 8))([torch.zeros(1, 4, 2, 2)] * 2), r'in_channels=\[8, 8\].*\[4, 4\]'),
    ],
)
def test_backbone_and_neck_reject_invalid_settings(build_module, message):
    with pytest.raises(ValueError, match=message):
        build_module()


def test_neck_matches_concatenation_of_coarser_levels():
    neck = DenseUpsampleNeck((3, 4, 5, 6), out_channels=7).eval()
    features = [torch.rand(1, 3 + level, 16 >> level, 24 >> level) for level in range(4)]
    outputs = neck(features)
    for level in range(4):
        upsampled = [F.interpolate(coarser, scale_factor=2 << k) for k, coarser in enumerate(outputs[level + 1 :])]
        kernel = torch.cat([conv.weight for conv in (neck.laterals[level], *neck.joins[level])], 1)
        expected = neck.mixers[level](F.conv2d(torch.cat([features[level], *upsampled], 1), kernel))
        torch.testing.assert_close(outputs[level], expected)


@pytest.mark.parametrize('config', [DEFAULT_CONFIG, PAPER_CONFIG, ROOT / 'configs/tiny_yolo/tiny-yolo_dota.py'])
def test_switch_to_deploy_preserves_outputs(config):
    model, images = build_model(config), torch.randn(2, 3, 70, 90)
    for _ in range(20):  # updates the running statistics
        model(images)
    expected = model.eval()(images)
    switch_to_deploy(switch_to_deploy(model))
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
    torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize('bgr_to_rgb', [False, True])
def test_preprocessor_matches_mmdet(bgr_to_rgb):
    settings = dict(mean=[100, 110, 120], std=[50, 60, 70], bgr_to_rgb=bgr_to_rgb, pad_size_divisor=32)
    images = [torch.randint(256, (3, *size), dtype=torch.uint8) for size in ((30, 64), (33, 20), (64, 64))]
    actual, expected = (
        preprocessor_class(**settings)(dict(inputs=images, data_samples=[DetDataSample() for _ in images]))
        for preprocessor_class in (ChannelsLastPreprocessor, DetDataPreprocessor)
    )
    torch.testing.assert_close(actual['inputs'], expected['inputs'])
    assert actual['inputs'].is_contiguous(memory_format=torch.channels_last)
    assert [sample.metainfo for sample in actual['data_samples']] == [
        sample.metainfo for sample in expected['data_samples']
    ]
