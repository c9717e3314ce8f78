"""Clusternet's ManagedClusters."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Annotated

from msgspec import Meta, field

from resolvers.core.duration import SECOND
from resolvers.kubernetes.kinds.kind import Index, Kind, Version
from resolvers.kubernetes.kinds.wire import (
    Int32,
    Metadata,
    Quantities,
    Time,
    Wire,
    WireCondition,
    WireTaint,
    read_amounts,
    read_conditions,
    read_labels,
    read_taints,
)
from resolvers.model.ids import make_id
from resolvers.model.managed_cluster import (
    ManagedCluster,
    NodeCounts,
    PodCounts,
    Predictor,
    ReportedResources,
    SyncMode,
)
from resolvers.model.resources import CpuMemory
from resolvers.model.source import SourceKind

# A UUID, in practice. It becomes part of ids and of the proxy's path, so nothing else may pass.
_ClusterId = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][-A-Za-z0-9_.]*\Z")]


class _Spec(Wire):
    cluster_id: _ClusterId
    cluster_type: str | None = None
    sync_mode: str = ""
    cluster_init_base_name: str | None = None
    taints: list[WireTaint] | None = None


class _NodeStatistics(Wire):
    ready_nodes: Int32 = 0
    not_ready_nodes: Int32 = 0
    unknown_nodes: Int32 = 0
    lost_nodes: Int32 = 0


class _PodStatistics(Wire):
    running_pods: Int32 = 0
    total_pods: Int32 = 0


class _Usage(Wire):
    cpu_usage: str | int | float | None = None
    memory_usage: str | int | float | None = None


class _Status(Wire):
    last_observed_time: Time | None = None
    heartbeat_frequency_seconds: Int32 | None = None
    conditions: list[WireCondition] | None = None
    livez: bool = False
    readyz: bool = False
    healthz: bool = False
    k8s_version: str | None = field(default=None, name="k8sVersion")
    agent_version: str | None = None
    platform: str | None = None
    apiserver_url: str | None = field(default=None, name="apiserverURL")
    cluster_cidr: str | None = field(default=None, name="clusterCIDR")
    service_cidr: str | None = field(default=None, name="serviceCIDR")
    app_pusher: bool | None = None
    use_socket: bool = False
    kube_qps: float | None = field(default=None, name="kubeQPS")
    kube_burst: Int32 | None = None
    predictor_enabled: bool = False
    predictor_address: str | None = None
    predictor_direct_access: bool = False
    capacity: Quantities | None = None
    allocatable: Quantities | None = None
    resource_usage: _Usage | None = None
    node_statistics: _NodeStatistics | None = None
    pod_statistics: _PodStatistics | None = None


class WireManagedCluster(Wire):
    metadata: Metadata
    spec: _Spec
    status: _Status | None = None


def read_managed_cluster(hub_id: str, _key: str, wire: WireManagedCluster) -> ManagedCluster:
    """Raises ValueError."""
    metadata, spec, status = wire.metadata, wire.spec, wire.status or _Status()
    nodes, pods = status.node_statistics, status.pod_statistics
    # The agent omits what is false or zero, so absence means "no" only once it has reported.
    reported = status.last_observed_time is not None or bool(status.k8s_version or status.capacity)
    frequency = status.heartbeat_frequency_seconds
    predictor = Predictor(
        status.predictor_enabled, status.predictor_address or None, status.predictor_direct_access
    )
    return ManagedCluster(
        id=make_id("managed", hub_id, spec.cluster_id),
        cluster_id=hub_id,
        child_id=spec.cluster_id,
        name=metadata.name,
        namespace=metadata.namespace,
        created_at=metadata.created_at,
        cluster_type=spec.cluster_type or None,
        sync_mode=SyncMode.__members__.get(spec.sync_mode.upper(), SyncMode.UNKNOWN),
        init_base_name=spec.cluster_init_base_name or None,
        labels=read_labels(metadata.labels),
        taints=read_taints(spec.taints),
        conditions=read_conditions(status.conditions),
        last_observed_at=status.last_observed_time,
        heartbeat_frequency=frequency * SECOND if frequency else None,
        livez=status.livez if reported else None,
        readyz=status.readyz if reported else None,
        healthz=status.healthz if reported else None,
        kubernetes_version=status.k8s_version or None,
        agent_version=status.agent_version or None,
        platform=status.platform or None,
        api_server_url=status.apiserver_url or None,
        cluster_cidr=status.cluster_cidr or None,
        service_cidr=status.service_cidr or None,
        app_pusher=status.app_pusher,
        use_socket=status.use_socket if reported else None,
        kube_qps=status.kube_qps,
        kube_burst=status.kube_burst,
        predictor=predictor if reported else None,
        reported_capacity=_reported(status.capacity),
        reported_allocatable=_reported(status.allocatable),
        usage=_usage(status.resource_usage) if status.resource_usage else None,
        node_counts=_node_counts(nodes) if nodes and (reported or nodes != _NO_NODES) else None,
        pod_counts=PodCounts(pods.running_pods, pods.total_pods) if pods else None,
    )


# The hub writes this empty object for a child that has never reported.
_NO_NODES = _NodeStatistics()


def _node_counts(wire: _NodeStatistics) -> NodeCounts:
    return NodeCounts(wire.ready_nodes, wire.not_ready_nodes, wire.unknown_nodes, wire.lost_nodes)


def _reported(quantities: Quantities | None) -> ReportedResources | None:
    if not quantities:
        return None
    # The agent always counts NVIDIA cards, and leaves them out when there are none.
    return ReportedResources({"nvidia.com/gpu": 0} | read_amounts(quantities))


def _usage(wire: _Usage) -> CpuMemory:
    given = {"cpu": wire.cpu_usage, "memory": wire.memory_usage}
    used = ReportedResources(read_amounts({k: v for k, v in given.items() if v is not None}))
    return CpuMemory(used.cpu, used.memory)


def _last_to_report(claimants: Iterable[ManagedCluster]) -> ManagedCluster:
    return max(
        claimants, key=lambda c: (c.last_observed_at is not None, c.last_observed_at, c.name)
    )


# By clusterId, which two objects can claim.
CHILDREN = Index(attrgetter("child_id"), _last_to_report)

MANAGED_CLUSTERS = Kind(
    name="ManagedCluster",
    plural="managedclusters",
    group="clusters.clusternet.io",
    versions={"v1beta1": Version(WireManagedCluster, read_managed_cluster)},
    record_type=ManagedCluster,
    namespaced=True,
    source=SourceKind.CLUSTERNET,
    optional=True,
    id_kind="managed",
    indexes=[CHILDREN],
    in_children=False,
)
