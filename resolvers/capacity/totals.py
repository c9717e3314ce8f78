"""Adds up the capacities of thousands of nodes quickly, and exactly.

A node's figures are packed side by side into one long integer, so that one addition adds them all.
Read one by one, they would each have to be fetched from another place in memory.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, groupby
from operator import attrgetter

from resolvers.model.resources import NODE_GPU_DIGITS, SUM_GPU_DIGITS, Capacity

# No figure is negative. The largest, 2**63 cards in trillionths, fits millions of times over.
_FIGURE_BYTES = 16
_ALL_PARTS, _PARTS_ALWAYS_KNOWN = 7, 2
_CARD = 10**NODE_GPU_DIGITS
# Nodes of unknown use, nodes with uncounted cards, and whole cards free; then each part's cards.
_COUNTS = 3
_BEFORE_AMOUNTS = _COUNTS + _ALL_PARTS
_names, _packed = attrgetter("names"), attrgetter("packed")
# For each set of resource names, the packed sum of the nodes that have just those.
_Sums = tuple[tuple[tuple[str, ...], int], ...]


def node_capacity(
    names: tuple[str, ...],
    parts: Sequence[Sequence[int]],
    gpus: Sequence[float | None],
    free_whole_gpus: int | None,
    *,
    uncounted: bool,
) -> Capacity:
    """As `Capacity.of`, and fit for `add_capacities`."""
    counts = int(len(parts) < _ALL_PARTS), int(uncounted), free_whole_gpus or 0
    cards = [round(each * _CARD) if each else 0 for each in gpus]
    figures = chain(counts, cards, [0] * (_ALL_PARTS - len(cards)), *parts)
    return Capacity.of(names, parts, gpus, free_whole_gpus, int(uncounted), _pack(figures))


def add_capacities(capacities: Iterable[Capacity]) -> Capacity:
    """Of nodes or of other sums. Only total and allocatable are known if any node's use is not."""
    alike: dict[tuple[str, ...], int] = defaultdict(int)
    for names, run in groupby(capacities, _names):
        alike[names] += sum(map(_packed, run))
    return _capacity_of(tuple(alike.items()))


# Between two snapshots the sums of most pools and node groups stay the same.
@lru_cache(maxsize=2048)
def _capacity_of(sums: _Sums) -> Capacity:
    names, figures = _merged(sums)
    unknown, uncounted, free_whole = figures[:_COUNTS]
    count, width = _PARTS_ALWAYS_KNOWN if unknown else _ALL_PARTS, len(names)
    amounts, cards = figures[_BEFORE_AMOUNTS:], figures[_COUNTS : _COUNTS + count]
    parts = [amounts[part * width : (part + 1) * width] for part in range(count)]
    # Once some cards are counted, every figure is of those cards, a zero too.
    if uncounted and not cards[0]:
        return Capacity.of(names, parts, [None] * count, None, uncounted, _pack(figures))
    gpus = [round(each / _CARD, SUM_GPU_DIGITS) for each in cards]
    return Capacity.of(
        names, parts, gpus, None if unknown else free_whole, uncounted, _pack(figures)
    )


def _merged(sums: _Sums) -> tuple[tuple[str, ...], list[int]]:
    names = tuple(sorted({name for own, _ in sums for name in own}))
    figures = _unpacked(0, names)
    for own, packed in sums:
        for place, figure in zip(_places(own, names), _unpacked(packed, own), strict=True):
            figures[place] += figure
    return names, figures


def _pack(figures: Iterable[int]) -> int:
    data = b"".join([figure.to_bytes(_FIGURE_BYTES, "little") for figure in figures])
    return int.from_bytes(data, "little")


def _unpacked(packed: int, names: tuple[str, ...]) -> list[int]:
    count = _BEFORE_AMOUNTS + _ALL_PARTS * len(names)
    halves = struct.unpack("<" + "QQ" * count, packed.to_bytes(count * _FIGURE_BYTES, "little"))
    lows, highs = halves[::2], halves[1::2]
    return [a + (b << 64) for a, b in zip(lows, highs, strict=True)] if any(highs) else list(lows)


@lru_cache(maxsize=1024)
def _places(own: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    """Where each figure of a node goes among those of a sum that has more names."""
    amounts = [part * len(names) + names.index(n) for part in range(_ALL_PARTS) for n in own]
    return [*range(_BEFORE_AMOUNTS), *(_BEFORE_AMOUNTS + place for place in amounts)]
