"""How many replicas one node can take, and what it lacks when that is none."""

from enum import Enum
from math import floor
from typing import Any, NamedTuple

from resolvers.model.gpu import NVIDIA_GPU, cards_requested
from resolvers.model.metadata import Taint, TaintEffect, blocking_taints
from resolvers.model.node import Node
from resolvers.model.reservation import AllocatePolicy, Reservation, ReservationPhase
from resolvers.model.resources import Amounts
from resolvers.placement.request import Demand
from resolvers.placement.share_fit import replicas_by_shares, share_shortage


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


class _Check(NamedTuple):
    name: str
    amount: int
    # The resource that a shortage is told in, its units in one of these, and in one as shown.
    subject: str
    weight: int = 1
    divisor: int = 1


class _Need(NamedTuple):
    amounts: Amounts
    # Each a _Check, as a plain tuple, which unpacks faster.
    checks: list[tuple[Any, ...]]


class Fit:
    """Tries one demand on settled nodes whose pods are known."""

    def __init__(self, demand: Demand) -> None:
        self._demand = demand
        self._minds_cordon = bool(blocking_taints([_CORDON], demand.tolerations))
        self._taints: dict[tuple[Taint, ...], list[str]] = {}
        # By the name under which a node hands out whole cards.
        self._needs: dict[str | None, _Need] = {}

    def on(self, node: Node) -> tuple[int, list[Obstacle]]:
        """The number of replicas; or zero, and every reason why."""
        whole = node.gpu_layout.whole_resource if node.gpu_layout else None
        need = self._needs.get(whole) or self._need_on(node, whole)
        room, held = node.headroom or {}, node.held
        count = _COUNTLESS
        short: dict[str, Obstacle] = {}
        # This runs for every node of a fleet, so it makes one pass and calls little.
        for name, amount, subject, weight, divisor in need.checks:
            left = node.idle_cards if name is _CARDS else room.get(name, 0)
            if left < amount:
                count, lack = 0, (amount - left) * weight
                is_held = held and name is not _NO_CARDS and _held(held, subject) >= lack
                short[subject] = (_RESERVED if is_held else _INSUFFICIENT, subject, lack / divisor)
            elif left < count * amount:
                count = left // amount
        if self._demand.share:
            count = self._limit_by_shares(node, count, short)
        if held and self._demand.labels is not None:
            count = self._count_with_reservations(node, need.amounts)
        obstacles = [] if count else list(short.values())
        if node.taints or not (node.ready and node.schedulable):
            obstacles += self._barriers(node)
        return (0 if obstacles else count), obstacles

    def _limit_by_shares(self, node: Node, count: int, short: dict[str, Obstacle]) -> int:
        if not (most := replicas_by_shares(self._demand, node)):
            subject, missing = share_shortage(self._demand, node)
            short[subject] = (_INSUFFICIENT, subject, missing)
        return min(count, most)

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

    def _need_on(self, node: Node, whole: str | None) -> _Need:
        amounts = self._demand.amounts | (self._gpu_need(node) if self._demand.gpus else {})
        checks = []
        for name, amount in amounts.items():
            if name is _NO_CARDS:
                checks.append(_Check(name, amount, NVIDIA_GPU, self._demand.gpus))
            elif name is _CARDS and whole:
                checks.append(_Check(name, amount, whole, amounts[whole] // amount))
            elif name is not _SHARES:
                checks.append(_Check(name, amount, name, divisor=1000 if name == "cpu" else 1))
        need = self._needs[whole] = _Need(amounts, list(map(tuple, checks)))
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
        count, room = 0, {**(node.headroom or {}), _CARDS: node.idle_cards, _SHARES: shares}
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


def _held(held: dict[str, Amounts], resource: str) -> int:
    total = 0
    for amounts in held.values():
        total += amounts.get(resource, 0)
    return total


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
