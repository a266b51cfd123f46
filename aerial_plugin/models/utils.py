"""Inspection and validation of model settings."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn


def get_head_class_counts(model: nn.Module) -> dict[str, int]:
    """Return ``num_classes`` of each box head of ``model``, by module name.

    Proposal networks are excluded, since they have one class for any data. So is a coarse detector that is paired with
    a fine detector, since it may have one class too.
    """
    heads = ((name, vars(module)) for name, module in model.named_modules() if 'bbox_head' in name)
    counts = {name: fields['num_classes'] for name, fields in heads if 'num_classes' in fields}
    return {name: count for name, count in counts.items() if 'fine' in name.split('.')} or counts


def expand_per_level(name: str, value: int | Sequence[int], num_levels: int) -> list[int]:
    """Return the setting ``name`` as a list with one entry per level.

    Raises:
        ValueError: If ``value`` is neither an integer nor a sequence of length ``num_levels``.
    """
    values = [value] * num_levels if isinstance(value, int) else list(value)
    if len(values) != num_levels:
        raise ValueError(f'{name} must be an integer or have {num_levels} values, one per level, got {value}')
    return values


def check_channels(module: nn.Module, features: Sequence[Tensor], in_channels: list[int]) -> None:
    """Check ``(B, C, H, W)`` maps against ``in_channels``. A convolution's own error would not name the setting.

    Raises:
        ValueError: If the channel counts differ.
    """
    actual = [feature.shape[1] for feature in features]
    if actual != in_channels:
        raise ValueError(
            f'{type(module).__name__} has in_channels={in_channels}, but the input feature channels are {actual}'
        )
