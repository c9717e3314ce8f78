"""A pod runs only in domains that hold a pod which matches all of its affinity terms."""

from collections.abc import Sequence

from resolvers.model.node import Node
from resolvers.placement.blocker import Blocker, BlockerKind, counted, how_many, listed
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.domains import Limit, SameDomain
from resolvers.placement.pod_terms import Terms, as_admitted, domains_of
from resolvers.placement.request import Demand, PodSet
from resolvers.placement.rules.rule import (
    UNLIMITED,
    Check,
    NearMiss,
    Obstacle,
    RejectionReason,
    Room,
    Rule,
)


class _PodAffinity(Check):
    def __init__(self, demand: Demand, cluster: ClusterState) -> None:
        namespace, labels = demand.namespace, demand.labels or {}
        self._terms = terms = as_admitted(demand.constraints.pod_affinity, labels)
        reader = Terms(cluster, assumes=True)
        pods = [
            pod
            for pod in reader.bound_pods(terms[0], namespace)
            if all(reader.matches(t, namespace, pod.namespace, pod.labels) for t in terms[1:])
        ]
        keys = dict.fromkeys(term.topology_key for term in terms)
        self._domains = {key: domains_of(pods, key, cluster) for key in keys}
        matches_itself = all(reader.matches(t, namespace, namespace, labels) for t in terms)
        self.unchecked = reader.unchecked
        # The first of its kind may go anywhere, and the others follow it.
        is_first = matches_itself and not any(self._domains.values())
        self._anywhere = is_first or (matches_itself and bool(self.unchecked))
        if is_first:
            self.limits = [(SameDomain(key, is_our_choice=False), _obstacle(key)) for key in keys]

    def room(self, node: Node) -> Room:
        labels = node.labels
        return [
            _obstacle(key)
            for key, domains in self._domains.items()
            if key not in labels or not (self._anywhere or labels[key] in domains)
        ] or UNLIMITED

    def explain(
        self, reason: RejectionReason, subject: str | None, misses: Sequence[NearMiss]
    ) -> Blocker:
        wanted = listed(str(term.selector or "nothing") or "any labels" for term in self._terms)
        if self._anywhere:
            found = f"The label is missing on {counted(len(misses), 'node')}."
        elif domains := self._domains[subject or ""]:
            found = f"Those run only in {listed(domains)}. Make room there, or relax the affinity."
        else:
            found = "No such pod runs on a node with that label. Start one first."
        message = f"It must share its {subject} with a pod that matches {wanted}. {found}"
        return Blocker(BlockerKind.POD_AFFINITY, subject, message)

    def explain_limit(self, limit: Limit, least: int, most: int) -> Blocker:
        message = (
            f"All replicas follow the first into one {limit.key}, so {how_many(least, most)}."
            " Select a domain that has room, or relax the affinity."
        )
        return Blocker(BlockerKind.POD_AFFINITY, limit.key, message)


def _obstacle(key: str) -> Obstacle:
    return RejectionReason.POD_AFFINITY, key, None


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    return _PodAffinity(pods.demand, cluster) if pods.demand.constraints.pod_affinity else None


POD_AFFINITY = Rule(_prepare, ("affinity",), needs_scheduler=True)
