"""The taints that Kubernetes and the cluster autoscaler give a meaning of their own."""

from resolvers.model.metadata import Taint, TaintEffect

CORDON = Taint("node.kubernetes.io/unschedulable", effect=TaintEffect.NO_SCHEDULE)
UNREADY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")

_TRANSIENT_KEYS = {
    CORDON.key,
    *UNREADY_TAINTS,
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
}
_TRANSIENT_PREFIXES = tuple(
    f"{name}-taint.cluster-autoscaler.kubernetes.io/" for name in ("startup", "status", "ignore")
)


def is_transient(key: str) -> bool:
    """Whether the autoscaler expects that a new node of the group will not keep this taint."""
    return key in _TRANSIENT_KEYS or key.startswith(_TRANSIENT_PREFIXES)
