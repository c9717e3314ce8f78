"""Builders of Kubernetes objects, as JSON dicts that a real API server accepts too.

The server, real or simulated, adds `uid`, `resourceVersion` and `creationTimestamp`.
"""

import base64
import uuid
import zlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]
Amounts = Mapping[str, str | int]
Labels = Mapping[str, str]

GPU = "nvidia.com/gpu"
KOORDINATOR_SCHEDULER = "koord-scheduler"
RESERVATION_ALLOCATED = "scheduling.koordinator.sh/reservation-allocated"
KUBERNETES_VERSION = "v1.34.3"


def timestamp(time: datetime | None = None) -> str:
    return (time or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def stable_uid(*parts: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, "/".join(parts)))


def address_of(node: str) -> str:
    return "10.{}.{}.{}".format(*zlib.crc32(node.encode()).to_bytes(4)[1:])


def taint(key: str, value: str | None = None, effect: str = "NoSchedule") -> Json:
    return _present(key=key, value=value, effect=effect)


def condition(kind: str, status: bool | None, reason: str, message: str = "") -> Json:
    return {
        "type": kind,
        "status": "Unknown" if status is None else str(status),
        "reason": reason,
        "message": message,
        "lastTransitionTime": timestamp(),
    }


def node(
    name: str,
    *,
    cpu: str | int = 32,
    memory: str = "256Gi",
    gpus: int = 0,
    resources: Amounts | None = None,
    allocatable: Amounts | None = None,
    labels: Labels | None = None,
    annotations: Labels | None = None,
    taints: Sequence[Json] = (),
    ready: bool | None = True,
    unschedulable: bool = False,
    ip: str | None = None,
    provider_id: str | None = None,
) -> Json:
    """`resources` adds to the capacity; `allocatable` names only what differs from it."""
    capacity = {"pods": "110", "ephemeral-storage": "500Gi"} | _amounts(
        cpu, memory, gpus, resources
    )
    address = ip or address_of(name)
    labels = {"kubernetes.io/hostname": name[:63], "kubernetes.io/os": "linux", **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": _present(name=name, labels=labels, annotations=dict(annotations or {})),
        "spec": _present(
            providerID=provider_id, taints=list(taints), unschedulable=unschedulable or None
        ),
        "status": {
            "capacity": capacity,
            "allocatable": capacity | _amounts(other=allocatable),
            "conditions": [condition("Ready", ready, *_NODE_READY_REASONS[ready])],
            "addresses": [
                {"type": "InternalIP", "address": address},
                {"type": "Hostname", "address": name},
            ],
            "nodeInfo": dict(_NODE_INFO),
        },
    }


def container(
    name: str = "main",
    *,
    cpu: str | int | None = None,
    memory: str | None = None,
    gpus: int = 0,
    requests: Amounts | None = None,
    sidecar: bool = False,
) -> Json:
    amounts = _amounts(cpu, memory, gpus, requests)
    # The API server wants a limit equal to the request for all that cannot be overcommitted.
    limits = {key: amount for key, amount in amounts.items() if "/" in key or "hugepages" in key}
    return _present(
        name=name,
        image=f"registry.example.com/{name}:1.0",
        resources=_present(requests=amounts, limits=limits),
        restartPolicy="Always" if sidecar else None,
    )


def pod(
    name: str,
    *,
    namespace: str = "default",
    node: str | None = None,
    cpu: str | int | None = None,
    memory: str | None = None,
    gpus: int = 0,
    requests: Amounts | None = None,
    phase: str | None = None,
    labels: Labels | None = None,
    annotations: Labels | None = None,
    owner: str | None = None,
    unschedulable: str | None = None,
    spec: Json | None = None,
) -> Json:
    """`owner` is Kind/name, `unschedulable` the scheduler's message; `spec` overrides keys."""
    main = container(cpu=cpu, memory=memory, gpus=gpus, requests=requests)
    conditions = unschedulable and [
        condition("PodScheduled", False, "Unschedulable", unschedulable)
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": _present(
            name=name,
            namespace=namespace,
            labels=dict(labels or {}),
            annotations=dict(annotations or {}),
            ownerReferences=owner and [_controller(namespace, owner)],
        ),
        "spec": _present(nodeName=node, containers=[main]) | (spec or {}),
        "status": _present(
            phase=phase or ("Running" if node else "Pending"), conditions=conditions
        ),
    }


def reservation(
    name: str,
    *,
    cpu: str | int | None = None,
    memory: str | None = None,
    gpus: int = 0,
    requests: Amounts | None = None,
    node: str | None = None,
    phase: str | None = None,
    allocated: Amounts | None = None,
    labels: Labels | None = None,
    owner_labels: Labels | None = None,
    spec: Json | None = None,
) -> Json:
    """Pinned to `node`. With a `phase` it carries the status that Koordinator would give it."""
    main = container(cpu=cpu, memory=memory, gpus=gpus, requests=requests)
    template = _present(schedulerName=KOORDINATOR_SCHEDULER, nodeName=node, containers=[main])
    owners = [{"labelSelector": {"matchLabels": dict(owner_labels or {"app": name})}}]
    holds = _amounts(cpu, memory, gpus, requests)
    return _present(
        apiVersion="scheduling.koordinator.sh/v1alpha1",
        kind="Reservation",
        metadata=_present(name=name, labels=dict(labels or {})),
        spec={"template": {"spec": template}, "owners": owners, "allocateOnce": False}
        | (spec or {}),
        status=phase and reservation_status(phase, node, holds, allocated),
    )


def reservation_status(
    phase: str, node: str | None, allocatable: Amounts, allocated: Amounts | None = None
) -> Json:
    if phase == "Pending":
        return pending_status("0/1 nodes are available: 1 Insufficient cpu.")
    reason = "Expired" if phase == "Failed" else phase
    return _present(
        phase=phase,
        nodeName=node,
        allocatable=_amounts(other=allocatable),
        allocated=_amounts(other=allocated),
        conditions=[
            condition("Scheduled", True, "Scheduled"),
            condition("Ready", phase == "Available", reason),
        ],
    )


def pending_status(message: str) -> Json:
    unscheduled = condition("Scheduled", False, "Unschedulable", message)
    return {"phase": "Pending", "conditions": [unscheduled]}


def allocated_from(stored_reservation: Json) -> dict[str, str]:
    """The annotation of a pod that consumes this reservation."""
    metadata = stored_reservation["metadata"]
    return {RESERVATION_ALLOCATED: f'{{"name":"{metadata["name"]}","uid":"{metadata["uid"]}"}}'}


def managed_cluster(
    name: str,
    *,
    cluster_id: str | None = None,
    namespace: str = "default",
    sync_mode: str = "Dual",
    ready: bool | None = True,
    ready_nodes: int = 1,
    observed_at: datetime | None = None,
    heartbeat_seconds: int = 180,
    labels: Labels | None = None,
    spec: Json | None = None,
    status: Json | None = None,
) -> Json:
    """`spec` and `status` override keys. The id defaults to `stable_uid(name)`."""
    cluster_id = cluster_id or stable_uid(name)
    own_labels = {
        "clusters.clusternet.io/cluster-id": cluster_id,
        "clusters.clusternet.io/cluster-name": name,
        "clusternet.io/created-by": "clusternet-agent",
    }
    reported = _AGENT_REPORT | {
        "lastObservedTime": timestamp(observed_at),
        "heartbeatFrequencySeconds": heartbeat_seconds,
        **dict.fromkeys(("livez", "readyz", "healthz"), bool(ready)),
        "nodeStatistics": _present(readyNodes=ready_nodes or None),
        "conditions": [condition("Ready", ready, *_CLUSTER_READY_REASONS[ready])],
    }
    return {
        "apiVersion": "clusters.clusternet.io/v1beta1",
        "kind": "ManagedCluster",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": own_labels | {**(labels or {})},
        },
        "spec": {"clusterId": cluster_id, "clusterType": "EdgeCluster", "syncMode": sync_mode}
        | (spec or {}),
        "status": reported | (status or {}),
    }


def config_map(name: str, data: Labels, *, namespace: str = "default") -> Json:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": dict(data)}


def secret(name: str, data: Labels, *, namespace: str = "default") -> Json:
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in data.items()}
    return config_map(name, encoded, namespace=namespace) | {"kind": "Secret", "type": "Opaque"}


def _present(**fields: Any) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, {}, [])}


def _amounts(
    cpu: str | int | None = None,
    memory: str | None = None,
    gpus: int = 0,
    other: Amounts | None = None,
) -> dict[str, str]:
    given = {"cpu": cpu, "memory": memory, GPU: gpus or None, **(other or {})}
    return {name: str(amount) for name, amount in given.items() if amount is not None}


def _controller(namespace: str, owner: str) -> Json:
    kind, _, name = owner.partition("/")
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "name": name,
        "uid": stable_uid(namespace, owner),
        "controller": True,
    }


_NODE_READY_REASONS = {
    True: ("KubeletReady", "kubelet is posting ready status"),
    False: ("KubeletNotReady", "container runtime is down"),
    None: ("NodeStatusUnknown", "Kubelet stopped posting node status."),
}
_CLUSTER_READY_REASONS = {
    True: ("ManagedClusterReady", "managed cluster is ready."),
    False: ("ManagedClusterNotReady", "the API server fails its health checks."),
    None: ("ClusterStatusUnknown", "the agent stopped posting cluster status."),
}
_NODE_INFO = {
    "operatingSystem": "linux",
    "osImage": "Ubuntu 24.04.3 LTS",
    "architecture": "amd64",
    "kernelVersion": "6.8.0-79-generic",
    "containerRuntimeVersion": "containerd://2.1.4",
    "kubeletVersion": KUBERNETES_VERSION,
    "kubeProxyVersion": KUBERNETES_VERSION,
}
_AGENT_REPORT: Json = {
    "k8sVersion": KUBERNETES_VERSION,
    "agentVersion": "v0.18.1",
    "platform": "linux/amd64",
    "apiserverURL": "https://kubernetes.example.com:6443",
    "clusterCIDR": "10.244.0.0/16",
    "serviceCIDR": "10.96.0.0/12",
    "appPusher": True,
    "useSocket": True,
    "kubeQPS": 50,
    "kubeBurst": 100,
}
