"""The placement that `capacityReserve` decided on, in a form that outlasts the call.

A payload is always made from this, so a replay shows the same decision, with its nodes as they
are by then. It is part of the idempotency record: add fields, never change one.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from resolvers.model.node import Node
from resolvers.placement.engine import Assignment, NearMiss, Placement, Rejection
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import RejectionReason
from resolvers.queries.placement import Option
from resolvers.queries.selection import NodeSelection
from resolvers.runtime.cluster import Cluster


class _Rejection(msgspec.Struct, rename="camel"):
    reason: RejectionReason
    subject: str | None
    node_count: int
    # Each node's name, and what it lacks.
    nearest: list[tuple[str, float | None]]


class _Summary(msgspec.Struct, rename="camel"):
    fits: bool
    max_replicas: int
    topology_value: str | None
    # Each node's name, and its replicas.
    assignments: list[tuple[str, int]]
    rejections: list[_Rejection]
    # Each topology value, and how many replicas fit there.
    room: list[tuple[str | None, int]]


def summarise(
    placement: Placement,
) -> Any:
    rejections = [
        _Rejection(reason, subject, count, [(node.name, missing) for node, missing in nearest])
        for reason, subject, count, nearest in placement.rejections
    ]
    summary = _Summary(
        placement.fits,
        placement.max_replicas,
        placement.topology_value,
        [(node.name, replicas) for node, replicas in placement.assignments],
        rejections,
        # Only scaling up asks, and with a topology of hosts it is as long as the cluster.
        [] if placement.fits else _rooms(placement),
    )
    return msgspec.to_builtins(summary)


def _rooms(placement: Placement) -> list[tuple[str | None, int]]:
    key = placement.pods.topology_key
    return list(placement.rooms[key].items()) if key else [(None, placement.max_replicas)]


class StoredPlacement(Option):
    """Nodes that have gone since are left out of its lists."""

    def __init__(
        self,
        details: Any,
        cluster: Cluster,
        pods: PodSet,
        nodes: Mapping[str, Node],
        selection: NodeSelection,
    ) -> None:
        super().__init__(cluster, pods, (), selection)
        self._summary, self._nodes = (summary := msgspec.convert(details, _Summary)), nodes
        self.fits, self.max_replicas = summary.fits, summary.max_replicas
        self.topology_value = summary.topology_value
        if pods.topology_key:
            self.rooms[pods.topology_key] = {value or "": count for value, count in summary.room}

    @property
    def assignments(self) -> list[Assignment]:
        nodes = self._nodes
        return [
            Assignment(nodes[name], n) for name, n in self._summary.assignments if name in nodes
        ]

    @property
    def rejections(self) -> list[Rejection]:
        return [
            Rejection(each.reason, each.subject, each.node_count, self._near_misses(each))
            for each in self._summary.rejections
        ]

    def _near_misses(self, rejection: _Rejection) -> list[NearMiss]:
        nodes = self._nodes
        return [NearMiss(nodes[name], lack) for name, lack in rejection.nearest if name in nodes]
