"""A pod stays out of the domains of the pods that it avoids, and of those that avoid it."""

from collections.abc import Iterable, Mapping, Sequence

from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.placement.blocker import Blocker, BlockerKind, counted, how_many
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.domains import Limit, OnePerDomain
from resolvers.placement.owned_reservations import reserve_pods
from resolvers.placement.pod_terms import Terms, as_admitted
from resolvers.placement.request import PodSet
from resolvers.placement.rules.nominated_pods import nominated_ahead
from resolvers.placement.rules.rule import (
    UNLIMITED,
    Check,
    NearMiss,
    Obstacle,
    RejectionReason,
    Room,
    Rule,
)


class _PodAntiAffinity(Check):
    def __init__(self, pods: PodSet, cluster: ClusterState) -> None:
        demand, self._cluster = pods.demand, cluster
        self._namespace, self._labels = demand.namespace, demand.labels or {}
        self._terms = as_admitted(demand.constraints.pod_anti_affinity, self._labels)
        self._reader = reader = Terms(cluster, assumes=False)
        # By label and value, a pod that closes the domain.
        self.closed: dict[str, dict[str, Pod]] = {}
        for term in self._terms:
            self._close(term.topology_key, reader.bound_pods(term, self._namespace))
        for group in cluster.anti_affine_pods:
            for key in self._avoided_by(group[0]):
                self._close(key, group)
        for pod in reserve_pods(pods, cluster):
            for key in (*self._avoided_by(pod), *self._avoiding(pod.namespace, pod.labels)):
                self._close(key, [pod])
        # A nominated pod closes its own node, and not the rest of its domain.
        self.expecting = {
            (name, key): pod
            for name, nominated in nominated_ahead(pods, cluster).items()
            for pod in nominated
            for key in (*self._avoided_by(pod), *self._avoiding(pod.namespace, pod.labels))
        }
        for _, key in self.expecting:
            self.closed.setdefault(key, {})
        own = dict.fromkeys(self._avoiding(self._namespace, self._labels))
        self.limits = [(OnePerDomain(key), _obstacle(key)) for key in own]
        self.unchecked = reader.unchecked

    def _avoiding(self, namespace: str | None, labels: Mapping[str, str]) -> list[str]:
        matches, own = self._reader.matches, self._namespace
        return [t.topology_key for t in self._terms if matches(t, own, namespace, labels)]

    def _avoided_by(self, pod: Pod) -> list[str]:
        return [
            term.topology_key
            for term in pod.constraints.pod_anti_affinity
            if self._reader.matches(term, pod.namespace, self._namespace, self._labels)
        ]

    def _close(self, key: str, pods: Iterable[Pod]) -> None:
        nodes = self._cluster.nodes
        for pod in pods:
            if (node := nodes.get(pod.node_name or "")) and key in node.labels:
                self.closed.setdefault(key, {})[node.labels[key]] = pod

    def room(self, node: Node) -> Room:
        labels = node.labels
        return [
            _obstacle(key)
            for key, closed in self.closed.items()
            if key in labels and (labels[key] in closed or (node.bound_name, key) in self.expecting)
        ] or UNLIMITED

    def explain(
        self, reason: RejectionReason, subject: str | None, misses: Sequence[NearMiss]
    ) -> Blocker:
        node, key = misses[0].node, subject or ""
        pod = self.closed[key].get(node.labels[key]) or self.expecting[node.name, key]
        whose = "That pod's" if key in self._avoided_by(pod) else "Its"
        message = (
            f"It may not share its {key} with pods such as {pod.namespace}/{pod.name}, which rules"
            f" out {counted(len(misses), 'node')}. {whose} anti-affinity says so; relax it, or add"
            " nodes in another domain."
        )
        return Blocker(BlockerKind.POD_AFFINITY, subject, message)

    def explain_limit(self, limit: Limit, least: int, most: int) -> Blocker:
        message = (
            f"Its anti-affinity allows one replica in each {limit.key}, so {how_many(least, most)}."
            " Make it preferred, or add nodes in other domains."
        )
        return Blocker(BlockerKind.POD_AFFINITY, limit.key, message)


def _obstacle(key: str) -> Obstacle:
    return RejectionReason.POD_ANTI_AFFINITY, key, None


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    check = _PodAntiAffinity(pods, cluster)
    return check if check.closed or check.limits or check.unchecked else None


POD_ANTI_AFFINITY = Rule(_prepare, ("affinity",), needs_scheduler=True)
