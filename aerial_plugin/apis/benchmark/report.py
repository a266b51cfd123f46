"""Benchmark results as a table, as JSON and as a plot."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from terminaltables import GithubFlavoredMarkdownTable

from ...utils.paths import write_file
from ...visualization.plots import save_figure
from .metrics import RATIO_KEYS
from .model import STAGES
from .timing import RatioStatistics

RESULTS_NAME, PLOT_NAME = 'benchmark.json', 'benchmark.png'


def format_table(results: Mapping[str, dict]) -> str:
    """Format the metrics of each model as a Markdown table, without the columns that are empty."""
    rows = [_format_row(name, metrics) for name, metrics in results.items()]
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    return GithubFlavoredMarkdownTable([headers, *([row[header] for header in headers] for row in rows)]).table


def write_results(directory: Path, conditions: dict[str, Any], results: Mapping[str, dict]) -> None:
    """Write ``benchmark.json``, and ``benchmark.png`` if any model has an AP50.

    Args:
        directory: The output directory.
        conditions: The result of :meth:`.BenchmarkOptions.describe_conditions`.
        results: The metrics by model name.
    """
    write_file(directory / RESULTS_NAME, json.dumps(dict(conditions, models=results), indent=1) + '\n')
    evaluated = {name: metrics for name, metrics in results.items() if metrics.get('AP50') is not None}
    if not evaluated:
        (directory / PLOT_NAME).unlink(missing_ok=True)  # an earlier run's plot would not match the new JSON
        return
    with save_figure(directory / PLOT_NAME, (7, 4.5)) as figure:
        axes = figure.subplots()
        for name, metrics in evaluated.items():
            throughputs = [1000 * conditions['batch_size'] / metrics[key] for key in ('total_ms', 'network_ms')]
            ap50 = 100 * metrics['AP50']
            (line,) = axes.plot(throughputs, [ap50] * 2, marker='o', markevery=[0], label=name)
            axes.plot(throughputs[1], ap50, marker='o', color=line.get_color(), markerfacecolor='white')
        axes.set(xscale='log', xlabel='Images per second: end to end (filled), network only (hollow)', ylabel='AP50')
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter(StrMethodFormatter('{x:g}'))
        axes.grid(alpha=0.3)
        axes.legend(axes.lines[::2], list(evaluated), loc='upper left', bbox_to_anchor=(1, 1))


def _format_row(name: str, metrics: dict) -> dict[str, str]:
    training_format = '{iterations} steps, {minutes:.1f} min, {megapixels:.0f} Mpx'
    return {
        'Model': name.replace('|', r'\|'),
        'Input': '{}x{}'.format(*metrics['input']),
        'M parameters': f'{metrics["parameters"] / 1e6:.2f}',
        'GMAC': f'{metrics["macs"] / 1e9:.2f}',
        'Peak MB': f'{metrics["peak_bytes"] / 1e6:.0f}' if metrics['peak_bytes'] else '',
        f'{" + ".join(STAGES)}, ms': ' + '.join(f'{ms:.1f}' for ms in metrics['stage_ms'].values()),
        'Network, ms': _format_time(metrics['network_ms'], metrics['network_ratio']),
        'Total, ms': _format_time(metrics['total_ms'], metrics['total_ratio']),
        'Training': training_format.format(**metrics['training']) if 'training' in metrics else '',
        **{key: '' if metrics.get(key) is None else f'{100 * metrics[key]:.1f}' for key in ('AP50', 'mAP')},
    }


def _format_time(milliseconds: float, ratio: Mapping[str, float]) -> str:
    return f'{milliseconds:.1f}, {RatioStatistics(*(ratio[key] for key in RATIO_KEYS))}'
