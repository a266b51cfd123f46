"""A collate function that minimizes the transfer cost from data loader workers."""

from __future__ import annotations

import io
import pickle
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.dataset import pseudo_collate
from mmengine.registry import FUNCTIONS
from torch.utils.data import get_worker_info


@FUNCTIONS.register_module()
def stacking_collate(samples: Sequence[dict | list[dict]]) -> dict:
    """Collate like ``pseudo_collate``. In a worker, stack images of equal size and pickle the annotations by value.

    Each tensor that leaves a worker opens a connection and a shared memory file, and a sample has several tensors.
    A sample that is a clip is flattened into its frames, in order.
    """
    batch = pseudo_collate(
        [frame for sample in samples for frame in (sample if isinstance(sample, list) else [sample])]
    )
    if get_worker_info() is not None:
        if len({image.shape for image in batch['inputs']}) == 1:
            batch['inputs'] = torch.stack(batch['inputs'])
        batch['data_samples'] = _PickledByValue(batch['data_samples'])
    return batch


class _PickledByValue:
    """Unpickles as ``payload``, whose tensors are copied instead of shared."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload

    def __reduce__(self) -> tuple:
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer)
        pickler.dispatch_table = {torch.Tensor: lambda tensor: (torch.from_numpy, (tensor.numpy(),))}
        pickler.dump(self.payload)
        return pickle.loads, (buffer.getvalue(),)
