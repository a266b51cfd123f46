"""Run the default model on synthetic scenes, score it against the ground truth, and write a fusion video."""

from __future__ import annotations

import argparse
from pathlib import Path

from .termination import interrupt_on_termination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--out', type=Path, default=Path('out/demo'), metavar='DIR', help='default: out/demo')


@interrupt_on_termination()
def run(args: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.table import Table

    from aerial_plugin.apis.demo import run_demo, write_fusion_demo

    table = Table('scene', 'vehicles', 'found', 'missed', 'false', 'mean IoU', title='Synthetic scenes')
    for name, matches in run_demo(args.out).items():
        counts = matches.labels, matches.hits, matches.labels - matches.hits, matches.detections - matches.hits
        table.add_row(name, *map(str, counts), f'{matches.mean_iou:.2f}')
    Console().print(table)
    print(f'Visualizations and detections.jsonl: {args.out}')
    write_fusion_demo(args.out / 'fusion.mp4')
    print(f'A video without and with fusion: {args.out / "fusion.mp4"}')
