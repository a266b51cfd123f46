"""Plot the first table of docs/benchmarks.md as docs/baselines.png. Its trainings take hours and run separately."""

from __future__ import annotations

import re
from pathlib import Path

from matplotlib.ticker import NullFormatter, ScalarFormatter

from aerial_plugin.visualization.plots import save_figure

DOCS = Path(__file__).parents[2] / 'docs'
# A cell starts with its numbers.
AP_PATTERN, TIME_PATTERN = re.compile(r'(\d+\.\d) / (\d+\.\d)'), re.compile(r'[\d.]+')


def parse_first_table(page: str) -> list[list[str]]:
    """Return the header and the rows of the first Markdown table in ``page``."""
    lines = next(block for block in page.split('\n\n') if block.startswith('|')).splitlines()
    return [[cell.strip(' *') for cell in line.split('|')[1:-1]] for line in lines if '---' not in line]


def main() -> None:
    headers, *rows = parse_first_table((DOCS / 'benchmarks.md').read_text(encoding='utf-8'))
    with save_figure(DOCS / 'baselines.png', (9, 6)) as figure:
        panels = figure.subplots(2, 2, sharex=True, sharey='row')
        for index, (name, time_cell, *_, equal_time, equal_pixels) in enumerate(rows):
            throughput = 1000 / float(TIME_PATTERN.findall(time_cell)[0])
            equal_time = equal_pixels if 'next column' in equal_time else equal_time
            for column, cell in zip(panels.T, (equal_time, equal_pixels)):
                for axes, score in zip(column, next(iter(AP_PATTERN.findall(cell)), ())):
                    axes.plot(throughput, float(score), 'os'[index // 3], color=f'C{index}', label=name)
        for axes in panels.flat:
            axes.set(xscale='log', xticks=(5, 10, 20, 50, 100, 200))
            axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
            axes.grid(alpha=0.3)
        for index in range(2):
            panels[0, index].set_title(headers[index - 2])
            panels[1, index].set_xlabel('Images per second, network only')
            panels[index, 0].set_ylabel(('AP50', 'AP50:95')[index])
        handles = {line.get_label(): line for axes in panels[0, ::-1] for line in axes.lines}
        figure.legend(handles.values(), handles, loc='upper center', bbox_to_anchor=(0.5, 0.03), ncol=3)


if __name__ == '__main__':
    main()
