"""While DeviceClasses are unknown, a node with DRA devices may serve any extended resource."""

from collections.abc import Callable, Sequence

from resolvers.model.devices import DeviceClass
from resolvers.model.node import Node
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.dra.extended import UNREAD_CLASSES, extended_requests, served_on
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import Check, Rule


class _UnreadClasses(Check):
    notes = (UNREAD_CLASSES,)

    def __init__(self, pods: PodSet, cluster: ClusterState, resources: set[str]) -> None:
        self._pods, self._cluster, self._resources = pods, cluster, resources

    def could_change_refusal(
        self, nodes: Sequence[Node], count_in: Callable[[ClusterState], int]
    ) -> str | None:
        # The classes that its own claims name cannot be made up.
        if any(not each.resources for each in self._pods.demand.claims):
            return UNREAD_CLASSES
        widest = {name: DeviceClass(name, (), name) for name in self._resources}
        count = count_in(self._cluster.with_records(DeviceClass, widest))
        return UNREAD_CLASSES if count >= self._pods.replicas else None


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    if cluster.records(DeviceClass) is not None or not (asked := extended_requests(pods)):
        return None
    nodes = (node for node in cluster.nodes.values() if node.devices)
    resources = {name for node in nodes for name in served_on(node, asked)}
    return _UnreadClasses(pods, cluster, resources) if resources else None


UNREAD_DEVICE_CLASSES = Rule(_prepare)
