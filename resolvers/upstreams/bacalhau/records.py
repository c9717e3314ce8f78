"""A Bacalhau compute node, and how its agent is configured."""

from datetime import datetime
from enum import Enum
from functools import cached_property

from msgspec import Struct


class BacalhauMembership(Enum):
    PENDING = "PENDING"
    APPROVED = "APPROVED"
    REJECTED = "REJECTED"
    UNKNOWN = "UNKNOWN"


class BacalhauResources(Struct, frozen=True, gc=False):
    cpu: float
    memory: int
    disk: int
    gpus: int


class BacalhauNode(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    orchestrator: str
    membership: BacalhauMembership
    connected: bool
    last_heartbeat_at: datetime | None
    version: str | None
    address: str | None
    labels: dict[str, str]
    engines: tuple[str, ...]
    total: BacalhauResources
    free: BacalhauResources | None
    queued: BacalhauResources | None
    gpu_models: tuple[str, ...]


class BacalhauNodeList(Struct, frozen=True, dict=True):
    # In the order of their ids.
    nodes: tuple[BacalhauNode, ...]
    # Of the nodes that run no jobs, the orchestrator among them.
    other_names: tuple[str, ...]
    malformed: tuple[str, ...]

    @cached_property
    def by_name(self) -> dict[str, BacalhauNode]:
        return {node.name: node for node in self.nodes}

    def extensions_of(self, name: str) -> list[str]:
        """The longer names that begin with this one."""
        names = (*self.by_name, *self.other_names)
        return [other for other in names if other != name and other.startswith(name)]

    def name_at(self, host: str) -> str | None:
        """The one node that is called so or has that address."""
        names = [node.name for node in self.nodes if host in (node.name.lower(), node.address)]
        return names[0] if len(names) == 1 else None


class Allocation(Struct, frozen=True):
    cpu: str | None
    memory: str | None
    disk: str | None
    gpu: str | None


class ComputeConfig(Struct, frozen=True, kw_only=True):
    node_name: str
    enabled: bool
    orchestrators: tuple[str, ...]
    auth_token_set: bool
    heartbeat_interval: int | None
    info_update_interval: int | None
    resource_update_interval: int | None
    allocated_capacity: Allocation
    allow_listed_local_paths: tuple[str, ...]
    require_tls: bool
    ca_cert_path: str | None
