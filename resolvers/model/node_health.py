"""Signs that a Ready node is failing, or is about to go."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from msgspec import Struct

from resolvers.model.metadata import Condition, Taint

# Set by Karpenter, the cluster autoscaler, and the handlers of a cloud's termination notices.
_LEAVING_TAINTS = (
    "karpenter.sh/disrupt",
    "ToBeDeletedByClusterAutoscaler",
    "cloud.google.com/impending-node-termination",
    "aws-node-termination-handler/",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
)
_FAILED_LABELS = {
    "nvidia.com/gpu-driver-upgrade-state": "upgrade-failed",
    "nvidia.com/mig.config.state": "failed",
    "sagemaker.amazonaws.com/node-health-status": "Unschedulable",
}
# EKS's node monitoring agent, AKS's node problem detector and NVSentinel each have their own types.
_ABOUT_GPUS = re.compile(r"gpu|xid|nvidia|nvlink|nvswitch|accelerat|iblink", re.IGNORECASE)
_FAULT = re.compile(
    r"error|fail|fallen|flapping|inactive|missing|notready|problem|throttl|unhealthy|watch$",
    re.IGNORECASE,
)


class NodeWarning(Struct, frozen=True, gc=False):
    # Otherwise it reports a fault.
    leaving: bool
    # The taint, condition or label, with what it says.
    signal: str


def node_warnings(
    conditions: Iterable[Condition], taints: Iterable[Taint], labels: Mapping[str, str]
) -> tuple[NodeWarning, ...]:
    leaving = sorted({each.key for each in taints if each.key.startswith(_LEAVING_TAINTS)})
    return (
        *(NodeWarning(False, signal) for signal in sorted(_faults(conditions, labels))),
        *(NodeWarning(True, key) for key in leaving),
    )


def _faults(conditions: Iterable[Condition], labels: Mapping[str, str]) -> Iterator[str]:
    for each in conditions:
        if each.status == _bad_status(each.type):
            details = (each.message or each.reason or "")[:200].rstrip(".")
            yield f"{each.type}={each.status}" + (f" ({details})" if details else "")
    for key, failed in _FAILED_LABELS.items():
        if labels.get(key, "").startswith(failed):
            yield f"{key}={labels[key]}"


@lru_cache(maxsize=256)
def _bad_status(condition: str) -> str | None:
    if not _ABOUT_GPUS.search(condition):
        return None
    if _FAULT.search(condition):
        return "True"
    return "False" if condition.endswith(("Ready", "Healthy")) else None
