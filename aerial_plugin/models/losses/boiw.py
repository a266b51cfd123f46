"""The Bag of Instance Words of UFPMP-Det: a vocabulary of recent features for each class, and its two losses.

Shapes: N positives, C classes, K the maximum number of proxies per class, V words per class, D channels.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.dist import all_gather, broadcast, is_main_process
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...ops.clustering import compute_cluster_fractions
from ...ops.transport import solve_sinkhorn

# The lower bound of a feature's norm, which keeps its gradient within the range of float16.
MIN_NORM = 1e-3


@MODELS.register_module()
class BoIWLoss(nn.Module):
    """Distribute positives over their class's proxies (``loss_ot``), and pull them toward its words (``loss_cl``).

    Each call in training is one step of the schedule. All state is in the checkpoint, and identical on all ranks.

    Args:
        num_proxies: The number of proxies of each class. The head sets it.
        channels: D. The head sets it.
        warmup_iters: The number of initial steps in which the vocabulary fills and both losses are 0.
        ot_weight: The weight of the optimal transport loss. 0 disables it.
        cl_weight: The weight of the contrastive loss. 0 disables it.
        vocabulary_size: V.
        words_per_step: The number of a class's oldest words that positives replace per step, over all ranks.
        refresh_interval: Steps between the k-means runs that set the proxies' marginals. 0 keeps them uniform.
        epsilon: The entropy regularization of the Sinkhorn algorithm.

    Raises:
        ValueError: If ``words_per_step`` or ``epsilon`` is out of range.
    """

    vocabulary: Tensor  # (C, V, D), unit vectors
    written: Tensor  # (C,): the total number of words written for each class
    marginals: Tensor  # (C, K)
    steps: Tensor

    def __init__(
        self,
        num_proxies: Sequence[int],
        channels: int,
        warmup_iters: int = 1000,
        ot_weight: float = 1.0,
        cl_weight: float = 1.0,
        vocabulary_size: int = 200,
        words_per_step: int = 10,
        refresh_interval: int = 2000,
        epsilon: float = 0.1,
    ) -> None:
        super().__init__()
        if not 1 <= words_per_step <= vocabulary_size:
            raise ValueError(f'words_per_step must be in [1, vocabulary_size={vocabulary_size}], got {words_per_step}')
        if epsilon <= 0:
            raise ValueError(f'epsilon must be > 0, got {epsilon}')
        self.num_proxies = list(num_proxies)
        self.warmup_iters = warmup_iters
        self.ot_weight = ot_weight
        self.cl_weight = cl_weight
        self.words_per_step = words_per_step
        self.refresh_interval = refresh_interval
        self.epsilon = epsilon
        counts = torch.tensor(self.num_proxies)[:, None]
        self.register_buffer('vocabulary', torch.zeros(len(counts), vocabulary_size, channels))
        self.register_buffer('written', torch.zeros(len(counts), dtype=torch.long))
        self.register_buffer('marginals', (torch.arange(max(num_proxies)) < counts) / counts)
        self.register_buffer('steps', torch.tensor(0))

    def forward(self, features: Tensor, cosines: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Compute the losses and, in training, update the vocabulary.

        Args:
            features: ``(N, D)`` features of the positives.
            cosines: ``(N, K)``, with the proxies of each one's class.
            labels: ``(N,)`` class indices.

        Returns:
            The enabled ones of ``loss_ot`` and ``loss_cl``.
        """
        step = int(self.steps)
        steps_after_warmup = step - self.warmup_iters
        refreshes = self.training and self.ot_weight and self.refresh_interval and steps_after_warmup >= 0
        if refreshes and steps_after_warmup % self.refresh_interval == 0:
            self.refresh_marginals()
        with torch.autocast(features.device.type, enabled=False):
            words = F.normalize(features.float(), dim=1, eps=MIN_NORM)
            zero = cosines.new_zeros((), dtype=torch.float32)
            is_active = steps_after_warmup >= 0 and len(labels) > 0
            losses = {}
            if self.ot_weight:
                losses['loss_ot'] = self.ot_weight * self._compute_ot_loss(cosines, labels) if is_active else zero
            if self.cl_weight:
                losses['loss_cl'] = self.cl_weight * self._compute_cl_loss(words, labels) if is_active else zero
        if self.training:
            self._update_vocabulary(words.detach(), labels, step)
            self.steps += 1
        return losses

    @torch.no_grad()
    def refresh_marginals(self) -> None:
        """Set the marginal of each class's k-th proxy to the fraction of its words in its k-th largest cluster.

        A class with fewer words than proxies keeps its marginals.
        """
        for label, num_proxies in enumerate(self.num_proxies) if is_main_process() else ():
            words = self.vocabulary[label, : int(self.written[label])]
            if 1 < num_proxies <= len(words):
                fractions = compute_cluster_fractions(words.float().cpu().numpy(), num_proxies)
                self.marginals[label, :num_proxies] = self.marginals.new_tensor(fractions)
        broadcast(self.marginals)

    def _compute_ot_loss(self, cosines: Tensor, labels: Tensor) -> Tensor:
        """Return the mean transport cost over the classes in ``labels``."""
        costs = (1 - cosines.float()) / 2
        plan = solve_sinkhorn(costs, labels, self.marginals, self.epsilon)
        return (plan * costs).sum() / plan.sum()

    def _compute_cl_loss(self, words: Tensor, labels: Tensor) -> Tensor:
        """Return the mean contrastive loss over the positives whose class has a word."""
        num_classes, capacity, _ = self.vocabulary.shape
        # The copy allows the vocabulary to change before the backward pass.
        vocabulary = self.vocabulary.flatten(0, 1).to(words.dtype, copy=True)
        similarities = (words @ vocabulary.t()).exp().view(-1, num_classes, capacity)
        is_filled = torch.arange(capacity, device=words.device) < self.written[:, None]
        class_sums = (similarities * is_filled).sum(2).clamp(min=1e-6)
        has_word = is_filled[labels, 0]
        losses = class_sums.sum(1).log() - class_sums.gather(1, labels[:, None])[:, 0].log()
        return (losses * has_word).sum() / has_word.sum().clamp(min=1)

    def _update_vocabulary(self, words: Tensor, labels: Tensor, step: int) -> None:
        num_classes, capacity, channels = self.vocabulary.shape
        # Seeded by the step, so that a resumed run samples the same words.
        random_keys = torch.rand(len(labels), generator=torch.Generator().manual_seed(step)).to(labels.device)
        sorted_labels, order = (labels + random_keys.double()).sort()
        sorted_labels = sorted_labels.long()
        positions = torch.arange(len(labels), device=labels.device) - torch.searchsorted(sorted_labels, sorted_labels)
        candidates = words.new_zeros(num_classes, self.words_per_step + 1, channels)  # the last slot takes the overflow
        candidates[sorted_labels, positions.clamp(max=self.words_per_step)] = words[order]
        # Interleave the candidates of all ranks.
        candidates = torch.stack(all_gather(candidates[:, :-1].contiguous()), 2).flatten(1, 2)
        # Neither an empty slot nor a word from a step with a floating-point overflow is a unit vector.
        is_word = candidates.square().sum(2) > 0.5
        counts = is_word.cumsum(1)
        classes, slots = (is_word & (counts <= self.words_per_step)).nonzero(as_tuple=True)
        destinations = (self.written[classes] + counts[classes, slots] - 1) % capacity
        self.vocabulary[classes, destinations] = candidates[classes, slots]
        self.written += counts[:, -1].clamp(max=self.words_per_step)
