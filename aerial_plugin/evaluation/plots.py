"""Plots of the precision-recall curves and the confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from ..visualization.plots import save_figure
from .scores import Scorer, compute_average_precision

# Each style lasts for one cycle of Matplotlib's ten colors.
_LINE_STYLES = [style for style in ('-', '--', ':', '-.') for _ in range(10)]
# With more classes than this, the counts do not fit their cells.
_MAX_ANNOTATED_CLASSES = 30


def write_plots(directory: Path, scorer: Scorer, class_names: Sequence[str], score_thr: float) -> None:
    """Write ``pr_curves.png`` and ``confusion.png``, at the lowest IoU threshold and the latter at ``score_thr``."""
    with save_figure(directory / 'pr_curves.png', (6, 5)) as figure:
        _draw_pr_curves(figure.subplots(), scorer, class_names)
    inches = min(3.45 + 0.45 * len(class_names), 24)
    with save_figure(directory / 'confusion.png', (inches, inches)) as figure:
        _draw_confusion_matrix(figure.subplots(), scorer, class_names, score_thr)


def _draw_pr_curves(axes: Axes, scorer: Scorer, class_names: Sequence[str]) -> None:
    for label, line_style in zip(scorer.outcome.gt_counts.nonzero()[0], cycle(_LINE_STYLES)):
        envelope, num_gt = scorer.compute_envelope(scorer.outcome, label, 0), scorer.outcome.gt_counts[label]
        recalls = np.append(np.arange(len(envelope) + 1), len(envelope)) / num_gt
        precisions = np.concatenate([envelope[:1] if len(envelope) else [0], envelope, [0]])
        ap = compute_average_precision(envelope, num_gt, scorer.protocol.eval_mode)
        axes.step(recalls, precisions, linestyle=line_style, label=f'{100 * ap:.1f} {class_names[label]}')
    axes.legend(title='AP', loc='upper left', bbox_to_anchor=(1, 1), ncols=1 + len(axes.lines) // 20)
    title = f'IoU {scorer.protocol.iou_thrs[0]:g}'
    axes.set(xlabel='recall', ylabel='precision', xlim=(0, 1), ylim=(0, 1.02), title=title)
    axes.grid(alpha=0.3)


def _draw_confusion_matrix(axes: Axes, scorer: Scorer, class_names: Sequence[str], score_thr: float) -> None:
    counts, captions = scorer.compute_confusion_matrix(score_thr), [*class_names, '(background)']
    fractions = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(fractions, cmap='Blues', vmin=0, vmax=1)
    for row, column in np.argwhere(counts) if len(class_names) <= _MAX_ANNOTATED_CLASSES else ():
        color = 'white' if fractions[row, column] > 0.6 else 'black'
        axes.text(column, row, str(counts[row, column]), ha='center', va='center', color=color, size=8)
    axes.set_xticks(range(len(captions)), captions, rotation=45, ha='right')
    axes.set_yticks(range(len(captions)), captions)
    title = f'Score {score_thr:g}, IoU {scorer.protocol.iou_thrs[0]:g}'
    axes.set(xlabel='predicted class', ylabel='true class', title=title)
