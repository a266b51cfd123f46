"""Unified Foreground Packing as a registered module."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops import aligned_rotated_iou, as_rboxes, packing, rboxes_to_xyxy
from ...ops.pairs import find_overlapping_pairs
from ...predictors.region_planner import RegionPlanner
from ...structures.ground_truth import GroundTruth

# The fraction of a canvas that a random selection of regions reliably fills.
_TRAINING_FILL_RATIO = 0.95


class PackingResult(NamedTuple):
    """The mosaics, their layout and, if ground truth was given, that of each mosaic."""

    mosaics: list[np.ndarray]
    layout: packing.Layout
    labels: list[GroundTruth] | None


@MODELS.register_module()
class UFPPreprocessor(RegionPlanner, nn.Module):
    """Crop the regions around coarse boxes, enlarge them and pack them into mosaics.

    It takes the arguments of :class:`.RegionPlanner`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        nn.Module.__init__(self)
        RegionPlanner.__init__(self, *args, **kwargs)

    def forward(
        self, images: Sequence[np.ndarray], boxes: Sequence[Tensor], labels: Sequence[GroundTruth] | None = None
    ) -> list[PackingResult]:
        """Pack all regions of each image into its own mosaics.

        Args:
            images: ``(H, W, C)`` arrays.
            boxes: For each image, its coarse boxes: ``(N, 4)`` xyxy, ``(N, 5)`` rboxes or ``(N, 8)`` quads.
            labels: For each image, ground truth to map onto the mosaics.

        Returns:
            One result per image.
        """
        results = []
        for index, (image, image_boxes) in enumerate(zip(images, boxes)):
            layout = self.plan_layout(image_boxes, image.shape[1::-1])
            image_indices = np.zeros(len(layout.zooms), np.int64)
            results.append(self._render_mosaics(layout, [image], image_indices, labels and labels[index : index + 1]))
        return results

    def sample_mosaics(
        self,
        images: Sequence[np.ndarray],
        boxes: Sequence[Tensor],
        labels: Sequence[GroundTruth],
        max_mosaics: int,
        canvas_size: Sequence[int],
        zoom_jitter: float = 1.0,
    ) -> PackingResult:
        """Pack a random selection of the regions of all images into training mosaics of one size.

        The time and memory of a training step are then independent of the number of objects.

        Args:
            images: As for :meth:`forward`, like ``boxes`` and ``labels``.
            max_mosaics: The maximum number of mosaics.
            canvas_size: Their width and height.
            zoom_jitter: Each zoom varies by up to this factor, so that a detector does not learn a single object size.

        Returns:
            From 1 to ``max_mosaics`` mosaics, with their ground truth.
        """
        per_image = [
            self._compute_regions(image_boxes, image.shape[1::-1]) for image, image_boxes in zip(images, boxes)
        ]
        regions, zooms = map(np.concatenate, zip(*per_image))
        zooms = zooms * zoom_jitter ** np.random.uniform(-1, 1, len(zooms))
        zooms = np.maximum(zooms, 1 / (regions[:, 2:] - regions[:, :2]).min(1))  # each side keeps at least 1 px
        image_indices = np.repeat(np.arange(len(images)), [len(image_regions) for image_regions, _ in per_image])
        regions = _crop_regions(regions, ((np.asarray(canvas_size) - self.gap) / zooms[:, None]).astype(np.int64))
        order = np.random.permutation(len(regions))
        areas = ((regions[:, 2:] - regions[:, :2]) * zooms[:, None] + self.gap).prod(1)[order]
        order = order[areas.cumsum() - areas < _TRAINING_FILL_RATIO * max_mosaics * math.prod(canvas_size)]
        layout = packing.pack_regions(regions[order], zooms[order], canvas_size, self.gap)
        is_kept = layout.canvases < max_mosaics
        sizes = np.tile(canvas_size, (np.clip(len(layout.sizes), 1, max_mosaics), 1))
        layout = packing.Layout(*(column[is_kept] for column in layout[:-1]), sizes)  # type: ignore[call-arg]
        return self._render_mosaics(layout, images, image_indices[order][is_kept], labels)

    def _render_mosaics(
        self,
        layout: packing.Layout,
        images: Sequence[np.ndarray],
        image_indices: np.ndarray,
        ground_truths: Sequence[GroundTruth] | None,
    ) -> PackingResult:
        mosaics = list(packing.paint_canvases(layout, [images[index] for index in image_indices], images[0]))
        remapped = self._remap_ground_truth(layout, images, image_indices, ground_truths) if ground_truths else None
        return PackingResult(mosaics, layout, remapped)

    def _remap_ground_truth(
        self,
        layout: packing.Layout,
        images: Sequence[np.ndarray],
        image_indices: np.ndarray,
        ground_truths: Sequence[GroundTruth],
    ) -> list[GroundTruth]:
        objects = GroundTruth(*map(torch.cat, zip(*ground_truths)))
        gt_image_indices = torch.repeat_interleave(torch.tensor([len(gt.labels) for gt in ground_truths]))
        regions = torch.from_numpy(layout.regions).float()
        gt_indices, region_indices = find_overlapping_pairs(
            rboxes_to_xyxy(objects.rboxes), regions, gt_image_indices, torch.from_numpy(image_indices)
        )
        image_bounds = as_rboxes(torch.tensor([(0, 0, *image.shape[1::-1]) for image in images]).float())
        windows = torch.stack([as_rboxes(regions)[region_indices], image_bounds[gt_image_indices[gt_indices]]])
        region_iof, image_iof = aligned_rotated_iou(objects.rboxes[gt_indices], windows, 'iof')
        is_visible = region_iof > 0
        objects, region_indices = objects.select_rows(gt_indices[is_visible]), region_indices[is_visible]
        ignored = objects.ignored | (region_iof < self.min_visible * image_iof)[is_visible]
        rboxes = layout.to_canvas(objects.rboxes, region_indices)
        # An ignored box must not extend into an adjacent slot.
        slots = torch.from_numpy(layout.slots).float()[region_indices]
        clipped = rboxes_to_xyxy(rboxes).clamp(slots[:, :2].repeat(1, 2), slots[:, 2:].repeat(1, 2))
        objects = objects._replace(rboxes=torch.where(ignored[:, None], as_rboxes(clipped), rboxes), ignored=ignored)
        canvas_indices = torch.from_numpy(layout.canvases)[region_indices]
        return [objects.select_rows(canvas_indices == index) for index in range(len(layout.sizes))]


def _crop_regions(regions: np.ndarray, max_sizes_wh: np.ndarray) -> np.ndarray:
    """Replace each region that exceeds its ``max_sizes_wh`` by a random crop."""
    sizes_wh = regions[:, 2:] - regions[:, :2]
    crop_sizes_wh = np.minimum(sizes_wh, max_sizes_wh.clip(min=1))
    corners = regions[:, :2] + (np.random.rand(len(regions), 2) * (sizes_wh - crop_sizes_wh)).astype(int)
    return np.concatenate([corners, corners + crop_sizes_wh], 1)
