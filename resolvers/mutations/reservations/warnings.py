"""What a write to a reservation accepts, although it may not be what was meant."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from resolvers.core.duration import SECOND
from resolvers.model.gpu import MIB
from resolvers.model.node import Node
from resolvers.model.quantity import ONE
from resolvers.mutations.reservations.terms import Terms
from resolvers.mutations.write import Write
from resolvers.placement.engine import Placement
from resolvers.placement.request import Demand, PodSet, Requests
from resolvers.queries.cluster_state import state_of

# Koordinator's default. Whoever asks for longer likely wants standing capacity.
_USUAL_LIFETIME = timedelta(hours=24)


def of_input(requests: Requests | None, terms: Terms) -> Iterator[str]:
    if requests and 0 < (size := (requests.memory or 0) // ONE) < MIB:
        yield f'memory is {size} bytes. For gibibytes, write "{size}Gi".'
    if terms.allocate_once:
        yield from of_lifetime(terms.ttl, terms.expires_at)


def of_lifetime(ttl: int | None, expires_at: datetime | None) -> Iterator[str]:
    """Of a reservation that has allocateOnce."""
    is_long = ttl is not None and not 0 < ttl / SECOND <= _USUAL_LIFETIME.total_seconds()
    if is_long or (expires_at and expires_at - datetime.now(UTC) > _USUAL_LIFETIME):
        yield "It ends at its first pod, whatever its expiry. To keep it, set allocateOnce: false."


def of_room(write: Write, demand: Demand, node: Node | None) -> Iterator[str]:
    """Nothing while the nodes or their pods are unknown."""
    nodes = [node] if node else list(write.context.nodes_at_hand(write.cluster).values())
    if nodes and nodes[0].headroom is not None:
        # The reservation is written as it was given, and no admission adds to it.
        state = replace(state_of(write.context, write.cluster), tolerates_extended_resources=False)
        placement = Placement(state, PodSet(demand, 1, are_reservations=True), nodes)
        if not placement.max_replicas:
            cause = "".join(f" {each.message}" for each in placement.blockers[:1])
            yield f"No node has room now, so it stays PENDING.{cause}"
