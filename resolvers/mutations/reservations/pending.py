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
    """Computed with the `current` reservations, among which a pinned pending one counts as held."""
    by_node = defaultdict(list)
    for name, reservation in sorted(current.items()):
        counted = _as_counted(reservation, mirrored.get(name))
        by_node[counted.node_name].append(counted)
    return [_with(node, tuple(by_node[node.name])) for node in nodes]


def _with(node: Node, reservations: tuple[Reservation, ...]) -> Node:
    is_same = reservations == node.reservations
    return node if is_same else compute_capacity(node, node.pods, reservations)


def _as_counted(reservation: Reservation, mirrored: Reservation | None) -> Reservation:
    # The pod that ended it is then likely missing from the mirror too.
    is_just_used = reservation.phase is ReservationPhase.SUCCEEDED
    if is_just_used and mirrored and mirrored.uid == reservation.uid:
        reservation = mirrored
    if reservation.phase is ReservationPhase.PENDING and (node := reservation.requested_node_name):
        return replace(reservation, phase=ReservationPhase.WAITING, node_name=node)
    return reservation
