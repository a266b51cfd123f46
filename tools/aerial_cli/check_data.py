"""Show what is read from a dataset, and each error and warning with its file and line."""

from __future__ import annotations

import argparse
import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

    from aerial_plugin.apis.analysis import DatasetStatistics

_EXIT_HAS_ERRORS = 1
_SHEET_NAME = 'contact-sheet.boxes.jpg'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of ``aerial check-data`` to ``parser``."""
    parser.add_argument('root', type=Path, help='the dataset directory, a data.yaml or a label file')
    parser.add_argument(
        '--format',
        help='dota, yolo, coco, voc, cvat, labelme, mot, visdrone-det, visdrone-vid, uavdt, vedai, ucas-aod, oirds or '
        'frames (default: recognized from the files)',
    )
    parser.add_argument('--labels', type=Path, help='the label directory or file (default: searched for in root)')
    parser.add_argument('--images', type=Path, help='the image directory (default: searched for in root)')
    parser.add_argument('--jsonl', action='store_true', help='print the labels as in detections.jsonl, and no summary')
    parser.add_argument('--out', type=Path, metavar='DIR', help='contact sheet directory (default: out/check-data)')


def run(args: argparse.Namespace) -> int:
    """Check the dataset, and return the exit status: 1 if it has errors, otherwise 0."""
    from rich.console import Console

    from aerial_plugin.apis.analysis import DatasetStatistics, write_contact_sheet

    statistics = DatasetStatistics(args.root, args.labels, args.images, args.format)
    console = Console(stderr=args.jsonl, markup=False, highlight=False, emoji=False)
    if args.jsonl:
        sys.stdout.writelines(json.dumps(row) + '\n' for row in statistics.iter_jsonl_rows(args.root))
    else:
        _print_summary(statistics, console)
        statistics.decode_images()
    diagnostics = statistics.diagnostics
    for severity, entries in (('warning', diagnostics.warnings), ('error', diagnostics.errors)):
        console.file.writelines(f'{severity}: {entry}\n' for entry in entries)
    sheet_path = (args.out or Path('out/check-data')) / _SHEET_NAME
    if (args.out or not args.jsonl) and write_contact_sheet(statistics, sheet_path):
        print(f'Contact sheet: {sheet_path}', file=console.file)
    print(f'Errors: {len(diagnostics.errors)}. Warnings: {len(diagnostics.warnings)}.', file=console.file)
    return _EXIT_HAS_ERRORS if diagnostics.errors else 0


def _print_summary(statistics: DatasetStatistics, console: Console) -> None:
    from rich.table import Column, Table

    objects = statistics.objects
    num_horizontal, num_tracked = objects['horizontal'].sum(), (objects['track'] >= 0).sum()
    print(f'Format: {statistics.index.format}')
    print(
        f'Boxes: {len(objects)}; {len(objects) - num_horizontal} rotated, {num_horizontal} horizontal, '
        f'{(objects["difficult"] > 0).sum()} difficult, {num_tracked} with a track id'
    )
    for name, split in statistics.index.listed_splits.items():
        print(f'Listed as {name}: {len(split.paths)} images')

    def build_table(row_header: str, *headers: str) -> Table:
        return Table(Column(row_header, overflow='fold'), *(Column(header, justify='right') for header in headers))

    split_table = build_table('split', 'images', 'empty', 'labels only', 'sequences', 'sizes')
    for name, records in statistics.splits.items():
        images = [record for record in records if record.path]
        sizes = sorted({record.size for record in images}, key=math.prod)
        size_range = ' to '.join('{}x{}'.format(*size) for size in sizes[:: max(len(sizes) - 1, 1)])
        num_empty = sum(not len(record.objects) for record in images)
        num_sequences = len({record.sequence for record in records} - {''})
        counts = len(images), num_empty, len(records) - len(images), num_sequences
        split_table.add_row(name or 'all', *map(str, counts), size_range)
    console.print(split_table)
    split_names = (name or 'all' for name in statistics.splits)
    class_table = build_table('class', *split_names, 'shortest px', 'median px', 'longest px')
    for name, split_counts, lengths in statistics.summarize_classes():
        class_table.add_row(name, *map(str, split_counts.values()), *(f'{length:.0f}' for length in lengths))
    if class_table.row_count:
        console.print(class_table)
