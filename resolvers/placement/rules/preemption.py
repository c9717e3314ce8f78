"""Preemption is not modelled. This tells when it could turn a no into a yes."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from resolvers.capacity.accounting import compute_capacity
from resolvers.model.node import Node
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import Check, Rule

# Computing a node without some of its pods is slow, so beyond this many all pods are taken to go.
_MOST_NODES_TRIED = 100


class _Preemption(Check):
    def __init__(self, pods: PodSet, cluster: ClusterState) -> None:
        self._pods, self._cluster = pods, cluster
        self._priority = pods.demand.constraints.priority

    def could_change_refusal(
        self, nodes: Sequence[Node], count_in: Callable[[ClusterState], int]
    ) -> str | None:
        own = self._priority
        nodes = [n for n in nodes if n.lowest_priority is not None and n.lowest_priority < own]
        if not nodes:
            return None
        emptied = [self._without_victims(node) for node in nodes[:_MOST_NODES_TRIED]]
        emptied += map(_without_pods, nodes[_MOST_NODES_TRIED:])
        could = count_in(self._cluster.with_nodes(emptied)) >= self._pods.replicas
        return "preemption of pods with a lower priority" if could else None

    def _without_victims(self, node: Node) -> Node:
        kept = tuple(p for p in node.pods or () if p.constraints.priority >= self._priority)
        return compute_capacity(node, kept, node.reservations)


def _without_pods(node: Node) -> Node:
    cards = int(node.capacity.allocatable.gpu or 0)
    return replace(node, pods=(), headroom=node.allocatable, idle_cards=cards, held={})


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    may_preempt = pods.demand.constraints.may_preempt and not pods.are_reservations
    return _Preemption(pods, cluster) if may_preempt else None


PREEMPTION = Rule(_prepare, ("preemptionPolicy", "priorityClassName"), needs_scheduler=True)
