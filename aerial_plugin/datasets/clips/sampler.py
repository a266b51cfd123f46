"""A test sampler that keeps frame order."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import Any

from mmengine.dist import get_dist_info
from mmengine.registry import DATA_SAMPLERS
from torch.utils.data import Sampler


@DATA_SAMPLERS.register_module()
class SequenceSampler(Sampler):
    """Assigns complete sequences to each rank, in frame order and without duplicates, to test a temporal model.

    ``seed`` is unused; the runner passes it to every sampler.
    """

    def __init__(self, dataset: Any, seed: int | None = None) -> None:
        sequences: dict[Any, list[tuple[int, int]]] = {}
        for index in range(len(dataset)):
            info = dataset.get_data_info(index)
            sequences.setdefault(info.get('sequence') or index, []).append((info.get('frame', 0), index))
        rank, world_size = get_dist_info()
        load_heap = [(0, candidate_rank) for candidate_rank in range(world_size)]
        rank_sequences = []
        for frames in sorted(sequences.values(), key=len, reverse=True):
            frame_count, least_loaded_rank = load_heap[0]
            heapq.heapreplace(load_heap, (frame_count + len(frames), least_loaded_rank))
            if least_loaded_rank == rank:
                rank_sequences.append([index for _, index in sorted(frames)])
        # Tools such as confusion_matrix.py pair results with images by position.
        self.indices = [index for indices in sorted(rank_sequences) for index in indices]

    def __iter__(self) -> Iterator[int]:
        return iter(self.indices)

    def __len__(self) -> int:
        return len(self.indices)
