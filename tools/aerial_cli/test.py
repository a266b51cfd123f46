"""Evaluate a checkpoint or an ONNX export on a config's test set."""

from __future__ import annotations

import argparse
from pathlib import Path

from .options import add_runner_arguments, add_runtime_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_runner_arguments(parser)
    parser.add_argument(
        'checkpoint',
        nargs='?',
        help="a checkpoint, an .onnx file or a bundled model's name; optional if the config's detectors name theirs",
    )
    parser.add_argument('--out', type=Path, metavar='FILE.pkl', help="save the predictions, for mmdet's analysis tools")
    parser.add_argument(
        '--submission', type=Path, metavar='DIR', help="write the files that the benchmark's server accepts"
    )
    parser.add_argument(
        '--plots', type=Path, metavar='DIR', help='draw precision-recall curves and the confusion matrix'
    )
    add_runtime_argument(parser)


def run(args: argparse.Namespace) -> None:
    from mmengine.evaluator import DumpResults

    from aerial_plugin import InputError
    from aerial_plugin.engine import runner as engine
    from aerial_plugin.fileio.onnx_file import is_onnx
    from aerial_plugin.inference.onnx_detector import configure_onnx_test

    if args.out and args.out.suffix not in ('.pkl', '.pickle'):
        raise InputError(f'--out must end in .pkl, got {args.out}')
    cfg = engine.load_config(args.config, args.cfg_options)
    if is_export := bool(args.checkpoint and is_onnx(args.checkpoint)):
        if args.launcher != 'none':
            raise InputError(f'an .onnx file requires --launcher none, got {args.launcher}')
        configure_onnx_test(cfg, args.checkpoint, args.runtime, float32=not args.amp)
    elif args.runtime:
        raise InputError(f'--runtime requires an .onnx file, got {args.checkpoint}')
    else:
        engine.configure_test_weights(cfg, args.checkpoint)
    if args.submission:
        engine.set_metric_option(cfg, '--submission', submission_dir=str(args.submission))
    if args.plots:
        engine.set_metric_option(cfg, '--plots', plots_dir=str(args.plots))
    runner = engine.build_runner(cfg, args.work_dir, args.launcher, args.show_dir)
    if args.out:
        runner.test_evaluator.metrics.append(DumpResults(str(args.out)))
    with engine.get_inference_autocast(runner.model, args.amp and not is_export):
        runner.test()
    engine.leave_process_group()
