"""Fit anchors to a config's training boxes by k-means, and print the setting."""

from __future__ import annotations

import argparse

from .options import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument('--levels', type=int, default=4, help='number of feature levels (default 4)')
    parser.add_argument('--per-level', type=int, default=3, help='anchors per level (default 3)')
    parser.add_argument('--samples', type=int, default=1000, help='number of augmented samples (default 1000)')


def run(args: argparse.Namespace) -> None:
    from aerial_plugin.apis.analysis.anchors import fit_anchors, sample_box_sizes
    from aerial_plugin.engine.runner import load_config

    sizes_wh = sample_box_sizes(load_config(args.config, args.cfg_options), args.samples)
    anchors, mean_iou = fit_anchors(sizes_wh, args.levels, args.per_level)
    print(f'# {len(sizes_wh)} boxes; mean IoU with the nearest anchor: {mean_iou:.3f}\nanchors = {anchors}')
