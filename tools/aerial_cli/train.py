"""Train a detector."""

from __future__ import annotations

import argparse

from .options import add_runner_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_runner_arguments(parser)
    parser.add_argument(
        '--resume',
        nargs='?',
        const='auto',
        metavar='FILE',
        help='resume from FILE, or from the latest checkpoint in --work-dir',
    )
    parser.add_argument(
        '--auto-scale-lr', action='store_true', help="scale the learning rate by the config's auto_scale_lr"
    )


def run(args: argparse.Namespace) -> None:
    from aerial_plugin.engine import runner as engine

    cfg = engine.load_config(args.config, args.cfg_options)
    if args.amp:
        engine.enable_amp(cfg)
    if args.auto_scale_lr:
        engine.enable_lr_scaling(cfg)
    if args.resume == 'auto':
        cfg.resume = 'auto'
    elif args.resume:
        cfg.resume, cfg.load_from = True, args.resume
    runner = engine.build_runner(cfg, args.work_dir, args.launcher, args.show_dir)
    runner.train()
    if args.show_dir:
        runner.test()
    engine.leave_process_group()
