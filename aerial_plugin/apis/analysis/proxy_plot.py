"""The plot of features and proxies from the UFPMP-Det paper."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...visualization.plots import save_figure
from .proxies import ClassFeatures

# Over all classes. t-SNE takes a few seconds for this many.
_MAX_POINTS = 2400


def plot_proxies(path: Path, classes: Sequence[ClassFeatures]) -> None:
    """Write a t-SNE plot of the features and proxies of ``classes``, and a bar chart of each proxy's usage."""
    from sklearn.manifold import TSNE

    classes = [entry for entry in classes if len(entry.features)]
    limit = _MAX_POINTS // len(classes) + 1
    groups = [vectors for entry in classes for vectors in (entry.features[:limit], entry.proxies)]
    points = np.concatenate(groups)
    tsne = TSNE(perplexity=min(30, len(points) - 1), metric='cosine', init='random', random_state=0)
    embeddings = np.split(tsne.fit_transform(points), np.cumsum([len(vectors) for vectors in groups]))
    with save_figure(path, (12, 5.5)) as figure:
        scatter_axes, bar_axes = figure.subplots(1, 2)
        for row, entry in enumerate(classes):
            color, usage = f'C{row}', entry.usage
            scatter_axes.scatter(*embeddings[2 * row].T, s=4, color=color, alpha=0.5)
            scatter_axes.scatter(
                *embeddings[2 * row + 1].T, s=220, marker='*', color=color, edgecolors='black', zorder=3
            )
            bars = bar_axes.barh(row, usage, left=usage.cumsum() - usage, color=color, edgecolor='white')
            captions = [f'{fraction:.0%}' if fraction > 0.04 else '' for fraction in usage]
            bar_axes.bar_label(bars, captions, label_type='center')
        scatter_axes.set(title='Features, and proxies as stars (t-SNE)', xticks=[], yticks=[])
        bar_axes.set_yticks(range(len(classes)), [f'{entry.name} ({len(entry.proxies)})' for entry in classes])
        bar_axes.set(title='Fraction of the features nearest to each proxy', xlim=(0, 1))
        bar_axes.invert_yaxis()
        figure.tight_layout()
