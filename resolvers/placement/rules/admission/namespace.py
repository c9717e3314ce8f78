"""A namespace that is being deleted takes no new pod, and one may enforce Pod Security."""

from resolvers.model.namespace import Namespace
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.admission.verdict import (
    Verdict,
    is_created,
)
from resolvers.placement.rules.rule import Check, Rule

_ENFORCE = "pod-security.kubernetes.io/enforce"


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    if not is_created(pods) or (namespaces := cluster.records(Namespace)) is None:
        return None
    name = pods.demand.namespace or ""
    if (own := namespaces.get(name)) is None:
        # Manifests often create it.
        is_there = name == "default" or pods.demand.admitted_in == (cluster.id, name)
        return None if is_there else Verdict(f"namespace {name}, which does not exist yet")
    message = f"Namespace {name} is being deleted. Use another, or create it again once it is gone."
    if own.terminating:
        return Verdict().refuse(name, message)
    if (level := own.labels.get(_ENFORCE)) not in pods.demand.broken_security_levels:
        return None
    # No refusal is certain, since the API server's exemptions cannot be read.
    verdict = Verdict()
    verdict.unchecked.append(f"the Pod Security level {level} of {name}, which it may not meet")
    return verdict


NAMESPACE = Rule(_prepare)
