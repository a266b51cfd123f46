"""Two processes on loopback, through tools/dist_train.sh and dist_test.sh."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import DEFAULT_CONFIG, ROOT, write_frames, write_split

from aerial_cli.main import main
from aerial_plugin import Detector
from aerial_plugin.datasets.synthetic import write_scenes

pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason='two processes need two GPUs, or none')

ALL_COMPONENTS_CONFIG = """
_base_ = {base!r}
custom_imports = dict(imports=['aerial_plugin', 'dump_hook'])
custom_hooks = [dict(type='DumpHook')]
head = dict(num_classes=1, multi_proxy=dict(loss_boiw=dict(warmup_iters=1, refresh_interval=2)))
limits = dict(score_thr=0.0, max_per_img=20)
model = dict(coarse=dict(detector=dict(bbox_head=head, test_cfg=limits)), test_cfg=dict(limits, coarse_thr=0.0))
data = dict(metainfo=dict(classes=('vehicle',)), val_share=0)
rank_data = dict(data, data_root='rank{{{{$RANK:0}}}}', filter_cfg=dict(filter_empty_gt=False))
train_dataloader = dict(batch_size=1, dataset=dict(length=3, dataset=rank_data))
val_dataloader = test_dataloader = dict(dataset=dict(data, data_root='frames'))
val_evaluator = test_evaluator = dict(iou_thrs=0.01)
train_cfg = dict(max_iters=4)
"""
DUMP_HOOK = """
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class DumpHook(Hook):
    num_objects = 0

    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        self.num_objects += sum(len(sample.gt_instances) for sample in data_batch['data_samples'])
        torch.save(dict(runner.model.module.state_dict(), num_objects=self.num_objects), f'state{runner.rank}.pth')
"""
DEVICE_LOADER_CONFIG = """
_base_ = {base!r}
custom_imports = dict(imports=['aerial_plugin', 'batch_hook'])
custom_hooks = [dict(type='BatchHook')]
data_root = 'scenes'
model = dict(bbox_head=dict(num_classes=1))
train_dataloader = dict(batch_size=2, num_workers=0, persistent_workers=False)
train_cfg = dict(type='AerialTrainLoop', max_iters=2, cache_gb=0.1)
val_cfg = val_dataloader = val_evaluator = None
"""
BATCH_HOOK = """
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from aerial_plugin.engine.loops import AerialTrainLoop

AerialTrainLoop._DEVICE_TYPES = ('cuda', 'cpu')

@HOOKS.register_module()
class BatchHook(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch, outputs):
        weights = torch.cat([parameter.flatten() for parameter in runner.model.parameters()])
        rboxes = data_batch['data_samples'].objects.rboxes
        torch.save((data_batch['inputs'], rboxes, weights), f'batch{runner.rank}.pth')
"""


def start_script(script, *arguments, **variables):
    environment = dict(os.environ, PYTHON=sys.executable, PYTHONPATH=os.pathsep.join(['.', *sys.path]), **variables)
    command = [ROOT / 'tools' / script, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def wait_for_success(*processes):
    for process in processes:
        log = process.communicate(timeout=600)[0]
        assert process.returncode == 0, log[-4000:]


def read_metrics(directory, pattern):
    (path,) = directory.glob(pattern)
    metrics = json.loads(path.read_text().splitlines()[-1])
    return {name: value for name, value in metrics.items() if name.startswith('aerial/')}


def test_two_nodes_train_clips_ufp_and_boiw_when_one_has_no_objects(tmp_path, monkeypatch, clip):
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path / 'rank0', range(5_000_000, 5_000_002), (320, 256))
    write_split(tmp_path / 'rank1', {'a.jpg': '', 'b.jpg': ''})
    for name, length in (('a', 4), ('b', 3)):
        write_frames(tmp_path / 'frames', name, clip._replace(frames=clip.frames[:length]))
    (tmp_path / 'dump_hook.py').write_text(DUMP_HOOK)
    (tmp_path / 'all.py').write_text(
        ALL_COMPONENTS_CONFIG.format(base=str(ROOT / 'configs/ufpmp/tiny-yolo-all_own-data.py'))
    )
    # Simulate Slurm: its variables, and the command that lists a step's hosts.
    (tmp_path / 'scontrol').write_text('#!/bin/sh\n[ "$*" = "show hostnames n[1-2]" ] && printf "127.0.0.1\\nn2\\n"')
    (tmp_path / 'scontrol').chmod(0o755)
    with socket.create_server(('127.0.0.1', 0)) as probe:
        port = str(probe.getsockname()[1])
    slurm = dict(SLURM_STEP_NUM_NODES='2', SLURM_STEP_NODELIST='n[1-2]', PATH=f'{tmp_path}:{os.environ["PATH"]}')
    manual = dict(NNODES='2', NODE_RANK='1', MASTER_ADDR='127.0.0.1', CUDA_VISIBLE_DEVICES='1')
    nodes = dict(slurm, SLURM_NODEID='0'), manual
    wait_for_success(
        *(
            start_script('dist_train.sh', 'all.py', 1, '--work-dir', 'run', PORT=port, OMP_NUM_THREADS='1', **node)
            for node in nodes
        )
    )

    rank0_state, rank1_state = (torch.load(f'state{rank}.pth', 'cpu') for rank in range(2))
    assert rank0_state.pop('num_objects') > 0 == rank1_state.pop('num_objects')
    differing_keys = [name for name in rank0_state if not rank0_state[name].equal(rank1_state[name])]
    assert differing_keys and all('.running_' in name for name in differing_keys)
    boiw = {name.rpartition('.')[2]: value for name, value in rank1_state.items() if 'loss_boiw' in name}
    assert boiw['steps'] == 4 and boiw['written'] > 10 and boiw['marginals'].max() > 0.34

    wait_for_success(start_script('dist_test.sh', 'all.py', 'run/iter_4.pth', 2, '--work-dir', 'distributed'))
    monkeypatch.syspath_prepend(tmp_path)
    assert main(['test', 'all.py', 'run/iter_4.pth', '--work-dir', 'single']) == 0
    expected = read_metrics(tmp_path, 'single/*/*.json')
    assert expected['aerial/mAP'] > 0 and read_metrics(tmp_path, 'distributed/*/*.json') == pytest.approx(
        expected, abs=1e-4
    )
    assert read_metrics(tmp_path, 'run/*/vis_data/scalars.json') == pytest.approx(expected, abs=1e-4)

    results = list(Detector('run/iter_4.pth', score_thr=0.0, mode='ufp').stream(clip.frames[:3]))
    assert (
        [detections.mode for detections in results] == ['ufp'] * 3
        and np.isfinite(results[2].rboxes).all()
        and len(results[2])
    )


def test_device_loader_gives_each_rank_different_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path / 'scenes/train', range(3), (320, 256))
    (tmp_path / 'batch_hook.py').write_text(BATCH_HOOK)
    (tmp_path / 'device.py').write_text(DEVICE_LOADER_CONFIG.format(base=str(DEFAULT_CONFIG)))
    with socket.create_server(('127.0.0.1', 0)) as probe:
        port = str(probe.getsockname()[1])
    wait_for_success(start_script('dist_train.sh', 'device.py', 2, PORT=port, OMP_NUM_THREADS='1'))
    images, rboxes, weights = zip(*(torch.load(f'batch{rank}.pth', 'cpu') for rank in range(2)))
    assert (images[0] != images[1]).float().mean() > 0.5 and not rboxes[0][0].equal(rboxes[1][0])
    assert weights[0].equal(weights[1])
