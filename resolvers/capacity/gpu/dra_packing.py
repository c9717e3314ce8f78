"""How much of a card its free partitions can still take together, where they share counters."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from operator import sub
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
# Its fraction of the card, and what it draws from each counter.
_Partition = tuple[float, tuple[int, ...]]

_ROUNDING = 1e-9
# An H100 has a few thousand ways to be partitioned.
_MOST_LAYOUTS = 20_000


def most_that_fits(
    partitions: Sequence[tuple[float, Mapping[Key, int]]], left: Mapping[Key, int], limit: float
) -> float:
    """At most `limit`. Raises ValueError where there are too many layouts to try."""
    keys = list(dict.fromkeys(key for _, drawn in partitions for key in drawn))
    # Without the counters' names, cards of one model in one state share a result.
    plain = [(size, tuple([drawn.get(key, 0) for key in keys])) for size, drawn in partitions]
    most = _search(tuple(sorted(plain, reverse=True)), tuple([left[key] for key in keys]), limit)
    if most is None:
        raise ValueError("its partitions overlap in too many ways to tell how much is free")
    return most


@lru_cache(maxsize=1024)
def _search(
    partitions: tuple[_Partition, ...], left: tuple[int, ...], limit: float
) -> float | None:
    # By what a layout leaves of the counters, the most of the card that it takes.
    layouts = {left: 0.0}
    for size, drawn in partitions:
        for counters, taken in list(layouts.items()):
            if min(rest := tuple(map(sub, counters, drawn)), default=0) >= 0:
                if taken + size >= limit - _ROUNDING:
                    return limit
                layouts[rest] = max(layouts.get(rest, 0.0), taken + size)
        if len(layouts) > _MOST_LAYOUTS:
            return None
    return max(layouts.values())
