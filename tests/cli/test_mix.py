"""configs/mix/ through mmrotate's and mmdet's own scripts, on synthetic copies of DOTA and COCO."""

import multiprocessing

import pytest
import torch
from helpers import ROOT, shrink_inputs
from mmdet.models import RetinaHead
from mmengine import Config
from mmengine.registry import DefaultScope
from stock_tools import get_mim_directory, write_stock_datasets

from aerial_cli.main import main
from aerial_plugin import InputError
from aerial_plugin.engine.hooks.compatibility import check_box_type
from aerial_plugin.fileio.settings import drop_initial_weights, iter_config_nodes

CONFIG_NAMES = sorted(path.stem for path in (ROOT / 'configs/mix').glob('*.py'))
TOOLS = {package: get_mim_directory(package) / 'tools' for package in ('mmdet', 'mmrotate')}
RUN_SCRIPT = """
import gc, os, runpy, sys, yapf
gc.freeze()
yapf.yapflib.yapf_api.FormatCode = lambda text, **_: (text, False)  # as in conftest.py
os.chdir(directory)
log = open(log_path, 'w')
for stream in (1, 2):
    os.dup2(log.fileno(), stream)
assert 'aerial_plugin' not in sys.modules
sys.argv = argv
runpy.run_path(argv[0], run_name='__main__')
"""


@pytest.fixture(scope='module')
def data_directory(tmp_path_factory, scene):
    data_directory = tmp_path_factory.mktemp('mix')
    write_stock_datasets(data_directory, scene.image[:128, :128])
    return data_directory


def write_small_config(name, path, **overrides):
    cfg = Config.fromfile(ROOT / f'configs/mix/{name}.py').to_dict()
    drop_initial_weights(cfg['model'])  # which would be downloaded
    shrink_inputs(cfg)
    if cfg['model']['type'] == 'UFPDetector':
        cfg['model']['test_cfg'] = dict(score_thr=0, coarse_thr=0)
    for node in iter_config_nodes(cfg['model']):  # CocoMetric logs no mAP without a box
        node.update({key: 0 for key in ('score_thr',) if key in node})
    cfg = Config(dict(cfg, val_cfg=None, val_dataloader=None, val_evaluator=None))
    short_schedule = {
        'train_cfg.max_epochs': 1,
        'param_scheduler': None,
        'default_hooks.checkpoint.save_optimizer': False,
    }
    cfg.merge_from_dict({**short_schedule, **overrides})
    if cfg.test_evaluator.type.endswith('DOTAMetric'):  # it takes ten seconds to start its workers
        cfg.test_evaluator = dict(type='AerialMetric')
    cfg.dump(path)
    return cfg.default_scope


def run_script(directory, *argv):
    """Run a script in a new process, forked from one that has imported OpenMMLab but not the plugin."""
    context, log_path = multiprocessing.get_context('forkserver'), directory / 'script.log'
    context.set_forkserver_preload(['mmdet.apis', 'mmdet.engine', 'mmrotate.models', 'mmrotate.datasets'])
    variables = dict(directory=directory, log_path=log_path, argv=list(map(str, argv)))
    process = context.Process(target=exec, args=(RUN_SCRIPT, variables))
    process.start()
    process.join()
    assert process.exitcode == 0, log_path.read_text()[-3000:]
    return log_path.read_text()


@pytest.mark.parametrize('name', CONFIG_NAMES)
def test_stock_scripts_train_and_test_a_mixed_config(name, data_directory):
    """Train under the scope of the config's base, and test with the scope and script of the other library."""
    config, checkpoint = f'{name}.py', data_directory / name / 'epoch_1.pth'
    scope = write_small_config(name, data_directory / config)
    (other_scope,) = set(TOOLS) - {scope}
    run_script(data_directory, TOOLS[scope] / 'train.py', config, '--work-dir', name)
    options = '--cfg-options', f'default_scope={other_scope}', '--work-dir', name
    log = run_script(data_directory, TOOLS[other_scope] / 'test.py', config, checkpoint, *options)
    checkpoint.unlink()
    assert 'Epoch(test)' in log and 'mAP' in log and 'not match' not in log


@pytest.mark.parametrize(
    'name, overrides, message',
    [
        (
            'tiny-backbone_rotated-fcos_dota',
            {'model.neck.in_channels': [8, 8, 8, 8]},
            'model.neck.in_channels is [8, 8, 8, 8], but input feature channels are [32, 48, 96, 128]',
        ),
        ('tiny-backbone_rotated-fcos_dota', {'model.neck.out_channels': 64}, 'model.bbox_head.in_channels is 256'),
        (
            'tiny-backbone_rotated-retinanet_dota',
            {'model.neck.start_level': 0, 'model.neck.add_extra_convs': False},
            'model.bbox_head has strides=[8, 16, 32, 64, 128], but input feature strides are [4, 8, 16, 32, 64]',
        ),
        ('angle-head_cspnext_dota', {'model.bbox_head.in_channels': 64}, 'model.bbox_head.in_channels is [64, 64, 64]'),
        (
            'tiny-backbone_rotated-retinanet_dota',
            {'train_dataloader.dataset.pipeline.2.box_type_mapping.gt_bboxes': 'hbox'},
            "requires box_type 'rbox'",
        ),
        (
            'mp-head_gfl_coco',
            {
                'train_dataloader.dataset.pipeline': [
                    dict(type='LoadImageFromFile'),
                    dict(type='LoadAnnotations'),
                    dict(type='mmrotate.ConvertBoxType', box_type_mapping=dict(gt_bboxes='rbox')),
                    dict(type='PackDetInputs', meta_keys=()),
                ]
            },
            "requires box_type 'hbox'",
        ),
        (
            'mp-head_gfl_coco',
            {'model.neck': [dict(type='TemporalFusionNeck', mode='paper')]},
            "wrap the detector: model = dict(_delete_=True, type='TemporalDetector'",
        ),
    ],
    ids=['neck', 'head', 'strides', 'our-head', 'horizontal', 'rotated', 'fusion-as-neck'],
)
def test_parts_check_names_the_incorrect_setting(
    name, overrides, message, data_directory, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(data_directory)
    write_small_config(name, tmp_path / 'invalid.py', **overrides)
    assert main(['train', str(tmp_path / 'invalid.py'), '--work-dir', str(tmp_path)]) == 2
    assert message in capsys.readouterr().err


def test_check_box_type_accepts_any_type_for_a_custom_head():
    with DefaultScope.overwrite_default_scope('mmdet'):
        model = torch.nn.ModuleDict(dict(bbox_head=RetinaHead(1, 8)))
    with pytest.raises(InputError, match='hbox'):
        check_box_type(model, 5)
    model.bbox_head.__class__ = type('CustomHead', (RetinaHead,), dict(__module__='mine'))
    check_box_type(model, 5)
