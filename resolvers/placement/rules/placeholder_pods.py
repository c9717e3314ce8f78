"""Koordinator lets a pod act as a reservation. We count it as a pod, which is room for nobody."""

from collections.abc import Callable, Sequence

from resolvers.model.node import Node
from resolvers.model.selector import Selector
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import (
    Check,
    Rule,
)

_PLACEHOLDER = Selector.equal_to({"scheduling.koordinator.sh/operating-mode": "Reservation"})


class _PlaceholderPods(Check):
    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster

    def could_change_refusal(
        self, nodes: Sequence[Node], count_in: Callable[[ClusterState], int]
    ) -> str | None:
        found = self._cluster.pods_matching(_PLACEHOLDER)
        return "the room in pods that act as Koordinator reservations" if found else None


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    may_own = pods.demand.labels is not None and not pods.are_reservations
    return _PlaceholderPods(cluster) if may_own else None


PLACEHOLDER_PODS = Rule(_prepare, needs_scheduler=True)
