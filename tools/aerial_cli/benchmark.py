"""Compare configs and ONNX files by parameters, MACs, memory, time per stage and, given weights, AP."""

from __future__ import annotations

import argparse
from pathlib import Path

from .options import add_config_options, add_runtime_argument, build_positive_type


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'configs', nargs='+', type=Path, help='config files, mmrotate::…, mmdet::… or .onnx; ratios are to the first'
    )
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument('--checkpoints', nargs='+', default=[], metavar='FILE', help='one per config, or - for none')
    weights.add_argument(
        '--train-minutes', type=build_positive_type(float), metavar='M', help='first train each for M minutes'
    )
    weights.add_argument(
        '--train-megapixels', type=build_positive_type(float), metavar='P', help='first train each on P megapixels'
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument('--image', type=Path, help='the input image for timing (default: a synthetic scene)')
    source.add_argument(
        '--size',
        type=build_positive_type(int),
        nargs=2,
        default=(640, 512),
        metavar=('W', 'H'),
        help='synthetic scene size',
    )
    parser.add_argument('--no-resize', action='store_true', help="skip the test pipelines' resizing when timing")
    parser.add_argument(
        '--batch-size', type=build_positive_type(int), default=1, help='images per timed call (default 1)'
    )
    parser.add_argument(
        '--rounds', type=build_positive_type(int), default=7, help='interleaved timing rounds (default 7)'
    )
    parser.add_argument('--amp', action='store_true', help='mixed precision: float16 on a GPU, bfloat16 on a CPU')
    add_runtime_argument(parser)
    parser.add_argument(
        '--out', type=Path, default=Path('work_dirs/benchmark'), help='output directory (default: %(default)s)'
    )
    add_config_options(parser)


def run(args: argparse.Namespace) -> None:
    from aerial_plugin.apis.benchmark.budget import Budget
    from aerial_plugin.apis.benchmark.report import RESULTS_NAME, format_table, write_results
    from aerial_plugin.apis.benchmark.runner import BenchmarkOptions, run_benchmark
    from aerial_plugin.datasets.synthetic import make_scene
    from aerial_plugin.fileio.images import check_image_size, read_image
    from aerial_plugin.fileio.onnx_file import is_onnx
    from aerial_plugin.inference.runtimes import choose_runtime

    check_image_size(args.size[0] * args.batch_size, args.size[1], 'the batch')
    options = BenchmarkOptions(
        image=read_image(args.image) if args.image else make_scene(3_000_000, tuple(args.size)).image,
        batch_size=args.batch_size,
        num_rounds=args.rounds,
        amp=args.amp,
        resize=not args.no_resize,
        budget=Budget(args.train_minutes, args.train_megapixels),
        cfg_options=args.cfg_options,
        runtime=choose_runtime(args.runtime, float32=not args.amp) if any(map(is_onnx, args.configs)) else None,
    )
    checkpoints = [None if name == '-' else name for name in args.checkpoints]
    results = run_benchmark(args.configs, checkpoints, options, args.out)
    write_results(args.out, options.describe_conditions(), results)
    print(format_table(results))
    print(f'\nRatios are medians, with their range over the rounds. All metrics: {args.out / RESULTS_NAME}')
