import os
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from helpers import DEFAULT_CONFIG, ROOT

from aerial_cli.main import main
from aerial_plugin.datasets.synthetic import write_scenes
from aerial_plugin.fileio.checkpoint import read_checkpoint
from aerial_plugin.utils.resources import find_model

# After the first checkpoint, this sets a file size limit, so that the kernel kills the process during the next save.
KILL_HOOK = """
import resource, signal
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class KillHook(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch):
        if runner.iter == 2:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
"""
# The config with which release 0.5.0 wrote iter_2-0.5.0.pth.
NARROW_MODEL = """
_base_ = {base!r}
model = dict(
    backbone=dict(arch=dict(stem=(4,), widths=(8, 8, 8, 8), depths=(1, 1, 1, 1)), out_indices=(0,)),
    neck=None,
    bbox_head=dict(num_classes=1, in_channels=8, strides=(4,)),
)
data = dict(data_root='data', metainfo=dict(classes=('vehicle',)))
train_dataloader = dict(batch_size=1, num_workers=0, persistent_workers=False, dataset=data)
val_dataloader = val_evaluator = val_cfg = None
train_cfg = dict(max_iters=4)
default_hooks = dict(checkpoint=dict(interval=2))
"""


@pytest.fixture
def command(tmp_path):
    write_scenes(tmp_path / 'data', range(5), (200, 150))
    options = f'data_root={tmp_path}/data', 'train_dataloader.batch_size=1', 'train_dataloader.num_workers=0'
    return [
        'train',
        str(ROOT / 'configs/own_data.py'),
        '--resume',
        '--work-dir',
        str(tmp_path),
        '--cfg-options',
        *options,
    ]


def test_resume_skips_a_checkpoint_truncated_by_a_kill(command, tmp_path):
    (tmp_path / 'kill_hook.py').write_text(KILL_HOOK)
    command += (
        'train_cfg.max_iters=5',
        'default_hooks.checkpoint.interval=2',
        'default_hooks.checkpoint.max_keep_ckpts=1',
    )
    kill_options = 'custom_imports.imports=[aerial_plugin,kill_hook]', 'custom_hooks.0.type=KillHook'
    environment = dict(os.environ, PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))
    killed = subprocess.run(
        [sys.executable, '-m', 'aerial_cli', *command, *kill_options], env=environment, capture_output=True
    )
    assert killed.returncode == -signal.SIGXFSZ and (tmp_path / 'iter_4.pth').stat().st_size == 1 << 20
    (tmp_path / 'last_checkpoint').write_text('')  # as if it had been truncated too
    complete_weights = read_checkpoint(tmp_path / 'iter_2.pth')[0]
    assert main(command) == 0
    weights, meta = read_checkpoint(tmp_path / 'iter_5.pth')
    counter_key = 'neck.mixers.0.0.norm.num_batches_tracked'
    assert meta['iter'] == 5 and weights[counter_key] == complete_weights[counter_key] + 3
    assert 'resumed epoch: 0, iter: 2' in max(tmp_path.glob('*/*.log')).read_text()


def test_resume_without_a_complete_checkpoint_starts_from_load_from(command, tmp_path):
    (tmp_path / 'iter_1.pth').write_bytes(b'PK\x03\x04')
    assert main([*command, 'train_cfg.max_iters=1']) == 0
    actual, expected = (read_checkpoint(path)[0] for path in (tmp_path / 'iter_1.pth', find_model('vehicles')))
    name = 'backbone.stem.0.conv.weight'
    torch.testing.assert_close(actual[name], expected[name].float(), atol=1e-3, rtol=0)


def test_train_resumes_checkpoint_of_release_0_5_0(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path / 'data/train', range(2), (200, 150))
    (tmp_path / 'narrow.py').write_text(NARROW_MODEL.format(base=str(DEFAULT_CONFIG)))
    shutil.copy(ROOT / 'tests/cli/iter_2-0.5.0.pth', 'iter_2.pth')
    assert main(['train', 'narrow.py', '--resume', '--work-dir', '.']) == 0
    assert 'resumed epoch: 0, iter: 2' in max(tmp_path.glob('*/*.log')).read_text()
    checkpoint = torch.load('iter_4.pth', weights_only=False)
    assert checkpoint['state_dict']['backbone.stem.0.norm.num_batches_tracked'] == 4
    # AdamW's step counter_key would be 2 if the optimizer state had been dropped.
    assert max(state['step'] for state in checkpoint['optimizer']['state'].values()) == 4
