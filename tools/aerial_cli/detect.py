"""Detect objects in images, orthophotos, videos and streams; track and count them."""

from __future__ import annotations

import argparse
from fractions import Fraction
from pathlib import Path

from .options import add_model_arguments, add_runtime_argument
from .termination import interrupt_on_termination

EXIT_INPUT_SKIPPED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'source',
        nargs='+',
        help='images, GeoTIFFs, videos, directories or glob patterns; or one stream URL or camera index',
    )
    parser.add_argument('--out', type=Path, required=True, metavar='DIR', help='the output directory')
    add_model_arguments(parser)
    parser.add_argument(
        '--score-thr', type=float, default=0.4, metavar='T', help='report scores above this (default 0.4)'
    )
    parser.add_argument('--device', help='such as cpu or cuda:1 (default: a GPU if available)')
    add_runtime_argument(parser)
    parser.add_argument('--float32', action='store_true', help='disable 16-bit precision in OpenVINO')
    parser.add_argument('--no-draw', action='store_true', help='write no visualizations')
    parser.add_argument(
        '--save',
        action='append',
        default=[],
        choices=['csv', 'dota', 'yolo-obb'],
        help='also write this format; may be repeated',
    )
    video_group = parser.add_argument_group('video')
    video_group.add_argument(
        '--sequence', action='store_true', help="treat each directory's images as the frames of a video"
    )
    video_group.add_argument(
        '--fps', type=_parse_fps, default=Fraction(25), help='frame rate for --sequence (default 25)'
    )
    video_group.add_argument('--no-fusion', action='store_true', help='process each frame independently')
    video_group.add_argument('--track', action='store_true', help='assign track ids, draw trails, and write MOT files')
    video_group.add_argument(
        '--line',
        action='append',
        default=[],
        nargs=4,
        type=float,
        metavar=('X1', 'Y1', 'X2', 'Y2'),
        help="count tracks across this line in the first frame's pixels; may be repeated, and implies --track",
    )
    mode_group = parser.add_argument_group('large images and tiny objects')
    mode_group.add_argument(
        '--mode',
        choices=['auto', 'whole', 'tile', 'ufp'],
        help='one pass, tiles, or a coarse and a fine pass (default: auto, chosen for each image)',
    )
    mode_group.add_argument(
        '--scale', type=float, metavar='S', help='resize images by this factor first; in ufp, for the coarse pass'
    )
    mode_group.add_argument('--tile-size', type=int, metavar='PX', help='maximum tile width and height, after scaling')
    mode_group.add_argument(
        '--overlap', type=float, default=0.2, metavar='FRACTION', help='overlap of adjacent tiles (default 0.2)'
    )
    mode_group.add_argument(
        '--draw-stages', action='store_true', help='also draw the coarse boxes, regions and mosaics; implies --mode ufp'
    )


@interrupt_on_termination()
def run(args: argparse.Namespace) -> int:
    from rich.console import Console

    from aerial_plugin import Detector, InputError, Tracker
    from aerial_plugin.apis.batch import FrameResult, OutputOptions, detect_files
    from aerial_plugin.apis.summary import Summary
    from aerial_plugin.inference.sources import count_frames, find_sources
    from aerial_plugin.inference.writers.tables import RESULTS_NAME

    from .detect_progress import DetectionProgress

    mode, uses_tracker = args.mode or ('ufp' if args.draw_stages else 'auto'), args.track or bool(args.line)
    if args.draw_stages and mode in ('whole', 'tile'):
        raise InputError(f'--draw-stages requires --mode ufp or auto, got {mode}')
    sources = find_sources(args.source, args.out, args.sequence, read_rasters=not args.draw_stages)
    has_video = any(source.is_sequence for source in sources)
    if args.draw_stages and has_video:
        raise InputError('--draw-stages requires still images, got a video')
    if uses_tracker and not has_video:
        raise InputError('--track and --line require a video, or a directory of frames with --sequence')
    if uses_tracker:
        Tracker(args.line)  # fail early on an invalid line or a missing library
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    mode_options = mode, args.scale, args.tile_size, args.overlap, not args.no_fusion
    detector = Detector(args.model, args.config, args.score_thr, args.device, *mode_options, args.runtime, args.float32)
    options = OutputOptions(not args.no_draw, args.draw_stages, args.fps, args.save, uses_tracker, args.line)
    summary = Summary()
    frame_counts = list(map(count_frames, sources))
    with DetectionProgress(console, sum(frame_counts) if all(frame_counts) else None) as progress:

        def report_result(result: FrameResult) -> None:
            progress.advance_frame()
            for warning in summary.add_result(result):
                console.print(warning)

        detect_files(detector, sources, args.out, report_result, options, progress.update_windows)
    if not summary.frame_count:
        print(f'No input was readable, so nothing was written to {args.out}')
        return EXIT_INPUT_SKIPPED
    extent = f'{summary.frame_count} frames' if has_video else f'{summary.frame_count} of {len(sources)} images'
    print(f'Found {summary.format_class_counts()} in {extent}. Results: {args.out / RESULTS_NAME}')
    for message in summary.format_crossings(len(args.line)):
        print(message)
    return EXIT_INPUT_SKIPPED if summary.error_count else 0


def _parse_fps(text: str) -> Fraction:
    fps = float(text)
    if not 0.01 <= fps <= 1000:
        raise argparse.ArgumentTypeError(f'must be from 0.01 to 1000, got {text}')
    return Fraction(fps).limit_denominator(1001)
