"""Node JSON to a record."""

from sys import intern

import msgspec
from msgspec.structs import astuple

from resolvers.capacity.accounting import compute_capacity
from resolvers.capacity.gpu import hami_annotations as hami
from resolvers.capacity.gpu.layout import gpu_layout
from resolvers.kubernetes.kinds.wire import (
    NODE_RESERVE,
    Metadata,
    Quantities,
    Wire,
    WireCondition,
    WireTaint,
    read_amounts,
    read_conditions,
    read_node_reserve,
    read_taints,
)
from resolvers.model.ids import make_id
from resolvers.model.node import Node, NodeSystem

_ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
_TYPE_LABELS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")


class _Annotations(Wire):
    registration: str | None = msgspec.field(default=None, name=hami.REGISTRATION)
    reserve: str | None = msgspec.field(default=None, name=NODE_RESERVE)


class _Metadata(Metadata):
    annotations: _Annotations | None = None


class _Spec(Wire):
    provider_id: str | None = msgspec.field(default=None, name="providerID")
    unschedulable: bool | None = None
    taints: list[WireTaint] | None = None


class _Address(Wire):
    type: str = ""
    address: str = ""


class _Info(Wire):
    # In the order of NodeSystem's fields.
    operating_system: str | None = None
    os_image: str | None = None
    architecture: str | None = None
    kernel_version: str | None = None
    container_runtime_version: str | None = None
    kubelet_version: str | None = None
    kube_proxy_version: str | None = None


class _Status(Wire):
    capacity: Quantities | None = None
    allocatable: Quantities | None = None
    conditions: list[WireCondition] | None = None
    addresses: list[_Address] | None = None
    node_info: _Info | None = None


class WireNode(Wire):
    metadata: _Metadata
    spec: _Spec | None = None
    status: _Status | None = None


def read_node(cluster_id: str, name: str, wire: WireNode) -> Node:
    """Not yet settled. Raises ValueError."""
    metadata, spec, status = wire.metadata, wire.spec or _Spec(), wire.status or _Status()
    annotations = metadata.annotations or _Annotations()
    labels = {intern(key): intern(value) for key, value in (metadata.labels or {}).items()}
    # The API server defaults allocatable to capacity; a template may give either alone.
    allocatable = read_amounts(status.allocatable or status.capacity)
    total = allocatable | read_amounts(status.capacity)
    conditions = read_conditions(status.conditions)
    addresses = status.addresses or []
    info = astuple(status.node_info or _Info())
    return Node(
        id=make_id("node", cluster_id, name),
        cluster_id=cluster_id,
        name=name,
        uid=metadata.uid,
        ip=next((each.address for each in addresses if each.type == "InternalIP"), None),
        addresses=tuple(dict.fromkeys(each.address for each in addresses if each.address)),
        provider_id=spec.provider_id or None,
        ready=any(each.type == "Ready" and each.status == "True" for each in conditions),
        schedulable=not spec.unschedulable,
        zone=next(filter(None, map(labels.get, _ZONE_LABELS)), None),
        instance_type=next(filter(None, map(labels.get, _TYPE_LABELS)), None),
        created_at=metadata.created_at,
        labels=labels,
        taints=read_taints(spec.taints),
        conditions=conditions,
        system=NodeSystem(*(intern(text) if text else None for text in info)),
        total=total,
        allocatable=allocatable,
        node_reserve=read_node_reserve(annotations.reserve),
        gpu_layout=gpu_layout(labels, annotations.registration, total),
    )


def template_node(cluster_id: str, manifest: object) -> Node:
    """An empty, ready node like the one in this Node manifest. Raises ValueError."""
    wire = msgspec.convert(manifest, WireNode)
    node = read_node(cluster_id, wire.metadata.name, wire)
    return compute_capacity(msgspec.structs.replace(node, ready=True, schedulable=True), (), ())
