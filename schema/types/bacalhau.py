"""Bacalhau compute nodes."""

from collections.abc import Sequence

import strawberry

from resolvers.queries import bacalhau
from resolvers.upstreams.bacalhau import records
from resolvers.upstreams.bacalhau.records import BacalhauMembership
from schema.core.entities import entity
from schema.core.enums import publish
from schema.core.fields import Argument, batch, by_id, field, optional, root
from schema.core.scalars import Bytes, DateTime, Duration, LabelSelector
from schema.types.metadata import Label, all_labels
from schema.types.node import ClusterNode
from schema.types.node_filter import ALL_MUST_MATCH
from schema.types.paging import PAGING, Connection

publish(
    BacalhauMembership,
    "Whether an orchestrator gives a node work.",
    name="BacalhauMembership",
    PENDING="It waits for approval.",
    APPROVED="It may take jobs.",
    REJECTED="It is barred until it is approved.",
    UNKNOWN="The orchestrator does not say.",
)


@strawberry.type(description="Amounts on a compute node.")
class BacalhauResources:
    cpu: float = field("Cores.")
    memory: Bytes = field("Main memory.")
    disk: Bytes = field("Scratch space.")
    gpus: int = field("Whole cards.")


@strawberry.type(
    description="Each is a share of the machine (80%) or an amount, as configured; else null."
)
class BacalhauAllocation:
    cpu: str | None = field("Of its processors.")
    memory: str | None = field("Of its memory.")
    disk: str | None = field("Of its disk.")
    gpu: str | None = field("Of its cards.")


@strawberry.type(description="An agent's Compute config. A setting that it omits is null.")
class BacalhauComputeConfig:
    enabled: bool = field("Whether it takes jobs at all.")
    orchestrators: list[str] = field("Those that it joins, with any credentials removed.")
    auth_token_set: bool = field("Whether it has a token to join with. The token is never shown.")
    heartbeat_interval: Duration | None = field("How often it reports that it is alive.")
    info_update_interval: Duration | None = field("How often it reports what it is.")
    resource_update_interval: Duration | None = field(
        "How often it reports what is free.", deprecation_reason="Use heartbeatInterval."
    )
    allocated_capacity: BacalhauAllocation = field("How much of the machine jobs may have.")
    allow_listed_local_paths: list[str] = field("The paths that jobs may mount.")
    require_tls: bool = field("Whether it joins only over TLS.")
    ca_cert_path: str | None = field("The file with the CA that it trusts.")


@entity(
    records.BacalhauNode, bacalhau.find, "A compute node. Not counted in capacity or placement."
)
class BacalhauNode:
    id: strawberry.ID = field("`bacalhau:<orchestrator>/<NodeID>`")
    name: str = field("Its NodeID.")
    orchestrator: str = field("The configured name of its orchestrator.")
    membership: BacalhauMembership = field("Whether it is given work.")
    connected: bool = field("Whether its orchestrator hears from it.")
    last_heartbeat_at: DateTime | None = field("Null in Bacalhau 1.5, and before the first.")
    version: str | None = field("Its Bacalhau release. Null when not reported.")
    labels: list[Label] = all_labels()
    engines: list[str] = field("What it can run, such as docker or wasm.")
    total: BacalhauResources = field("What it offers to jobs.")
    free: BacalhauResources | None = field("What no job holds. Null while disconnected.")
    queued: BacalhauResources | None = field("What waiting jobs ask for. Null while disconnected.")
    gpu_models: list[str] = field("The models of its cards.")
    config: BacalhauComputeConfig | None = batch(
        bacalhau.config, "Null unless this node's own agent address is configured."
    )
    node: ClusterNode | None = batch(
        bacalhau.machine,
        f"The same machine, by its `{bacalhau.NODE_LABEL}` label (`<cluster>/<name>`), else by an"
        " address that one node has. Else null.",
    )


@strawberry.input(description=ALL_MUST_MATCH)
class BacalhauNodeFilter(bacalhau.BacalhauNodeFilter):
    labels: LabelSelector | None = optional("With such labels.")
    connected: bool | None = optional("Connected, or not.")
    memberships: Sequence[BacalhauMembership] | None = optional("With one of these memberships.")


@strawberry.type
class Queries:
    bacalhau_nodes: Connection[BacalhauNode] | None = root(
        bacalhau.page,
        "The compute nodes of all Bacalhau orchestrators.",
        filter=Argument(BacalhauNodeFilter | None, "Which nodes. Without it, all."),
        **PAGING,
    )
    bacalhau_node: BacalhauNode | None = by_id(
        bacalhau.find, "One compute node.", "bacalhau:<orchestrator>/<NodeID>"
    )
