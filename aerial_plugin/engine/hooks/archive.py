"""Preparation of the work directory for a training run."""

from __future__ import annotations

import shutil
from itertools import count
from pathlib import Path

from mmengine.dist import barrier, is_main_process
from mmengine.hooks import CheckpointHook, Hook
from mmengine.runner import Runner

from ...fileio.settings import has_type, iter_config_nodes
from ..checkpoints import find_latest_valid_checkpoint, get_checkpoint_directory, list_checkpoints


class ArchiveRunHook(Hook):
    """Moves an earlier run's checkpoints and config to ``run_1/``, ``run_2/`` and so on, and writes this run's config.

    That config names the classes, so that mmdet's ``init_detector`` needs no data.

    Args:
        resume_from: The checkpoint that the run resumes from. If it is the directory's latest, nothing is moved.
    """

    priority = 'LOWEST'  # a run that another hook rejects moves nothing

    def __init__(self, resume_from: str | None) -> None:
        self.resume_from = Path(resume_from).resolve() if resume_from else None

    def before_train(self, runner: Runner) -> None:
        barrier()  # every rank must have read load_from, which may be among the moved files
        if not is_main_process():
            return
        cfg = runner.cfg
        config_path = Path(runner.work_dir, Path(cfg.filename or 'config.py').name)
        is_source = config_path.resolve() == Path(cfg.filename or '').resolve()
        latest = find_latest_valid_checkpoint(cfg) if self.resume_from else None
        if not latest or latest.resolve() != self.resume_from:
            self._archive_run(runner, [] if is_source else [config_path])
        classes = getattr(runner.train_dataloader.dataset, 'metainfo', {}).get('classes')
        for node in iter_config_nodes(cfg.get('test_dataloader')):
            if classes and has_type(node, 'AerialDataset'):
                node['metainfo'] = {'classes': classes, **(node.get('metainfo') or {})}
        if not is_source:
            cfg.dump(config_path)

    def _archive_run(self, runner: Runner, config_paths: list[Path]) -> None:
        for hook in runner.hooks:
            if isinstance(hook, CheckpointHook):  # it would delete the best checkpoint of the resumed run
                hook.best_ckpt_path = None
                hook.best_ckpt_path_dict = dict.fromkeys(getattr(hook, 'best_ckpt_path_dict', ()))
        directory = get_checkpoint_directory(runner.cfg)
        paths = [*list_checkpoints(runner.cfg), *directory.glob('best_*.pth')]
        if not paths:
            return
        archive = next(path for path in (directory / f'run_{index}' for index in count(1)) if not path.exists())
        archive.mkdir()
        for path in filter(Path.exists, dict.fromkeys([*paths, *config_paths])):
            # The resumed checkpoint also starts this run, which may be interrupted before it saves another.
            (shutil.copy2 if path.resolve() == self.resume_from else shutil.move)(path, archive)
        Path(runner.work_dir, 'last_checkpoint').unlink(missing_ok=True)
        runner.logger.warning(f'Moved the checkpoints of the earlier run to {archive}')
