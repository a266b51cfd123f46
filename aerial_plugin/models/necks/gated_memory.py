"""The learned fusion: a gate blends each object's last unoccluded features into its predicted position.

Warping whole maps from frame to frame would blur them within a second, and be slower than the network. So the state
holds only a 3x3 patch per level and object. A patch is resampled once when read and once when written, regardless of
its age, and the gate is closed everywhere else.

Shapes: K tracklets, L levels, C the channels of all levels together.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import cKDTree
from torch import Tensor, nn

from ...ops.patches import compute_patch_cells
from ...ops.similarity import Thumbnail, estimate_camera_motion
from ...ops.tracklets import TRACKLET, compute_motion_features, create_tracklets, predict_tracklets, update_tracklets
from ..utils import check_channels, expand_per_level
from .base_fusion import BaseFusion, FrameFeatures
from .visibility_classifier import VisibilityClassifier

# Detections above this score update the tracklets, regardless of the output threshold.
MIN_TRACKLET_SCORE = 0.25
# The gate is half open at this probability that an object is present but occluded.
_GATE_MIDPOINT, _GATE_SLOPE = 0.25, 3.0
# An object is visible if at least this fraction is unoccluded.
_MIN_VISIBLE_FRACTION = 0.9
# It is present if the tracklet's distance from it, in object sizes, and their log size ratio are below this.
_MAX_PRESENT_ERROR = 0.3
# The state dict prefixes of version 0.5.0, and their replacements.
_RENAMED_PREFIXES = {
    'judge.looks.': 'classifier.appearance_fc.',
    'judge.facts.': 'classifier.motion_fc.',
    'judge.mixer.': 'classifier.hidden_fc.',
    'judge.verdicts.': 'classifier.output_fc.',
}


class FusionState(NamedTuple):
    """The state of one stream. The fields from ``gate_values`` on are the gate's results for the latest frame."""

    thumbnail: Thumbnail
    tracklets: np.ndarray
    patches: Tensor  # (K, 9, C)
    gate_values: Tensor  # (K,): from 0 for closed to 1 for open
    visible_probs: Tensor  # (K,): the probability that the object is unoccluded
    classifier_inputs: Tensor  # (K, …)
    # After in-place fusion, for each level: its (H * W, channels) table, the modified rows and their original values.
    backups: Sequence[tuple[Tensor, Tensor, Tensor]] = ()


class GateInputs(NamedTuple):
    """The gate's inputs for K tracklets, in the order of an export's ``GATE_INPUTS``."""

    patches: Tensor  # (K, 9, C)
    cell_indices: Tensor  # (L, K, 4): on each level, the 2x2 cells around each tracklet
    patch_weights: Tensor  # (L, K, 4, 9): the bilinear weight of each patch position in each of those cells
    cell_occupancy: Tensor  # (K, 4, L): the number of tracklets that share each of those cells, and so its gate
    motion_features: Tensor  # (K, NUM_MOTION_FEATURES)


class VisibilityTargets(NamedTuple):
    """The ground truth of one frame, in input pixels."""

    centers: np.ndarray  # (N, 2)
    sizes: np.ndarray  # (N,): the square root of the area
    visibility: np.ndarray  # (N,): the unoccluded fraction; negative for an ignored object


class GatedMemoryFusion(BaseFusion):
    """Causal fusion whose gate is initially closed. A frame that cannot be aligned with the previous resets the state.

    Args:
        in_channels: Channels of every fused level, or of each.
        strides: Their strides. By default 4, 8, 16 and so on.
        hidden_channels: Width of the gate's network.
    """

    tracks_objects = True
    level_mask: Tensor  # (L, C): 1 for the channels of each level

    def __init__(
        self, in_channels: int | Sequence[int], strides: Sequence[int] | None, hidden_channels: int = 96
    ) -> None:
        super().__init__()
        self.strides = list(strides or [4 << level for level in range(np.size(in_channels))])
        self.in_channels = expand_per_level('in_channels', in_channels, len(self.strides))
        channels, num_levels = sum(self.in_channels), len(self.strides)
        self.classifier = VisibilityClassifier(channels, num_levels, hidden_channels)
        # Predicts an offset to each level's gate logit, and one to the recalled features, which sets their score.
        self.adjust = nn.Linear(hidden_channels + 2, num_levels + channels)
        nn.init.zeros_(self.adjust.weight)
        nn.init.zeros_(self.adjust.bias)
        self.cell_gates = nn.Parameter(torch.zeros(channels))
        level_mask = torch.block_diag(*(torch.ones(1, width) for width in self.in_channels))
        self.register_buffer('level_mask', level_mask, persistent=False)

    def forward(
        self, frame: FrameFeatures, state: FusionState | None, next_frame: FrameFeatures | None
    ) -> tuple[tuple[Tensor, ...], FusionState]:
        """Return the fused maps of ``frame``, and the state to pass to :meth:`update_state`."""
        maps = frame.features[: len(self.strides)]
        check_channels(self, maps, self.in_channels)
        state = self.propagate_state(state, frame.thumbnail)
        if not len(state.tracklets):
            return frame.features, state
        with torch.autocast(maps[0].device.type, enabled=False):
            gate_inputs = self.build_gate_inputs(state, self._get_level_geometry(maps))
            fused, gate_outputs = self.blend_patches(maps, gate_inputs, frame.inplace)
        if not frame.inplace:
            del gate_outputs['backups']
        return (*fused, *frame.features[len(maps) :]), state._replace(**gate_outputs)

    def propagate_state(self, state: FusionState | None, thumbnail: Thumbnail) -> FusionState:
        """Move the previous frame's tracklets to their predicted positions in the frame of ``thumbnail``.

        Returns:
            A state without gate results. It has no tracklets if the camera motion cannot be estimated.
        """
        camera_motion = estimate_camera_motion(state.thumbnail, thumbnail) if state and len(state.patches) else None
        empty = self.cell_gates.new_zeros(0)
        if state is None or camera_motion is None:
            tracklets, patches = np.zeros(0, TRACKLET), empty.view(0, 9, len(self.cell_gates))
        else:
            tracklets, patches = predict_tracklets(state.tracklets, camera_motion), state.patches
        return FusionState(thumbnail, tracklets, patches, empty, empty, empty)

    def build_gate_inputs(self, state: FusionState, levels: np.ndarray) -> GateInputs:
        """Build the gate's inputs for maps whose stride, width and height are the rows of ``(L, 3)`` ``levels``."""
        cells, weights = compute_patch_cells(state.tracklets, levels, 2)
        occupancy = np.array([np.bincount(level_cells)[level_cells] for level_cells in cells], np.float32)
        cells, occupancy = cells.reshape(len(levels), -1, 4), occupancy.T.reshape(-1, 4, len(levels))
        arrays = cells, weights, occupancy, compute_motion_features(state.tracklets)
        return GateInputs(state.patches, *map(self._convert_to_tensor, arrays))

    def blend_patches(
        self, maps: Sequence[Tensor], inputs: GateInputs, inplace: bool = False
    ) -> tuple[list[Tensor], dict[str, Any]]:
        """Blend each tracklet's patch into the 2x2 cells around it.

        Args:
            maps: A ``(1, channels, H, W)`` map for each fused level.
            inputs: The result of :meth:`build_gate_inputs`.
            inplace: Allow ``maps`` to be modified.

        Returns:
            The fused maps, and the fields of :class:`FusionState` from ``gate_values`` on.
        """
        tables, channels = list(map(_flatten_map, maps)), sum(self.in_channels)
        cells = [level_cells.flatten() for level_cells in inputs.cell_indices.unbind()]
        originals = [table.index_select(0, level_cells) for table, level_cells in zip(tables, cells)]
        current = torch.cat(originals, 1).float().view(-1, 4, channels)
        level_weights, level_patches = inputs.patch_weights.unbind(), inputs.patches.split(self.in_channels, 2)
        stored = torch.cat(list(map(torch.bmm, level_weights, level_patches)), 2)
        difference = stored - current
        pooled = torch.stack([current, stored, difference.abs()], 1).mean(2)  # (K, 3, C)
        norms = pooled.abs() @ self.level_mask.t()
        relative_norms = (norms / norms.sum(1, keepdim=True).clamp(min=1e-6)).flatten(1) * 9 - 3
        appearance = F.layer_norm(pooled.flatten(1), (3 * channels,))
        classifier_inputs = torch.cat([appearance, relative_norms, inputs.motion_features], 1)
        hidden, logits = self.classifier(classifier_inputs)
        probs = logits.detach().sigmoid()
        offsets = self.adjust(torch.cat([hidden, 4 * probs - 2], 1))[:, None]
        gate_offsets, feature_offsets = offsets.split([len(maps), channels], 2)
        # A partly recalled box is not detected, so the gate opens fully once an occlusion is plausible.
        gate_logits = _GATE_SLOPE * ((1 - probs[:, :1]) * probs[:, 1:] / _GATE_MIDPOINT + 1e-3).log()[:, None]
        gate_logits = gate_logits + gate_offsets + difference @ (self.level_mask * self.cell_gates).t()
        gates = gate_logits.sigmoid()  # (K, 4, L)
        deltas = ((gates / inputs.cell_occupancy) @ self.level_mask) * (difference + feature_offsets)
        level_deltas = deltas.reshape(-1, channels).to(maps[0].dtype).split(self.in_channels, 1)
        fused = []
        for level, table, level_cells, delta in zip(maps, tables, cells, level_deltas):
            if inplace:
                table = table.index_add_(0, level_cells, delta)
            else:  # ONNX has no index_add
                table = table.scatter_add(0, level_cells[:, None].expand_as(delta), delta)
            fused.append(table.view_as(level.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))
        return fused, dict(
            gate_values=gates.detach().mean(1).amax(1),
            visible_probs=probs[:, 0],
            classifier_inputs=classifier_inputs,
            backups=list(zip(tables, cells, originals)),
        )

    @torch.no_grad()
    def update_state(
        self, state: FusionState, features: tuple[Tensor, ...], rboxes: Tensor, scores: Tensor
    ) -> tuple[FusionState, Tensor]:
        """Update the tracklets and their patches with a frame's detections.

        Args:
            state: The state that :meth:`forward` returned for the frame.
            features: The frame's unfused maps. Any in-place fusion is first reverted.
            rboxes: ``(N, 5)`` detections in input pixels.
            scores: ``(N,)``.

        Returns:
            The state for the next frame, and the ``(N,)`` fraction of each detection that is due to stored features.
        """
        for table, cells, originals in state.backups:
            table.index_copy_(0, cells, originals)
        all_scores = scores.cpu().numpy()
        is_tracked, maps = all_scores > MIN_TRACKLET_SCORE, features[: len(self.strides)]
        detections = create_tracklets(rboxes.cpu().numpy()[is_tracked], all_scores[is_tracked])
        levels = self._get_level_geometry(maps)
        size_wh = tuple(levels[0, 0] * levels[0, 1:])
        visible_probs, gate_values = state.visible_probs.cpu().numpy(), state.gate_values.cpu().numpy()
        update = update_tracklets(state.tracklets, detections, visible_probs, gate_values, size_wh)
        all_patches = torch.cat([state.patches, self._sample_patches(maps, detections, levels)])
        stored, current = (all_patches.index_select(0, self._convert_to_tensor(rows)) for rows in update.source_indices)
        patches = stored.lerp_(current, self._convert_to_tensor(update.update_rates[:, None, None]))
        recalled = np.zeros_like(all_scores)
        recalled[is_tracked] = update.recalled
        state = state._replace(tracklets=update.tracklets, patches=patches, backups=())
        return state, self._convert_to_tensor(recalled)

    def loss(self, states: Sequence[FusionState], ground_truths: Sequence[VisibilityTargets]) -> Tensor:
        """Compute the classifier's loss from each frame's state before :meth:`update_state` and its ground truth."""
        pairs = [(state, gt) for state, gt in zip(states, ground_truths) if len(state.patches)]
        empty = self.cell_gates.new_zeros(0, sum(self.classifier.input_widths))
        inputs = torch.cat([empty, *(state.classifier_inputs for state, _ in pairs)])
        targets = np.concatenate([np.zeros((0, 2)), *(_build_targets(state.tracklets, gt) for state, gt in pairs)])
        with torch.autocast(inputs.device.type, enabled=False):
            # Every rank needs a gradient for every parameter, even from a batch without tracklets.
            return self.classifier.loss(inputs, inputs.new_tensor(targets)) + 0 * sum(map(torch.sum, self.parameters()))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        for old, new in _RENAMED_PREFIXES.items():
            for key in [key for key in state_dict if key.startswith(prefix + old)]:
                state_dict[prefix + new + key.removeprefix(prefix + old)] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _convert_to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.level_mask.device)

    def _get_level_geometry(self, maps: Sequence[Tensor]) -> np.ndarray:
        return np.array([(stride, *level.shape[:1:-1]) for stride, level in zip(self.strides, maps)])

    def _sample_patches(self, maps: Sequence[Tensor], tracklets: np.ndarray, levels: np.ndarray) -> Tensor:
        """Return the ``(K, 9, C)`` patches centered on ``tracklets``."""
        cells, weights = map(self._convert_to_tensor, compute_patch_cells(tracklets, levels, 4))
        windows = (
            _flatten_map(level).index_select(0, level_cells).view(-1, 16, level.shape[1]).float()
            for level, level_cells in zip(maps, cells)
        )
        with torch.autocast(maps[0].device.type, enabled=False):
            return torch.cat(list(map(torch.bmm, weights.transpose(2, 3), windows)), 2)


def _flatten_map(level: Tensor) -> Tensor:
    """Convert a ``(1, channels, H, W)`` map to a ``(H * W, channels)`` table."""
    # ``Export.part`` relies on this being a Reshape of a Transpose.
    return level.permute(0, 2, 3, 1).reshape(-1, level.shape[1])


def _build_targets(tracklets: np.ndarray, gt: VisibilityTargets) -> np.ndarray:
    """Return the ``(K, 2)`` targets of visible and present. -1 is ignored."""
    targets = np.tile([-1.0, 0.0], (len(tracklets), 1))
    if len(gt.sizes):
        distances, gt_indices = cKDTree(gt.centers).query(np.stack([tracklets['x'], tracklets['y']], 1))
        sizes, visibility = gt.sizes[gt_indices], gt.visibility[gt_indices]
        is_near = distances < 2 * _MAX_PRESENT_ERROR * sizes
        size_errors = np.abs(np.log(tracklets['box_size'] / sizes))
        is_present = (distances < _MAX_PRESENT_ERROR * sizes) & (size_errors < _MAX_PRESENT_ERROR)
        values = np.stack([visibility >= _MIN_VISIBLE_FRACTION, is_present], 1)
        targets[is_near] = np.where(visibility[:, None] < 0, -1, values)[is_near]
    return targets
