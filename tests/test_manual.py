"""The manual's commands and snippets, on small synthetic substitutes for the reader's files."""

import re
import shlex
import shutil
from fractions import Fraction

import numpy as np
import pytest
import rasterio
import torch
from helpers import ROOT, build_model, write_frames
from mmengine import Config
from mmengine.registry import HOOKS, METRICS, MODELS

from aerial_cli.main import main
from aerial_plugin.fileio.images import write_image
from aerial_plugin.fileio.video import Timing, VideoWriter
from aerial_plugin.utils.resources import find_model

PAGES = [ROOT / 'README.md', *sorted((ROOT / 'docs').glob('*.md'))]
CARDS = sorted([*ROOT.glob('configs/*/README.md'), *ROOT.glob('aerial_plugin/weights/*.md')])
# These have no command, or only installation and measurements on real data.
UNRUN_PAGES = ('architecture', 'benchmarks', 'install', 'papers')
RUN_PAGES = [page for page in PAGES if page.stem not in UNRUN_PAGES]
SUBSTITUTIONS = {
    r'python tools/(\w+)\.py': lambda match: f'aerial {match[1].replace("_", "-")}',
    r'=/data/': '=data/',
    r'iter_2000': 'iter_2',
    r'=FILE': '=vehicles',
    r'num_classes=5': 'num_classes=1',
    r'--train-minutes 30': '--train-minutes 0.005',
    r'dota.py my.pth': 'dota.py untrained.pth',
    r' > \S+': '',
}
SHORT_TRAINING_OPTIONS = ['train_cfg.max_iters=2', 'train_cfg.val_interval=2', 'train_dataloader.batch_size=2']
SHORT_TIMING_OPTIONS = ['--rounds', '1', '--size', '64', '64']
SMALL_DATASET_OPTIONS = [f'{loader}_dataloader.dataset.num_images=2' for loader in ('train', 'val', 'test')]


@pytest.fixture(scope='module')
def input_directory(tmp_path_factory, clip):
    root = tmp_path_factory.mktemp('reader')
    short_clip = clip._replace(frames=clip.frames[:6])
    for directory in ('photos', 'flight', 'flights/1', 'frames', 'unlabelled/images', 'data/DOTA/test/images'):
        for name, frame in zip('ab', clip.frames):
            write_image(root / directory / f'{name}.jpg', frame)
    for directory in ('my-labels', 'data/mine/train', 'data/mine/val', 'data/hit-uav/train', 'data/hit-uav/val'):
        write_frames(root / directory, 'a', short_clip)
        for labels in (root / directory).rglob('*.txt') if 'hit-uav' in directory else ():
            labels.write_text(labels.read_text().replace('vehicle', 'person', 1).replace('vehicle', 'bicycle', 1))
        for path in list((root / directory).glob('*/a/frame*')):
            path.rename(path.parent.with_name(path.name.replace('frame', 'photo')))
    with VideoWriter(root / 'flight.mp4') as writer:
        for index, frame in enumerate(short_clip.frames):
            writer.write(frame, Timing(index / 25, Fraction(25)))
    georeference = dict(crs='EPSG:32633', transform=rasterio.Affine(0.14, 0, 500_000, 0, -0.14, 0))
    with rasterio.open(root / 'map.tif', 'w', 'GTiff', 320, 256, 3, dtype='uint8', **georeference) as file:
        file.write(np.moveaxis(clip.frames[0][..., ::-1], 2, 0))
    (root / 'work_dirs/my-run').mkdir(parents=True)
    shutil.copy(find_model('synthetic'), root / 'work_dirs/my-run/iter_12000.pth')
    shutil.copy(find_model('vehicles'), root / 'my.pth')
    dota = dict(classes=Config.fromfile(ROOT / 'configs/tiny_yolo/tiny-yolo_dota.py').classes)
    weights = build_model(ROOT / 'configs/tiny_yolo/tiny-yolo_dota.py').state_dict()
    torch.save(dict(state_dict=weights, meta=dict(dataset_meta=dota)), root / 'untrained.pth')
    return root


def run_command(line):
    """Run the line if it is a command of ours, and return whether it was."""
    for pattern, replacement in SUBSTITUTIONS.items():
        line = re.sub(pattern, replacement, line)
    program, *words = shlex.split(line, comments=True)
    if program != 'aerial':
        return False
    options = SHORT_TRAINING_OPTIONS * (words[0] == 'train') + SMALL_DATASET_OPTIONS * ('_synthetic.py' in line)
    words += ['--cfg-options', *options] * bool(options) + SHORT_TIMING_OPTIONS * (words[0] == 'benchmark')
    assert main(words) == 0, line
    return True


def run_snippet(code):
    if code.startswith(('import ', 'from ')):
        exec(code, {})
        return
    cfg = Config.fromstring(code.replace("'./", f"'{ROOT}/configs/"), '.py')
    assert all(name in MODELS or name in HOOKS or name in METRICS for name in re.findall(r"type='(\w+)'", code))
    if 'mmrotate::' in code.splitlines()[0]:
        assert MODELS.build(cfg.model).backbone.out_channels == cfg.model.neck.in_channels


@pytest.mark.parametrize('page', RUN_PAGES, ids=lambda page: page.stem)
def test_doc_page_runs_from_top_to_bottom(page, input_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path / 'reader'))
    run_count = 0
    for language, code in re.findall(r'```(bash|python)\n(.*?)```', page.read_text(encoding='utf-8'), re.DOTALL):
        if language == 'python':
            run_snippet(code)
            run_count += 1
        else:
            run_count += sum(map(run_command, code.replace('\\\n', '').splitlines()))
    assert run_count > 0


@pytest.mark.parametrize('page', [*PAGES, *CARDS], ids=lambda page: str(page.relative_to(ROOT)))
def test_doc_links_resolve(page):
    text = page.read_text(encoding='utf-8')
    for name, anchor in re.findall(r'\]\(([^)#]*)#?([^)]*)\)', text):
        target = page.parent / name if name else page
        assert target.exists(), name
        titles = re.findall(r'^#+ (.*)', target.read_text(encoding='utf-8'), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r'[^\w -]', '', title).lower().replace(' ', '-') for title in titles]
    for name in re.findall(r'`((?:ops|models|engine|inference|predictors|apis)/[\w/]+\.py)`', text):
        assert (ROOT / 'aerial_plugin' / name).exists()
