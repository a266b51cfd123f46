"""The network that controls :class:`.GatedMemoryFusion`'s gate."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.tracklets import NUM_MOTION_FEATURES

# The objects of one clip are highly correlated, so each step trains on a random sample from a replay buffer.
_REPLAY_BATCH_SIZE, _REPLAY_CAPACITY = 2048, 1 << 17


class VisibilityClassifier(nn.Module):
    """Predict whether each tracked object is *visible* (unoccluded), and whether it is *present* where expected.

    Its inputs are the current features at that position, the stored features and the tracklet's motion features. Both
    outputs are supervised directly: the detection loss gives a closed gate almost no gradient, since the boxes that it
    suppresses are inaccurate.

    Args:
        channels: The channels of all fused levels together.
        num_levels: The number of fused levels.
        hidden_channels: The width of the hidden layer.
    """

    def __init__(self, channels: int, num_levels: int, hidden_channels: int) -> None:
        super().__init__()
        # Optimizer states in checkpoints depend on the order of these layers.
        self.appearance_fc = nn.Linear(3 * channels, hidden_channels // 2)
        self.motion_fc = nn.Linear(NUM_MOTION_FEATURES + 3 * num_levels, hidden_channels)
        self.hidden_fc = nn.Linear(hidden_channels + hidden_channels // 2, hidden_channels)
        self.output_fc = nn.Linear(hidden_channels, 2)
        nn.init.zeros_(self.output_fc.weight)
        self.output_fc.bias.data = torch.tensor([3.0, 0.0])
        self.input_widths = [self.appearance_fc.in_features, self.motion_fc.in_features]
        self._replay_buffer: Tensor | None = None
        self._num_examples = 0

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Map ``(K, sum(input_widths))`` inputs to hidden features and ``(K, 2)`` logits of visible and present."""
        appearance, motion = inputs.split(self.input_widths, 1)
        appearance = F.dropout(self.appearance_fc(appearance), 0.2, self.training)
        hidden = F.silu(self.hidden_fc(F.silu(torch.cat([appearance, self.motion_fc(motion)], 1))))
        return hidden, self.output_fc(hidden)

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Add examples to the replay buffer, and return the cross-entropy on a random sample of the buffer.

        Args:
            inputs: As for :meth:`forward`.
            targets: ``(K, 2)`` values of 0 or 1. Negative values are ignored.
        """
        examples = torch.cat([inputs.detach(), targets], 1)[-_REPLAY_CAPACITY:]
        if self._replay_buffer is None:
            self._replay_buffer = examples.new_empty(_REPLAY_CAPACITY, examples.shape[1], dtype=torch.half)
        self._replay_buffer[(self._num_examples + torch.arange(len(examples))) % _REPLAY_CAPACITY] = examples.half()
        self._num_examples += len(examples)
        num_stored = min(self._num_examples, _REPLAY_CAPACITY)
        indices = torch.randint(max(num_stored, 1), (min(num_stored, _REPLAY_BATCH_SIZE),))
        inputs, targets = self._replay_buffer[indices].float().split([inputs.shape[1], 2], 1)
        weights = (targets >= 0).float()
        loss_sum = F.binary_cross_entropy_with_logits(self(inputs)[1], targets.clamp(min=0), weights, reduction='sum')
        return 2 * loss_sum / weights.sum().clamp(min=1)
