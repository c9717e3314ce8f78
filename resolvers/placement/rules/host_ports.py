"""A host port serves one pod on each node."""

from collections.abc import Sequence

from resolvers.model.constraints import ANY_ADDRESS, HostPort
from resolvers.model.node import Node
from resolvers.placement.blocker import Blocker, BlockerKind, counted
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.owned_reservations import reserve_pods_on, sees_reserve_pods
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import (
    Check,
    NearMiss,
    RejectionReason,
    Room,
    Rule,
)


class _HostPorts(Check):
    def __init__(self, pods: PodSet, cluster: ClusterState) -> None:
        self._pods, self._ports = pods, pods.demand.constraints.host_ports
        self._sees_reserved = sees_reserve_pods(pods, cluster)

    def room(self, node: Node) -> Room:
        reserved = reserve_pods_on(node, self._pods) if self._sees_reserved else ()
        taken = [port for p in (*(node.pods or ()), *reserved) for port in p.constraints.host_ports]
        clashing = [_name(own) for own in self._ports if any(_clash(own, p) for p in taken)]
        return [(RejectionReason.HOST_PORT, name, None) for name in dict.fromkeys(clashing)] or 1

    def explain(
        self, reason: RejectionReason, subject: str | None, misses: Sequence[NearMiss]
    ) -> Blocker:
        message = f"Host port {subject} is taken on {counted(len(misses), 'node')}. {_ADVICE}"
        return Blocker(BlockerKind.HOST_PORT, subject, message)

    def explain_full(self, nodes: Sequence[Node]) -> Blocker:
        name, count = _name(self._ports[0]), counted(len(nodes), "node")
        message = (
            f"Host port {name} allows one replica on each node, which leaves {count}. {_ADVICE}"
        )
        return Blocker(BlockerKind.HOST_PORT, name, message)


_ADVICE = "Use another port, or do without hostPort and hostNetwork."


def _name(port: HostPort) -> str:
    return f"{port.port}/{port.protocol}"


def _clash(one: HostPort, other: HostPort) -> bool:
    addresses = {one.address, other.address}
    return one[:2] == other[:2] and (len(addresses) == 1 or ANY_ADDRESS in addresses)


HOST_PORTS = Rule(
    lambda pods, cluster: _HostPorts(pods, cluster) if pods.demand.constraints.host_ports else None,
    ("containers.ports",),
)
