"""The backend's replies, and their translation into records. Its spellings and units stop here."""

from typing import Annotated

from msgspec import Meta, Struct

from resolvers.model.ids import make_id
from resolvers.model.node import NodeSystem
from resolvers.model.pool import AvailableNode, Pool, PoolMemberDetail, PoolTotals, StoredMember

_MIB = 2**20
# Bounded so that a wild figure costs one record, not the response that would have held it.
Count = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Int64 = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Name = Annotated[str, Meta(min_length=1)]


class ListedNode(Struct, rename="camel"):
    node_name: Name
    node_ip: str | None = None


class PoolEntry(Struct, rename="camel"):
    pool_id: Int64
    pool_name: str | None = None
    pool_type: int = 0
    node_num: Count = 0
    node_list: list[ListedNode] | None = None
    cpu_cores: Int64 = 0
    gpu_num: Count = 0
    total_memory: Int64 = 0
    # The nodes' allocatable memory, not what is free.
    available_memory: Int64 = 0
    disk_size: Int64 = 0
    link_url: str | None = None

    def to_record(self, cluster_id: str) -> Pool:
        listed = sorted(StoredMember(n.node_name, n.node_ip or "") for n in self.node_list or ())
        return Pool(
            id=make_id("pool", cluster_id, str(self.pool_id)),
            cluster_id=cluster_id,
            number=self.pool_id,
            name=self.pool_name or "",
            listed=tuple(listed),
            hidden_count=max(0, self.node_num - len(listed)),
            reported=PoolTotals(
                cpu=float(self.cpu_cores),
                gpus=self.gpu_num,
                memory=self.total_memory,
                allocatable_memory=self.available_memory,
                disk=self.disk_size,
            ),
            link_url=self.link_url or None,
            pool_type=self.pool_type,
        )


class DetailEntry(Struct, rename="camel"):
    name: Name
    node_id: Int64 = 0
    ip: str | None = None
    uid: str | None = None
    is_ready: bool = False
    is_schedulable: bool = False
    cpu_cores: Int64 = 0
    total_memory: Int64 = 0
    disk_size: Int64 = 0
    card_cnt: Count = 0
    type: list[str] | None = None
    vgpu_total: Count = 0
    vgpu_used: Count = 0
    core_total: Count = 0
    core_used: Count = 0
    # GPU memory in MiB, where `total_memory` is the node's own in bytes.
    memory_total: Count = 0
    memory_used: Count = 0
    operating_system: str | None = None
    os_image: str | None = None
    architecture: str | None = None
    kernel_version: str | None = None
    container_runtime_version: str | None = None
    kubelet_version: str | None = None
    kube_proxy_version: str | None = None

    def to_record(self) -> PoolMemberDetail:
        return PoolMemberDetail(
            row_id=self.node_id,
            name=self.name,
            ip=self.ip or "",
            uid=self.uid or None,
            ready=self.is_ready,
            schedulable=self.is_schedulable,
            cpu=float(self.cpu_cores),
            memory=self.total_memory,
            disk=self.disk_size,
            gpus=self.card_cnt,
            gpu_products=tuple(self.type or ()),
            gpu_shares_total=self.vgpu_total,
            gpu_shares_used=self.vgpu_used,
            gpu_core_percent_total=self.core_total,
            gpu_core_percent_used=self.core_used,
            gpu_memory_total=self.memory_total * _MIB,
            gpu_memory_used=self.memory_used * _MIB,
            system=self._system(),
        )

    def _system(self) -> NodeSystem:
        return NodeSystem(
            # The backend re-cases these two: Linux, AMD64.
            operating_system=(self.operating_system or "").lower() or None,
            architecture=(self.architecture or "").lower() or None,
            os_image=self.os_image or None,
            kernel_version=self.kernel_version or None,
            container_runtime_version=self.container_runtime_version or None,
            kubelet_version=self.kubelet_version or None,
            kube_proxy_version=self.kube_proxy_version or None,
        )


class AvailableEntry(Struct, rename="camel"):
    node_name: Name
    node_ip: str | None = None
    cpu_cores: Int64 = 0
    total_memory: Int64 = 0
    disk_size: Int64 = 0
    gpu_num: Count = 0
    # Bytes of one card. Zero when the backend's Prometheus query fails.
    gpu_memory: Int64 = 0

    def to_record(self, cluster_id: str) -> AvailableNode:
        return AvailableNode(
            cluster_id=cluster_id,
            name=self.node_name,
            ip=self.node_ip or None,
            cpu=float(self.cpu_cores),
            memory=self.total_memory,
            disk=self.disk_size,
            gpus=self.gpu_num,
            gpu_memory_per_card=self.gpu_memory or None,
        )
