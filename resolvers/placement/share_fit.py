"""How HAMi shares fit on a node, card by card."""

from collections.abc import Sequence

from resolvers.model.gpu import HAMI_CORES, HAMI_MEMORY, MIB, NVIDIA_GPU, GpuCard, hami_memory
from resolvers.model.node import Node
from resolvers.placement.request import Demand


def replicas_by_shares(demand: Demand, node: Node) -> int:
    """Each replica needs its shares on different cards."""
    cards, wanted = _open_cards(node), demand.gpus
    if len(cards) < wanted:
        return 0
    rooms = _rooms(demand, cards)
    if wanted == 1:
        return sum(rooms)
    rooms.sort(reverse=True)
    # With the roomiest k cards given to every replica, the others supply the rest.
    return min([sum(rooms[k:]) // (wanted - k) for k in range(wanted)])


def share_shortage(demand: Demand, node: Node) -> tuple[str, float]:
    """What the last of the best cards lacks, in the unit of HAMi's resource."""
    cards, wanted = _open_cards(node), demand.gpus
    if len(cards) < wanted:
        return NVIDIA_GPU, float(wanted - len(cards))
    lacks = sorted([hami_memory(demand.share, c) - c.memory_total + c.memory_used for c in cards])
    if lacks[wanted - 1] > 0:
        return HAMI_MEMORY, lacks[wanted - 1] / MIB
    cores = max(1, demand.share.get(HAMI_CORES, 0))
    lacks = sorted([cores - card.core_percent_total + card.core_percent_used for card in cards])
    if lacks[wanted - 1] > 0:
        return HAMI_CORES, float(lacks[wanted - 1])
    return NVIDIA_GPU, float(wanted - sum(map(bool, _rooms(demand, cards))))


def _open_cards(node: Node) -> Sequence[GpuCard]:
    """Healthy cards, less one idle card for each claim that names none."""
    if not (node.gpu and node.gpu.cards and node.allocatable.get(NVIDIA_GPU)):
        return ()
    cards, idle = [], node.idle_cards
    for card in node.gpu.cards:
        if card.healthy and (card.shares_used or (idle := idle - 1) >= 0):
            cards.append(card)
    return cards


def _rooms(demand: Demand, cards: Sequence[GpuCard]) -> list[int]:
    """By HAMi's rules: 100% is exclusive, and a card with no compute left takes nothing more."""
    cores, memory = demand.share.get(HAMI_CORES, 0), demand.share.get(HAMI_MEMORY, 0) * MIB
    rooms = []
    for card in cards:
        room = card.shares_total - card.shares_used
        size = memory or hami_memory(demand.share, card) or 1
        if (by_memory := (card.memory_total - card.memory_used) // size) < room:
            room = by_memory
        free_cores = card.core_percent_total - card.core_percent_used
        if cores:
            is_barred = cores == card.core_percent_total == 100 and card.shares_used
            room = 0 if is_barred else min(room, free_cores // cores)
        rooms.append(room if room > 0 and free_cores > 0 else 0)
    return rooms
