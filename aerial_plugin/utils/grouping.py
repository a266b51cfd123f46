"""Grouping of items by a key."""

from collections.abc import Callable, Iterable


def group_items[Item, Key](items: Iterable[Item], get_key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Return the ``items`` of each key, in their order. Unlike in ``itertools.groupby``, they need not be adjacent."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(get_key(item), []).append(item)
    return groups
