"""The scheduler keeps room for a nominated pod against those of equal or lower priority."""

from collections.abc import Mapping, Sequence

from resolvers.model.pod import Pod
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.rule import Check, Rule


class _NominatedPods(Check):
    def __init__(self, expected: Mapping[str, Sequence[Pod]]) -> None:
        self.expected_pods = expected
        if any(pod.claims for pods in expected.values() for pod in pods):
            self.notes = ["the devices that nominated pods will claim"]


def nominated_ahead(pods: PodSet, cluster: ClusterState) -> dict[str, list[Pod]]:
    """By node."""
    priority = pods.demand.constraints.priority
    ahead = {
        name: [p for p in nominated if p.constraints.priority >= priority and p.id != pods.pod_id]
        for name, nominated in cluster.nominated_pods.items()
    }
    return {name: found for name, found in ahead.items() if found}


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    expected = nominated_ahead(pods, cluster)
    return _NominatedPods(expected) if expected else None


NOMINATED_PODS = Rule(_prepare, ("priority",), needs_scheduler=True)
