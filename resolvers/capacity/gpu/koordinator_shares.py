"""Koordinator's shares of cards: those that a request asks for, and those that a pod was given."""

from collections.abc import Mapping
from functools import lru_cache

import msgspec

from resolvers.model.gpu import (
    KOORDINATOR_CORE,
    KOORDINATOR_GPU,
    KOORDINATOR_MEMORY,
    KOORDINATOR_PERCENTS,
    KOORDINATOR_RATIO,
    KOORDINATOR_SHARED,
    LARGEST_INT,
    Allocator,
    CardShare,
)
from resolvers.model.quantity import parse_quantity, to_amount

ALLOCATION = "scheduling.koordinator.sh/device-allocated"
_MOST_CARDS = 10_000


class _Device(msgspec.Struct, frozen=True):
    minor: int = 0
    resources: dict[str, str | int] = {}


class _Devices(msgspec.Struct):
    gpu: list[_Device] | None = None


def parse_allocation(text: str) -> tuple[CardShare, ...]:
    """Empty for a pod that was given only other devices. Raises ValueError."""
    devices = msgspec.json.decode(text, type=_Devices).gpu or ()
    return tuple(_given(each.minor, tuple(each.resources.items())) for each in devices)


@lru_cache(maxsize=4096)
def _given(minor: int, resources: tuple[tuple[str, str | int], ...]) -> CardShare:
    # Early releases had the same names under kubernetes.io.
    amounts = {
        name.replace("kubernetes.io/", "koordinator.sh/"): to_amount(
            name, parse_quantity(str(text))
        )
        for name, text in resources
    }
    cores, ratio = amounts.get(KOORDINATOR_CORE, 0), amounts.get(KOORDINATOR_RATIO, 0)
    memory = amounts.get(KOORDINATOR_MEMORY, 0)
    if not (0 <= cores <= 100 and 0 <= ratio <= 100 and 0 <= memory <= LARGEST_INT << 20):
        raise ValueError("a figure is out of range")
    return CardShare(str(minor), memory, cores, ratio, Allocator.KOORDINATOR)


def asked_shares(amounts: Mapping[str, int]) -> tuple[CardShare, ...]:
    """One for each card that the request needs, as Koordinator divides it."""
    both = amounts.get(KOORDINATOR_GPU, 0)
    cores, ratio = (
        both or amounts.get(KOORDINATOR_CORE, 0),
        both or amounts.get(KOORDINATOR_RATIO, 0),
    )
    memory = amounts.get(KOORDINATOR_MEMORY, 0)
    if not (cores or ratio or memory):
        return ()
    count = amounts.get(KOORDINATOR_SHARED) or (ratio // 100 if ratio % 100 == 0 else 0) or 1
    count = min(count, _MOST_CARDS)
    share = CardShare("", memory // count, cores // count, ratio // count, Allocator.KOORDINATOR)
    return (share,) * count


def why_refused(amounts: Mapping[str, int]) -> str | None:
    """What Koordinator has against a request, whatever the nodes."""
    cards = amounts.get(KOORDINATOR_SHARED)
    for name in KOORDINATOR_PERCENTS:
        percent = amounts.get(name, 0)
        if cards and (percent % cards or percent > 100 * cards):
            return f"Koordinator needs {name} to divide among the {cards} cards, up to 100 each"
        if not cards and percent > 100 and percent % 100:
            return f"Koordinator takes {name} up to 100, or in whole hundreds, and not {percent}"
    has_memory = amounts.get(KOORDINATOR_RATIO) or amounts.get(KOORDINATOR_MEMORY)
    if (cards or amounts.get(KOORDINATOR_CORE)) and not has_memory:
        return f"Koordinator refuses a share with no memory; add {KOORDINATOR_RATIO}"
    return None
