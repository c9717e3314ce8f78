"""A pod with Koordinator's reservation affinity runs only where a reservation matches it."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from resolvers.model.node import Node
from resolvers.model.reservation import AFFINITY, AllocatePolicy, ReservationAffinity
from resolvers.placement.blocker import Blocker, BlockerKind
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.owned_reservations import ignores_reservations, owned_on
from resolvers.placement.request import Demand, PodSet
from resolvers.placement.rules.rule import (
    UNLIMITED,
    Check,
    NearMiss,
    Obstacle,
    RejectionReason,
    Room,
    Rule,
)

_NO_MATCH: list[Obstacle] = [(RejectionReason.NODE_SELECTOR, AFFINITY, None)]


class _ReservationAffinity(Check):
    selects_nodes = True

    def __init__(self, demand: Demand, affinity: ReservationAffinity) -> None:
        self._demand, self._affinity = demand, affinity

    def room(self, node: Node) -> Room:
        return UNLIMITED if node.held and owned_on(node, self._demand) else _NO_MATCH

    def explain(
        self, reason: RejectionReason, subject: str | None, misses: Sequence[NearMiss]
    ) -> Blocker:
        name = self._affinity.name
        message = (
            f"It must run in {f'the reservation {name}' if name else 'a matching reservation'},"
            " and none is available to it. Check that one exists, and that the pod is its owner."
        )
        if not self._affinity.is_readable:
            message = f"Its annotation {AFFINITY} is not JSON that Koordinator can read. Mend it."
        return Blocker(BlockerKind.RESERVED, subject, message)

    def could_change_refusal(
        self, nodes: Sequence[Node], count_in: Callable[[ClusterState], int]
    ) -> str | None:
        owned = (each for node in nodes if node.held for each in owned_on(node, self._demand))
        restricted = AllocatePolicy.RESTRICTED
        may_spill = any(not (r.allocate_once or r.allocate_policy is restricted) for r in owned)
        return "the node's own room, once an ALIGNED reservation is used up" if may_spill else None


def _prepare(pods: PodSet, _: ClusterState) -> Check | None:
    demand = pods.demand
    if pods.are_reservations or ignores_reservations(demand) or not demand.reservation_affinity:
        return None
    return _ReservationAffinity(demand, demand.reservation_affinity)


def _without_koordinator(pods: PodSet, cluster: ClusterState) -> PodSet:
    """No other scheduler reads the annotation."""
    demand = pods.demand
    is_koordinators = demand.constraints.scheduler_name == cluster.koordinator_scheduler
    if not demand.reservation_affinity or cluster.has_koordinator or is_koordinators:
        return pods
    return replace(pods, demand=replace(demand, reservation_affinity=None))


RESERVATION_AFFINITY = Rule(_prepare, needs_scheduler=True, admit=_without_koordinator)
