"""Reduce a training checkpoint to the weights and settings that inference needs."""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('checkpoint', help='a training checkpoint')
    parser.add_argument('out', type=Path, help='the file to write')
    parser.add_argument('--config', type=Path, help="store this config's model settings instead of the checkpoint's")


def run(args: argparse.Namespace) -> None:
    from aerial_plugin.apis.publishing import publish_checkpoint
    from aerial_plugin.utils.resources import find_model

    publish_checkpoint(find_model(args.checkpoint), args.out, args.config)
    print(f'Wrote {args.out} ({args.out.stat().st_size / 1e6:.1f} MB)')
