"""How many replicas one node can take, and what it lacks when that is none."""

from enum import Enum
from math import floor

from resolvers.fleet.demand import Demand
from resolvers.fleet.gpu import (
    NVIDIA_GPU,
    GpuSharing,
    cards_requested,
)
from resolvers.fleet.metadata import Taint, TaintEffect, blocking_taints
from resolvers.fleet.node import Node
from resolvers.fleet.reservation import AllocatePolicy, Reservation, ReservationPhase
from resolvers.fleet.resources import Amounts, shown_amount
from resolvers.fleet.share_fit import replicas_by_shares, share_shortage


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
_INSUFFICIENT, _RESERVED = RejectionReason.INSUFFICIENT, RejectionReason.RESERVED
_COUNTLESS = 2**63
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
        need, room = self._need(node), node.room or {}
        count, short = _COUNTLESS, []
        # This runs for every node of a fleet, so it makes one pass and copies nothing.
        for name, amount in need.items():
            left = node.idle_cards if name is _CARDS else room.get(name)
            if left is None:
                left = replicas_by_shares(self._demand, node) if name is _SHARES else 0
            if left < amount:
                count = 0
                short.append((name, amount - left))
            elif left < count * amount:
                count = left // amount
        if node.held and self._demand.labels is not None:
            count = self._count_with_reservations(node, need)
        barriers = self._barriers(node) if node.taints or not node.usable else []
        if not count:
            barriers += self._shortages(node, need, short)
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

    def _count_with_reservations(self, node: Node, need: Amounts) -> int:
        shares = replicas_by_shares(self._demand, node) if _SHARES in need else 0
        count, room = 0, {**(node.room or {}), _CARDS: node.idle_cards, _SHARES: shares}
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

    def _shortages(self, node: Node, need: Amounts, short: list[tuple[str, int]]) -> list[Obstacle]:
        found: dict[str, Obstacle] = {}
        held = node.held
        for name, lack in short:
            if name is _SHARES:
                subject, missing = share_shortage(self._demand, node)
                found[subject] = (_INSUFFICIENT, subject, missing)
                continue
            if name is _NO_CARDS:
                name, lack = NVIDIA_GPU, self._demand.gpus
            elif name is _CARDS:
                name = (node.gpu_layout.whole_resource if node.gpu_layout else None) or NVIDIA_GPU
                lack = lack * need[name] // need[_CARDS]
            reason = _INSUFFICIENT
            if held and name in need:
                kept = 0
                for amounts in held.values():
                    kept += amounts.get(name, 0)
                reason = _RESERVED if kept >= lack else reason
            found[name] = (reason, name, shown_amount(name, lack))
        return list(found.values())


def _count(need: Amounts, room: Amounts) -> int:
    get = room.get
    return min([get(name, 0) // amount for name, amount in need.items()])


def _holding(node: Node, reservation: Reservation) -> Amounts:
    """What its owners can still draw."""
    kept = reservation.inner_reserve
    held = {name: max(0, n - kept.get(name, 0)) for name, n in node.held[reservation.uid].items()}
    if node.gpu_layout is None or node.gpu_layout.whole_resource not in held:
        return held
    return held | {_CARDS: floor((cards_requested(held, node.gpu_layout) or 0) + 1e-9)}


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
