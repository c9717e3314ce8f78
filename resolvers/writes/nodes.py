"""Cordoning and uncordoning."""

from contextlib import suppress

from resolvers.errors import UpstreamUnavailable
from resolvers.fleet.ledger import settle
from resolvers.fleet.node import Node
from resolvers.writes.kubernetes import nodes_of
from resolvers.writes.outcome import Outcome
from resolvers.writes.write import Write


async def set_schedulable(write: Write, schedulable: bool) -> Outcome:
    # The API server leaves the key out where it is false.
    stored = await nodes_of(write).change(lambda _: {"unschedulable": not schedulable or None})
    preview = _settled(write, stored.record) if write.dry_run and stored.record else None
    return Outcome((write.id,), preview=preview)


def _settled(write: Write, node: Node) -> Node:
    known = node
    with suppress(UpstreamUnavailable):  # Its pods are then unknown, and the response says why.
        known = (write.context.nodes(write.cluster) or {}).get(node.name, node)
    return settle(node, known.pods, known.reservations)
