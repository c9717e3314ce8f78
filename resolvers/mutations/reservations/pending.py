"""The room that a cluster has for new reservations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from resolvers.capacity.accounting import compute_capacity
from resolvers.model.node import Node
from resolvers.model.reservation import Reservation, ReservationPhase


def with_reservations(
    nodes: Iterable[Node], current: Mapping[str, Reservation], mirrored: Mapping[str, Reservation]
) -> list[Node]:
    """Settled with the `current` reservations, among which a pinned pending one counts as held."""
    by_node = defaultdict(list)
    for name, reservation in sorted(current.items()):
        counted = _as_counted(reservation, mirrored.get(name))
        by_node[counted.node_name].append(counted)
    return [
        node if (own := tuple(by_node[node.name])) == node.reservations else _settled(node, own)
        for node in nodes
    ]


def _settled(node: Node, reservations: tuple[Reservation, ...]) -> Node:
    return compute_capacity(node, node.pods, reservations)


def _as_counted(reservation: Reservation, mirrored: Reservation | None) -> Reservation:
    # The pod that ended it is then likely missing from the mirror too.
    is_just_used = reservation.phase is ReservationPhase.SUCCEEDED
    if is_just_used and mirrored and mirrored.uid == reservation.uid:
        reservation = mirrored
    if reservation.phase is ReservationPhase.PENDING and (node := reservation.requested_node_name):
        return replace(reservation, phase=ReservationPhase.WAITING, node_name=node)
    return reservation


def has_policy_conflict(node: Node) -> bool:
    """Ours always name a policy, and Koordinator keeps those apart from ones that name none."""
    return any(e.holds_capacity and e.allocate_policy is None for e in node.reservations or ())
