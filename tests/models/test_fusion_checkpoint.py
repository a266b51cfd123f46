import pytest
import torch
from mmengine.runner.checkpoint import load_state_dict

from aerial_plugin.fileio.checkpoint import read_checkpoint
from aerial_plugin.models import TemporalDetector
from aerial_plugin.utils.resources import find_model

# The layers' names in version 0.5.0 and now, in parameter order.
LAYER_NAMES = {'looks': 'appearance_fc', 'facts': 'motion_fc', 'mixer': 'hidden_fc', 'verdicts': 'output_fc'}


@pytest.mark.parametrize('load_weights', [torch.nn.Module.load_state_dict, load_state_dict], ids=['torch', 'mmengine'])
def test_fusion_loads_0_5_0_keys_in_same_parameter_order(load_weights):
    stored, _ = read_checkpoint(find_model('vehicles-permissive'))
    stored_keys = list(stored)
    model = TemporalDetector(dict(checkpoint='vehicles-permissive'))
    load_weights(model, stored, strict=True)

    fusion = model.fusion.method
    for old_name, name in LAYER_NAMES.items():
        expected = {key: stored[f'fusion.method.judge.{old_name}.{key}'].float() for key in ('weight', 'bias')}
        torch.testing.assert_close(dict(getattr(fusion.classifier, name).state_dict()), expected, atol=0, rtol=0)
    # An optimizer's state is positional.
    expected_parameters = [value.float() for key, value in stored.items() if key.startswith('fusion.')]
    torch.testing.assert_close(list(fusion.parameters()), expected_parameters, atol=0, rtol=0)
    assert list(stored) == stored_keys
