"""A namespace that is being deleted takes no new pod."""

from resolvers.model.namespace import Namespace
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.admission.verdict import (
    Verdict,
    is_created,
)
from resolvers.placement.rules.rule import Check, Rule


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    if not is_created(pods) or (namespaces := cluster.records(Namespace)) is None:
        return None
    name = pods.demand.namespace or ""
    if (own := namespaces.get(name)) is None:
        # Manifests often create it.
        is_there = name == "default" or pods.demand.admitted_in == (cluster.id, name)
        return None if is_there else Verdict(f"namespace {name}, which does not exist yet")
    message = f"Namespace {name} is being deleted. Use another, or create it again once it is gone."
    return Verdict().refuse(name, message) if own.terminating else None


NAMESPACE = Rule(_prepare)
