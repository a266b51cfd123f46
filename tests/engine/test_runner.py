import pytest
from helpers import DEFAULT_CONFIG, ROOT, SYNTHETIC_CONFIG, format_dota_row, write_split
from mmengine import Config
from mmengine.registry import RUNNERS

from aerial_plugin import InputError
from aerial_plugin.engine.runner import build_runner, load_config

OWN_DATA_CONFIG = ROOT / 'configs/own_data.py'
# A user's copy of own_data.py from release 0.5.0, which sets data_root only at the top level.
OWN_DATA_COPY = f'_base_ = {str(ROOT / "configs/_base_/fine-tune.py")!r}\ndata_root = "mine"\n'


@pytest.fixture(params=['ours', 'stock'])
def resolve(request, tmp_path):
    """Return a function from a config file and options to the config that our tools, or the stock ones, run."""

    def resolve_like_stock_tools(path, options):
        cfg = Config.fromfile(path)
        cfg.merge_from_dict(dict(options, work_dir=str(tmp_path / 'run')))
        return RUNNERS.build(cfg).cfg

    return load_config if request.param == 'ours' else resolve_like_stock_tools


def get_data_roots(cfg):
    return [cfg[f'{split}_dataloader'].dataset.data_root for split in ('train', 'val', 'test')]


@pytest.mark.parametrize(
    'text, options, expected',
    [
        ('', {}, ['mine'] * 3),
        ('test_dataloader = dict(dataset=dict(data_root="other"))', {}, ['mine', 'mine', 'other']),
        ('test_dataloader = dict(dataset=dict(data_root="other"))', dict(data_root='a/b'), ['a/b'] * 3),
        ('', {'data_root': 'data/mine', 'val_dataloader.dataset.data_root': 'b'}, ['data/mine', 'b', 'data/mine']),
        ('val_dataloader = dict(dataset=dict(data_root="mine/v"))', dict(data_root='a'), ['a', 'a/v', 'a']),
    ],
)
def test_data_root_moves_every_split(resolve, tmp_path, text, options, expected):
    (tmp_path / 'c.py').write_text(OWN_DATA_COPY + text)
    assert get_data_roots(resolve(tmp_path / 'c.py', options)) == expected


def test_data_root_moves_annotation_paths_derived_from_it(tmp_path):
    (tmp_path / 'c.py').write_text(
        "data_root = 'data/a/'\n"
        "train_dataloader = dict(dataset=dict(dataset=dict(data_root=data_root, ann_file='x.json')))\n"
        "val_evaluator = dict(ann_file=data_root + 'val.json')\n"
    )
    cfg = load_config(tmp_path / 'c.py', dict(data_root='b'))
    assert cfg.train_dataloader.dataset.dataset == dict(data_root='b/', ann_file='x.json')
    assert cfg.val_evaluator.ann_file == 'b/val.json'


@pytest.mark.parametrize('source', ['file', 'options'])
@pytest.mark.parametrize(
    'key, expected', [('dataroot', 'data_root'), ('max_iters', 'train_cfg.max_iters'), ('load_form', 'load_from')]
)
def test_misspelled_key_is_rejected_with_the_nearest_valid_key(resolve, tmp_path, source, key, expected):
    (tmp_path / 'c.py').write_text(OWN_DATA_COPY + f'{key} = 5  # sets {key}\n' * (source == 'file'))
    with pytest.raises(InputError, match=f"'{key}'; the nearest valid key is '{expected}'"):
        resolve(tmp_path / 'c.py', {key: 5} if source == 'options' else {})


def test_misspelled_assigner_is_rejected_and_stock_train_cfg_keys_are_not(resolve):
    resolve(DEFAULT_CONFIG, {'model.train_cfg.pos_weight': -1})
    with pytest.raises(InputError, match="'asigner'; the nearest valid key is 'assigner'"):
        resolve(DEFAULT_CONFIG, {'model.train_cfg.asigner.topk': 1})


def test_option_that_sets_a_config_variable_is_rejected():
    with pytest.raises(InputError, match="'data.val_share' has no effect, since 'data' is a variable"):
        load_config(OWN_DATA_CONFIG, {'data.val_share': 0.5})


def test_config_variables_are_not_taken_for_misspelled_keys(tmp_path):
    (tmp_path / 'c.py').write_text(OWN_DATA_COPY + 'max_iters = 7\nauthor = "a"\ntrain_cfg = dict(max_iters=max_iters)')
    load_config(tmp_path / 'c.py').dump(tmp_path / 'dumped.py')
    assert load_config(tmp_path / 'dumped.py').train_cfg.max_iters == 7


def test_auto_num_classes_comes_from_the_data_in_training_and_from_the_checkpoint_in_testing(tmp_path):
    write_split(tmp_path / 'train', {'a.jpg': format_dota_row('car') + format_dota_row('bus')})
    write_split(tmp_path / 'val', {'a.jpg': format_dota_row('car')})
    options = {'data_root': tmp_path, 'test_dataloader.dataset.metainfo.classes': ('car',)}
    runners = [build_runner(load_config(OWN_DATA_CONFIG, options), tmp_path / 'run', 'none') for _ in range(2)]
    runners[1].test()
    assert [runner.model.bbox_head.num_classes for runner in runners] == [2, 1]


def test_train_rejects_a_class_count_mismatch(tmp_path):
    write_split(tmp_path / 'train', {'a.jpg': format_dota_row('car')})
    write_split(tmp_path / 'val', {'a.jpg': format_dota_row('bus')})
    runner = build_runner(load_config(DEFAULT_CONFIG, dict(data_root=tmp_path)), tmp_path / 'run', 'none')
    with pytest.raises(InputError, match=r"num_classes=3.*2 classes: \('bus', 'car'\)"):
        runner.train()


def test_test_rejects_classes_in_another_order(tmp_path):
    write_split(
        tmp_path / 'val', {'a.jpg': format_dota_row('person') + format_dota_row('vehicle') + format_dota_row('zebra')}
    )
    cfg = load_config(DEFAULT_CONFIG, dict(data_root=tmp_path, load_from='hit-uav'))
    with pytest.raises(InputError, match='trained on the classes'):
        build_runner(cfg, tmp_path / 'run', 'none').test()


def test_model_overfits_a_few_synthetic_images(tmp_path):
    cfg = load_config(SYNTHETIC_CONFIG, {'data_root': tmp_path, 'train_cfg.max_iters': 150})
    for loader in (cfg.train_dataloader, cfg.val_dataloader):
        loader.update(batch_size=4, num_workers=0)
        loader.dataset.update(num_images=4, first_seed=0, size=(192, 160), pipeline=cfg.test_pipeline)
    runner = build_runner(cfg, tmp_path / 'run', 'none')
    runner.train()
    assert runner.message_hub.get_scalar('val/aerial/AP50').current() > 0.9
