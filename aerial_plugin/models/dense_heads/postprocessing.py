"""The steps from dense scores to the final detections."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...fileio.postprocess_settings import parse_test_cfg
from ...ops import rotated_nms, scale_rboxes
from ...ops.onnx_nms import approximate_rotated_nms


class PostprocessConfig(NamedTuple):
    """The settings of ``test_cfg``, under the names that mmrotate's heads use, and the steps that they control."""

    score_thr: float = 0.05
    nms_pre: int = 20000
    # Of the boxes of one class that are centered in one square of this many input pixels, only the highest-scoring
    # reaches NMS, which would remove the others more slowly. 0 disables this.
    merge_cell: float = 4
    # If above 0, a candidate's box is the weighted mean of the boxes of the adjacent cells whose centers are within
    # this many of its short sides.
    vote_radius: float = 0
    iou_threshold: float = 0.45  # in ``test_cfg.nms``
    class_agnostic: bool = False  # in ``test_cfg.nms``
    min_bbox_size: float = 0
    max_per_img: int = 3000

    @classmethod
    def from_test_cfg(cls, test_cfg: dict) -> PostprocessConfig:
        """Parse a head's ``test_cfg``.

        Raises:
            InputError: If a key is unknown, or ``nms.type`` is unsupported.
        """
        return cls(**parse_test_cfg(test_cfg))

    def select_candidates(self, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the ascending rows, the classes and the values of the ``(N, C)`` scores above ``score_thr``."""
        indices = (scores.flatten() > self.score_thr).nonzero()[:, 0]
        return indices // scores.shape[1], indices % scores.shape[1], scores.flatten().index_select(0, indices)

    def limit_candidates(self, scores: Tensor, image_indices: Tensor) -> Tensor:
        """Return the ascending indices of each image's ``nms_pre`` highest ``scores``. ``image_indices`` ascend."""
        indices = torch.arange(len(scores), device=scores.device)
        return torch.cat(
            [
                rows if len(rows) <= self.nms_pre else rows[scores[rows].topk(self.nms_pre, sorted=False)[1]].sort()[0]
                for rows in indices.split(image_indices.bincount().tolist())
            ]
        )

    def merge_candidates(self, centers: Tensor, scores: Tensor, groups: Tensor, size_wh: Sequence[int]) -> Tensor:
        """Keep the highest-scoring candidates of each group in each square of ``merge_cell`` pixels.

        Args:
            centers: ``(N, 2)`` in input pixels.
            scores: ``(N,)``.
            groups: ``(N,)`` non-negative integer ids.
            size_wh: The size of the input in pixels.

        Returns:
            The ascending indices of the kept candidates.
        """
        if self.merge_cell <= 0 or not len(scores):
            return torch.arange(len(scores), device=scores.device)
        num_columns, num_rows = (int(size / self.merge_cell) + 1 for size in size_wh)
        column, row = (centers / self.merge_cell).long().unbind(1)
        cells = (groups * num_rows + row.clamp(0, num_rows - 1)) * num_columns + column.clamp(0, num_columns - 1)
        # Only the occupied cells are written or read.
        maxima = scores.new_empty(int(cells.max()) + 1).scatter_reduce_(0, cells, scores, 'amax', include_self=False)
        return (scores == maxima.index_select(0, cells)).nonzero()[:, 0]

    def suppress_candidates(self, rboxes: Tensor, scores: Tensor, labels: Tensor, meta: dict) -> tuple[Tensor, ...]:
        """Apply ``min_bbox_size``, NMS and ``max_per_img`` to the candidates of one image.

        Args:
            rboxes: ``(N, 5)`` in input pixels.
            scores: ``(N,)``.
            labels: ``(N,)`` class indices.
            meta: If it has a ``scale_factor``, the boxes are first converted to source pixels.

        Returns:
            The kept rboxes, scores and labels, by descending score.
        """
        scale_x, scale_y = meta.get('scale_factor', (1, 1))
        if (scale_x, scale_y) != (1, 1):
            rboxes = scale_rboxes(rboxes, 1 / scale_x, 1 / scale_y)
        if self.min_bbox_size > 0:
            is_large = (rboxes[:, 2:4] > self.min_bbox_size).all(1)
            rboxes, scores, labels = rboxes[is_large], scores[is_large], labels[is_large]
        indices = rotated_nms(rboxes, scores, self.iou_threshold, None if self.class_agnostic else labels)
        return select_rows(indices[: self.max_per_img] if self.max_per_img > 0 else indices, rboxes, scores, labels)

    def select_candidates_in_graph(self, scores: Tensor, score_thr: Tensor, batch_size: int) -> tuple[Tensor, ...]:
        """Apply :meth:`select_candidates`, and a limit of ``nms_pre * batch_size``, without data-dependent branches.

        The first row is always a candidate: ONNX runtimes may reduce empty tensors to wrong shapes.
        """
        flat_scores = scores.flatten()
        indices = torch.cat([torch.zeros(1, dtype=torch.long), (flat_scores > score_thr).nonzero()[:, 0]])
        if self.nms_pre > 0:
            limit = torch.minimum(torch.as_tensor(indices.shape[0]), torch.as_tensor(self.nms_pre * batch_size))
            indices = indices[flat_scores[indices].topk(limit).indices]  # type: ignore[arg-type]
        rows = torch.div(indices, scores.shape[1], rounding_mode='trunc')
        return rows, indices - rows * scores.shape[1], flat_scores[indices]

    def suppress_in_graph(self, rboxes: Tensor, scores: Tensor, labels: Tensor, image_indices: Tensor) -> Tensor:
        """Return the indices of a batch's final boxes, by descending score. The caller applies ``max_per_img``."""
        rows = (torch.minimum(rboxes[:, 2], rboxes[:, 3]) > self.min_bbox_size).nonzero()[:, 0]
        groups = torch.stack([labels * int(not self.class_agnostic), image_indices], 1)
        return rows[approximate_rotated_nms(rboxes[rows], scores[rows], self.iou_threshold, groups[rows])]


def select_rows(indices: Tensor, *columns: Tensor) -> tuple[Tensor, ...]:
    """Return ``column[indices]`` for each of ``columns``."""
    return tuple(column.index_select(0, indices) for column in columns)
