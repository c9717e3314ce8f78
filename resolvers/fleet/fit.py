"""How many replicas one node can take, and what it lacks when that is none."""

from collections.abc import Sequence
from enum import Enum
from math import floor

from resolvers.fleet.demand import Demand
from resolvers.fleet.gpu import (
    HAMI_CORES,
    HAMI_MEMORY,
    MIB,
    NVIDIA_GPU,
    GpuCard,
    GpuSharing,
    cards_requested,
    hami_memory,
)
from resolvers.fleet.metadata import Taint, TaintEffect, blocking_taints
from resolvers.fleet.node import Node
from resolvers.fleet.reservation import AllocatePolicy, Reservation, ReservationPhase
from resolvers.fleet.resources import Amounts, shown_amount


class RejectionReason(Enum):
    NOT_READY = "NOT_READY"
    CORDONED = "CORDONED"
    TAINT = "TAINT"
    INSUFFICIENT = "INSUFFICIENT"
    RESERVED = "RESERVED"
    TOPOLOGY = "TOPOLOGY"

    # Enum's own hashes the name in Python code, and these are keys for every node of a fleet.
    __hash__ = object.__hash__


# The reason, its subject, and how much is missing.
Obstacle = tuple[RejectionReason, str | None, float | None]

# Two more things that a node can run out of. No resource can have these names.
_CARDS, _SHARES = "(whole cards)", "(replicas by shares)"
# What a demand for whole cards needs of a node that has none to give.
_NO_CARDS = "(cards that it does not have)"
_CORDON = Taint("node.kubernetes.io/unschedulable", effect=TaintEffect.NO_SCHEDULE)
_UNREADY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_NOT_READY: Obstacle = (RejectionReason.NOT_READY, None, None)
_CORDONED: Obstacle = (RejectionReason.CORDONED, None, None)


class Fit:
    """Tries one demand on settled nodes whose pods are known."""

    def __init__(self, demand: Demand) -> None:
        self._demand = demand
        self._minds_cordon = bool(blocking_taints([_CORDON], demand.tolerations))
        self._taints: dict[tuple[Taint, ...], list[str]] = {}
        self._needs: dict[object, Amounts] = {}

    def on(self, node: Node) -> tuple[int, list[Obstacle]]:
        """The number of replicas; or zero, and every reason why."""
        need = self._need(node)
        room = node.room or {}
        if _CARDS in need:
            room = {**room, _CARDS: node.idle_cards}
        elif _SHARES in need:
            room = {**room, _SHARES: _replicas_by_shares(self._demand, _open_cards(node))}
        if node.held and self._demand.labels is not None:
            count = self._count_with_reservations(node, need, dict(room))
        else:
            count = _count(need, room)
        barriers = self._barriers(node) if node.taints or not node.usable else []
        if count <= 0:
            barriers += self._shortages(node, need, room)
        return (0 if barriers else count), barriers

    def _barriers(self, node: Node) -> list[Obstacle]:
        found = [] if node.ready else [_NOT_READY]
        if not node.schedulable and self._minds_cordon:
            found.append(_CORDONED)
        if (keys := self._taints.get(node.taints)) is None:
            blocking = blocking_taints(node.taints, self._demand.tolerations)
            keys = self._taints[node.taints] = list(dict.fromkeys(each.key for each in blocking))
        for key in keys:
            # Kubernetes repeats both states as taints, which would be the same reason twice.
            if (node.ready or key not in _UNREADY_TAINTS) and (
                node.schedulable or key != _CORDON.key
            ):
                found.append((RejectionReason.TAINT, key, None))
        return found

    def _need(self, node: Node) -> Amounts:
        demand, layout = self._demand, node.gpu_layout
        if not demand.gpus:
            return demand.amounts
        kind = layout and (layout.whole_resource, layout.sharing is GpuSharing.HAMI)
        if (need := self._needs.get(kind)) is None:
            need = self._needs[kind] = demand.amounts | self._gpu_need(node)
        return need

    def _gpu_need(self, node: Node) -> Amounts:
        demand, layout = self._demand, node.gpu_layout
        whole = layout.whole_resource if layout else None
        if demand.share:
            return {NVIDIA_GPU: demand.gpus, _SHARES: 1}
        if layout is None or whole is None:
            # Such a node may have units of that name, but they are not whole cards.
            return {demand.gpu_resource: demand.gpus} if demand.gpu_resource else {_NO_CARDS: 1}
        weight = layout.weights.get(whole, 1.0)
        if demand.gpu_resource is None:
            return {whole: round(demand.gpus / weight), _CARDS: demand.gpus}
        is_whole = demand.gpu_resource == whole and weight == 1
        return {demand.gpu_resource: demand.gpus} | ({_CARDS: demand.gpus} if is_whole else {})

    def _count_with_reservations(self, node: Node, need: Amounts, room: Amounts) -> int:
        count = 0
        for each in node.reservations or ():
            if self._owns(each):
                count += _draw(each, need, _holding(node, each), room)
        return count + max(0, _count(need, room))

    def _owns(self, reservation: Reservation) -> bool:
        demand = self._demand
        is_open = reservation.phase is ReservationPhase.AVAILABLE and not (
            reservation.unschedulable or reservation.tainted
        )
        if not is_open or (reservation.allocate_once and not reservation.idle):
            return False
        labels = demand.labels or {}
        return any(one.admits(demand.namespace, labels, demand.owner) for one in reservation.owners)

    def _shortages(self, node: Node, need: Amounts, room: Amounts) -> list[Obstacle]:
        found: dict[str, Obstacle] = {}
        for name, amount in need.items():
            left = room.get(name, 0)
            if left < amount:
                subject, missing = self._shortage(node, name, amount - left, need)
                is_held = node.held and left + self._held_by_others(node, name) >= amount
                reason = RejectionReason.RESERVED if is_held else RejectionReason.INSUFFICIENT
                found[subject] = (reason, subject, missing)
        return list(found.values())

    def _shortage(self, node: Node, name: str, lack: int, need: Amounts) -> tuple[str, float]:
        if name is _NO_CARDS:
            return NVIDIA_GPU, float(self._demand.gpus)
        if name is _SHARES:
            return _share_shortage(self._demand, _open_cards(node))
        if name is _CARDS:
            whole = (node.gpu_layout.whole_resource if node.gpu_layout else None) or NVIDIA_GPU
            return whole, lack * need[whole] / need[_CARDS]
        return name, shown_amount(name, lack)

    def _held_by_others(self, node: Node, name: str) -> int:
        held = [each for each in node.reservations or () if each.uid in node.held]
        return sum(_holding(node, each).get(name, 0) for each in held)


def _count(need: Amounts, room: Amounts) -> int:
    get = room.get
    return min([get(name, 0) // amount for name, amount in need.items()])


def _holding(node: Node, reservation: Reservation) -> Amounts:
    """What its owners can still draw."""
    kept = reservation.inner_reserve
    held = {name: max(0, n - kept.get(name, 0)) for name, n in node.held[reservation.uid].items()}
    cards = cards_requested(held, node.gpu_layout)
    names_cards = node.gpu_layout is not None and node.gpu_layout.whole_resource in held
    return held | {_CARDS: floor((cards or 0) + 1e-9)} if names_cards else held


def _draw(reservation: Reservation, need: Amounts, held: Amounts, room: Amounts) -> int:
    """Places the replicas that take something from this reservation, and updates `room`."""
    if reservation.allocate_policy is AllocatePolicy.RESTRICTED:
        reach = room | held
    else:
        reach = {name: room.get(name, 0) + held.get(name, 0) for name in need}
    drawing = max(-(-held.get(name, 0) // amount) for name, amount in need.items())
    count = max(0, min(_count(need, reach), drawing, 1 if reservation.allocate_once else drawing))
    for name, amount in need.items() if count else ():
        unused = held.get(name, 0) - count * amount
        # Its first pod ends such a reservation, and what is left of it returns to the node.
        room[name] = room.get(name, 0) + (unused if reservation.allocate_once else min(0, unused))
    return count


def _open_cards(node: Node) -> list[GpuCard]:
    """Healthy HAMi cards, less one idle card for each claim that names none."""
    if not (node.gpu and node.gpu.cards and node.allocatable.get(NVIDIA_GPU)):
        return []
    healthy = [card for card in node.gpu.cards if card.healthy]
    idle = [card for card in healthy if not card.shares_used]
    return [card for card in healthy if card.shares_used] + idle[: node.idle_cards]


def _card_room(demand: Demand, card: GpuCard) -> int:
    """By HAMi's rules: 100% is exclusive, and a card with no compute left takes nothing more."""
    cores = demand.share.get(HAMI_CORES, 0)
    free_cores = card.core_percent_total - card.core_percent_used
    slots = card.shares_total - card.shares_used
    if cores == card.core_percent_total == 100:
        slots = min(slots, int(not card.shares_used))
    by_memory = (card.memory_total - card.memory_used) // max(1, hami_memory(demand.share, card))
    by_cores = free_cores // cores if cores else slots if free_cores > 0 else 0
    return max(0, min(slots, by_memory, by_cores))


def _replicas_by_shares(demand: Demand, cards: Sequence[GpuCard]) -> int:
    """Each replica needs its shares on different cards."""
    rooms = sorted((_card_room(demand, card) for card in cards), reverse=True)
    if len(rooms) < demand.gpus:
        return 0
    # With the roomiest k cards given to every replica, the others supply the rest.
    return min(sum(rooms[k:]) // (demand.gpus - k) for k in range(demand.gpus))


def _share_shortage(demand: Demand, cards: Sequence[GpuCard]) -> tuple[str, float]:
    """What the last of the best cards lacks, in the unit of HAMi's resource."""
    if len(cards) < demand.gpus:
        return NVIDIA_GPU, float(demand.gpus - len(cards))
    lacks = sorted(hami_memory(demand.share, c) - c.memory_total + c.memory_used for c in cards)
    if lacks[demand.gpus - 1] > 0:
        return HAMI_MEMORY, lacks[demand.gpus - 1] / MIB
    cores = max(1, demand.share.get(HAMI_CORES, 0))
    lacks = sorted(cores - card.core_percent_total + card.core_percent_used for card in cards)
    if lacks[demand.gpus - 1] > 0:
        return HAMI_CORES, float(lacks[demand.gpus - 1])
    return NVIDIA_GPU, float(demand.gpus - sum(_card_room(demand, card) > 0 for card in cards))
