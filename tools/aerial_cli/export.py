"""Write a model as one ONNX file with standard operators, and verify it against torch."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from .options import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument('--out', type=Path, required=True, metavar='FILE.onnx', help='the output file')
    parser.add_argument('--no-fusion', action='store_true', help='omit the temporal fusion, which only video uses')
    parser.add_argument(
        '--int8', nargs='+', metavar='IMAGES', help='quantize to INT8, calibrated on these images or directories'
    )
    parser.add_argument(
        '--score', type=Path, metavar='DATA', help="compare the export's AP50 with torch's on this dataset"
    )


def run(args: argparse.Namespace) -> None:
    from aerial_plugin import InputError
    from aerial_plugin.apis.export.exporter import export_model
    from aerial_plugin.fileio.video import is_video
    from aerial_plugin.inference.sources import find_media

    images = [path for path in find_media(args.int8 or ()) if not is_video(path)]
    if args.int8 and not images:
        raise InputError(f'--int8 requires still images, got only videos in {" ".join(args.int8)}')
    match_fraction, comparison = export_model(args.model, args.config, args.out, not args.no_fusion, images, args.score)
    megabytes = args.out.stat().st_size / 1e6
    print(f"Wrote {args.out} ({megabytes:.1f} MB). In float32 it reproduced {match_fraction:.0%} of torch's boxes.")
    if comparison is None:
        return
    torch_ap50, export_ap50, num_images = comparison
    if math.isnan(torch_ap50):
        print(f'The change in AP50 is undefined: the {num_images} images contain no objects.')
    else:
        source = 'labeled images' if args.score else "images, with torch's boxes as ground truth (see --score)"
        values = f'{100 * torch_ap50:.1f} in torch, {100 * export_ap50:.1f} exported'
        print(f'AP50 on {num_images} {source}: {values} ({100 * (export_ap50 - torch_ap50):+.1f}).')
