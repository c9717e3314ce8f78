"""`sameTopology`: all replicas go where one label has the same value."""

from collections.abc import Mapping

from resolvers.model.node import HOSTNAME, Node
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import (
    UNLIMITED,
    Check,
    ClusterObjects,
    DomainCheck,
    RejectionReason,
    Room,
    Rule,
)


class _SameTopology(DomainCheck):
    def __init__(self, key: str, replicas: int) -> None:
        self.key, self._replicas = key, replicas
        self.obstacle = (RejectionReason.TOPOLOGY, key, None)

    def room(self, node: Node) -> Room:
        return UNLIMITED if self.key in node.labels else [self.obstacle]

    def limit(self, rooms: Mapping[str, int]) -> Mapping[str, int]:
        best = min(rooms, key=lambda domain: (-rooms[domain], domain), default=None)
        return {} if best is None else {best: rooms[best]}

    def nodes_needed(self, rooms: Mapping[str, int], node: Node, each: int) -> int | None:
        if self.key == HOSTNAME:  # Each new node is a domain of its own.
            return 1 if each >= self._replicas else None
        return -(-(self._replicas - rooms.get(node.labels[self.key], 0)) // each)


def _prepare(pods: PodSet, _: ClusterObjects) -> Check | None:
    return _SameTopology(pods.topology_key, pods.replicas) if pods.topology_key else None


SAME_TOPOLOGY = Rule(_prepare)
