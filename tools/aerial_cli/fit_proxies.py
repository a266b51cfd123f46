"""Estimate each class's number of proxies by DBSCAN on a trained detector's features, and print the setting."""

from __future__ import annotations

import argparse
from pathlib import Path

from .options import add_config_arguments, build_positive_type


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument('checkpoint', help="a checkpoint of the config, or a bundled model's name")
    parser.add_argument(
        '--samples', type=build_positive_type(int), default=500, help='number of training images (default 500)'
    )
    parser.add_argument(
        '--plot', type=Path, metavar='FILE.png', help='plot a t-SNE of features and proxies, and the proxy usage'
    )


def run(args: argparse.Namespace) -> None:
    from mmengine.device import get_device

    from aerial_plugin import InputError
    from aerial_plugin.apis.analysis.proxies import analyze_classes
    from aerial_plugin.apis.analysis.proxy_plot import plot_proxies
    from aerial_plugin.engine.runner import load_config

    if args.plot and args.plot.suffix.lower() not in ('.png', '.pdf', '.svg'):
        raise InputError(f'--plot must end in .png, .pdf or .svg, got {args.plot}')
    classes = analyze_classes(load_config(args.config, args.cfg_options), args.checkpoint, args.samples, get_device())
    for entry in classes:
        usage = ' '.join(f'{fraction:.0%}' for fraction in entry.usage)
        print(f'# {entry.name!r}: {len(entry.features)} features, {entry.num_modes} modes; proxy usage: {usage}')
    print(f'num_proxies = {[entry.num_modes for entry in classes]}', flush=True)
    if args.plot:
        plot_proxies(args.plot, classes)
