"""A node's ledger in physical cards."""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil, floor

from msgspec import Struct
from msgspec.structs import replace

from resolvers.model.gpu import (
    KOORDINATOR_SHARED,
    LARGEST_INT,
    NVIDIA_GPU,
    GpuCard,
    GpuLayout,
    GpuSharing,
    cards_requested,
)
from resolvers.model.pod import Pod
from resolvers.model.resources import Amounts

_ROUNDING = 1e-9


class CardUse(Struct, frozen=True, gc=False):
    requested: float
    held: float
    # What is left if the node is usable, and how many cards of that are untouched.
    room: float
    idle_cards: int
    cards: tuple[GpuCard, ...] | None = None


def cards_offered(layout: GpuLayout, amounts: Mapping[str, int]) -> float:
    """The working cards behind a node's allocatable amounts."""
    if layout.hami_cards:
        # With its device plugin down the node advertises nothing, whatever it once registered.
        running = amounts.get(NVIDIA_GPU, 0) > 0
        return float(sum(card.healthy for card in layout.hami_cards) * running)
    return sum(amounts.get(name, 0) * weight for name, weight in layout.weights.items())


def card_use(
    layout: GpuLayout, offered: Mapping[str, int], pods: Sequence[Pod], held: Iterable[Amounts]
) -> CardUse:
    """`offered` is what the node lets pods take; `held`, what each reservation still holds."""
    claims = list(held)
    if layout.hami_cards:
        return _hami_use(layout, offered, pods, claims)
    requests = [pod.amounts for pod in pods]
    sizes = [cards_requested(amounts, layout) or 0.0 for amounts in (*requests, *claims)]
    requested, reserved = sum(sizes[: len(requests)]), sum(sizes[len(requests) :])
    room = max(0.0, cards_offered(layout, offered) - requested - reserved)
    idle = _idle_cards(layout, offered, [*requests, *claims], sizes)
    return CardUse(requested, reserved, room, min(idle, floor(room + _ROUNDING)))


def _idle_cards(
    layout: GpuLayout, offered: Mapping[str, int], claims: list[Amounts], sizes: list[float]
) -> int:
    """Kubernetes does not say which card a share is on, so each is taken to touch another."""
    if layout.sharing is GpuSharing.NONE:
        touched = sum(
            max(ceil(size - _ROUNDING), claim.get(KOORDINATOR_SHARED, 0))
            for claim, size in zip(claims, sizes, strict=True)
        )
        return max(0, floor(cards_offered(layout, offered) + _ROUNDING) - touched)
    idle = 0
    for name, weight in layout.weights.items():
        # A card that MIG has partitioned is not whole, even when nothing runs on it.
        if layout.sharing is not GpuSharing.MIG or name == layout.whole_resource:
            cards = floor(offered.get(name, 0) * weight + _ROUNDING)
            idle += max(0, cards - sum(claim.get(name, 0) for claim in claims))
    return idle


def _hami_use(
    layout: GpuLayout, offered: Mapping[str, int], pods: Sequence[Pod], held: list[Amounts]
) -> CardUse:
    cards = _with_shares(layout.hami_cards, pods)
    # Pods that HAMi did not place, and reservations, name no card.
    unplaced = [pod.amounts for pod in pods if not pod.shares]
    loose = sum(cards_requested(amounts, layout) or 0.0 for amounts in unplaced)
    reserved = sum(cards_requested(amounts, layout) or 0.0 for amounts in held)
    working = [card for card in cards if card.healthy] if cards_offered(layout, offered) else []
    room = max(0.0, sum(1 - card.used for card in working) - loose - reserved)
    touched = sum(amounts.get(NVIDIA_GPU, 0) for amounts in (*unplaced, *held))
    idle = max(0, sum(not card.shares_used for card in working) - touched)
    return CardUse(sum(card.used for card in cards) + loose, reserved, room, idle, cards)


def _with_shares(cards: tuple[GpuCard, ...], pods: Sequence[Pod]) -> tuple[GpuCard, ...]:
    by_uuid = {card.uuid: card for card in cards}
    for pod in pods:
        for share in pod.shares:
            if card := by_uuid.get(share.uuid):
                by_uuid[share.uuid] = replace(
                    card,
                    shares_used=card.shares_used + 1,
                    memory_used=card.memory_used + share.memory,
                    core_percent_used=min(card.core_percent_used + share.core_percent, LARGEST_INT),
                )
    return tuple(by_uuid.values())
