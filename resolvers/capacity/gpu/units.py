"""Turns units of resources into cards, for the schemes that know no single cards."""

from collections.abc import Mapping

from resolvers.model.gpu import (
    KOORDINATOR_MEMORY,
    KOORDINATOR_PERCENTS,
    WHOLE_CARD_RESOURCES,
    GpuLayout,
)
from resolvers.model.resources import Amounts

WHOLE_CARDS = dict.fromkeys(WHOLE_CARD_RESOURCES, 1.0)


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
