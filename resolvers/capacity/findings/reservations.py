"""Findings about reservations."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta

from resolvers.capacity.accounting import is_idle, on_node
from resolvers.model.finding import Finding, FindingKind
from resolvers.model.node import Node
from resolvers.model.reservation import Reservation, ReservationPhase

# Koordinator answers within seconds.
_LONGEST_WAIT = timedelta(minutes=5)


def of_reservations(
    reservations: Iterable[Reservation], nodes: Mapping[str, Node], now: datetime
) -> Iterator[Finding]:
    for each in reservations:
        node = nodes.get(each.node_name or each.requested_node_name or "")
        if message := _why_stuck(each, now):
            kind, held = FindingKind.RESERVATION_STUCK, each.requests
        elif is_idle(each, node):
            kind, held = FindingKind.RESERVATION_IDLE, each.allocatable or each.requests
            message = (
                f"Reservation {each.name} holds capacity that no pod uses. Check that its owners"
                " match your pods and that those use Koordinator's scheduler, or delete it."
            )
        else:
            continue
        gpus = on_node(held.amounts, node).gpu
        yield Finding.of(
            kind, each.cluster_id, each.id, message, gpus=gpus, node=node, reservation=each
        )


def _why_stuck(reservation: Reservation, now: datetime) -> str | None:
    name, refusal = reservation.name, reservation.message
    is_pending = reservation.phase is ReservationPhase.PENDING
    if is_pending and refusal:
        return (
            f"Reservation {name} cannot be placed: {refusal.rstrip('.')}."
            " Make room, or replace it with a smaller one."
        )
    if now - reservation.created_at <= _LONGEST_WAIT:
        return None
    if is_pending:
        return (
            f"No scheduler has placed reservation {name}. Check that Koordinator runs, under the"
            " schedulerName in the reservation's template."
        )
    if reservation.phase is ReservationPhase.WAITING:
        return (
            f"Reservation {name} waits for pods on its node to end. Move them, or replace it with"
            " one on another node."
        )
    return None
