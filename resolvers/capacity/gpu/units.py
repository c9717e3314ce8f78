"""Turns units of resources, and shares, into cards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import floor

from resolvers.model.gpu import (
    KOORDINATOR_MEMORY,
    KOORDINATOR_PERCENTS,
    WHOLE_CARD_RESOURCES,
    Allocator,
    CardShare,
    GpuLayout,
)
from resolvers.model.resources import Amounts

WHOLE_CARDS = dict.fromkeys(WHOLE_CARD_RESOURCES, 1.0)
# In cards. Bytes are rounded to whole percentages and back.
ROUNDING = 1e-6


@dataclass(slots=True)
class Load:
    """In percent of one card."""

    cores: float = 0.0
    memory: float = 0.0
    # Only its own shares can join those on a card. None if it is not known to be any one's.
    allocator: Allocator | None = None

    @property
    def used(self) -> float:
        return max(self.cores, self.memory) / 100

    def add(self, other: "Load") -> None:
        self.cores += other.cores
        self.memory += other.memory

    def room_for(self, share: "Load") -> int:
        if self.allocator not in (None, share.allocator):
            return 0
        parts = ((100 - self.cores, share.cores), (100 - self.memory, share.memory))
        return max(0, min((floor(left / n + ROUNDING) for left, n in parts if n), default=0))


def load_of(share: CardShare, card_memory: int | None) -> Load | None:
    """None for bytes of a card whose size is unknown."""
    percent = share.memory_percent
    if share.memory and not percent:
        if not card_memory:
            return None
        percent = 100 * share.memory / card_memory
    return Load(share.core_percent, percent, share.allocator)


def cards_in(capacity: Amounts, weights: Mapping[str, float]) -> float:
    return round(sum(capacity[name] * weight for name, weight in weights.items()), 9)


def cards_by_weight(
    asked: Mapping[str, int], weights: Mapping[str, float], card_memory: int | None
) -> float:
    """Koordinator's names and the vendor's describe the same cards, so the largest counts."""
    by_percent = max([asked.get(name, 0) for name in KOORDINATOR_PERCENTS]) / 100
    by_memory = asked.get(KOORDINATOR_MEMORY, 0) / card_memory if card_memory else 0.0
    by_units = [
        amount * weights.get(name, 0.0)
        for name, amount in asked.items()
        if name not in KOORDINATOR_PERCENTS
    ]
    return max(by_percent, by_memory, sum(by_units))


def limit_koordinator_headroom(headroom: Amounts, layout: GpuLayout, free_cards: float) -> None:
    """A card that was taken under one name is gone under the others too."""
    for name in KOORDINATOR_PERCENTS:
        if name in headroom:
            headroom[name] = min(headroom[name], round(free_cards * 100))
    if KOORDINATOR_MEMORY in headroom and layout.memory_per_card:
        free_memory = round(free_cards * layout.memory_per_card)
        headroom[KOORDINATOR_MEMORY] = min(headroom[KOORDINATOR_MEMORY], free_memory)


def kai_cards(shares: Sequence[CardShare], card_memory: int | None) -> float | None:
    loads = [load_of(share, card_memory) for share in shares]
    return None if None in loads else sum(min(1.0, load.used) for load in loads if load)


def replicas_on_different_cards(rooms: list[int], wanted: int) -> int:
    """`rooms` are the shares that each card has room for; a replica needs `wanted` cards."""
    if len(rooms) < wanted:
        return 0
    if wanted == 1:
        return sum(rooms)
    # With the roomiest k cards given to every replica, the others supply the rest.
    rest, counts = sum(rooms), []
    for k, room in enumerate(sorted(rooms, reverse=True)[:wanted]):
        counts.append(rest // (wanted - k))
        rest -= room
    return min(counts)
