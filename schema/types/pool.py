"""Resource pools."""

from collections.abc import Sequence

import strawberry

from resolvers.model.pool import Pool
from resolvers.queries import clusters
from resolvers.queries import nodes as node_queries
from resolvers.queries import pools as queries
from schema.core.cost import CostWeight
from schema.core.entities import entity
from schema.core.fields import Argument, batch, by_id, field, optional, root
from schema.core.scalars import Bytes
from schema.types.amounts import Capacity
from schema.types.links import ClusterLink, PoolLink
from schema.types.node import ClusterNode, NodeSystem
from schema.types.node_filter import ALL_MUST_MATCH, NODE_LIST
from schema.types.paging import PAGING, Connection

_NODE = "The Kubernetes node of this name. Null if there is none."


@strawberry.type(description="The backend's sums over the members that it lists.")
class PoolTotals:
    cpu: float = field("Cores of capacity.")
    gpus: int = field("Cards that HAMi registers, unhealthy ones too. 0 from HAMi 2.8 on.")
    memory: Bytes = field("Capacity.")
    allocatable_memory: Bytes = field("Allocatable, not free: no pod is subtracted.")
    disk: Bytes = field("Capacity of ephemeral storage.")


@strawberry.type(description="A member as the pool backend sees it.")
class PoolMemberDetail:
    uid: str | None = field("The Kubernetes node's uid.")
    ready: bool = field("Its Ready condition is True.")
    schedulable: bool = field("It is not cordoned.")
    cpu: float = field("Cores of capacity.")
    memory: Bytes = field("Capacity.")
    disk: Bytes = field("Capacity of ephemeral storage.")
    gpus: int = field("Cards that HAMi registers.")
    gpu_products: list[str] = field("Their names, as HAMi spells them.")
    gpu_shares_total: int = field("Sharing slots on all cards.")
    gpu_shares_used: int = field("Slots that unfinished pods hold.")
    gpu_core_percent_total: int = field("Compute, at 100 for each card.")
    gpu_core_percent_used: int = field(
        "A share that names none counts 100, so it can pass the total."
    )
    gpu_memory_total: Bytes = field("On all cards.")
    gpu_memory_used: Bytes = field("Handed out, not measured.")
    system: NodeSystem = field("Its software.")


@strawberry.type(description="A node as its pool stores it.")
class PoolMember:
    name: str = field("The node's name.")
    ip: str | None = field("The address that was stored with it, which may be out of date.")
    node: ClusterNode | None = batch(node_queries.named_by("name"), _NODE)
    reported: PoolMemberDetail | None = batch(
        queries.member_detail, "Null when the node no longer has the stored address."
    )


@strawberry.type(description="A node that the pool backend offers for pools.")
class AvailableNode:
    name: str = field("The node's name.")
    ip: str | None = field("Its first internal address. Null if it has none.")
    cpu: float = field("Cores of capacity.")
    memory: Bytes = field("Capacity.")
    disk: Bytes = field("Capacity of ephemeral storage.")
    gpus: int = field("Cards that HAMi registers.")
    gpu_memory_per_card: Bytes | None = field("Null when the backend has no sample of it.")
    node: ClusterNode | None = batch(node_queries.named_by("name"), _NODE)
    pools: list[PoolLink] | None = batch(
        node_queries.pools, "The pools that it is in already.", CostWeight(list_length=1)
    )


@entity(Pool, queries.find, "A named set of nodes. It does not confine scheduling by itself.")
class ResourcePool:
    id: strawberry.ID = field("`pool:<cluster>/<the backend's poolId>`")
    name: str = field("Its name, in any script.")
    cluster: ClusterLink = batch(clusters.of_records, "The cluster that it is in.")
    revision: str = field("Changes when the name or the members do.")
    member_count: int = field("Stored members, including those that the backend no longer lists.")
    hidden_member_count: int = field(
        "Members that the backend counts but no longer lists: gone, or without the label gpu=on."
    )
    members: list[PoolMember] = field(
        "The members that the backend lists, by name.", CostWeight(list_length=25)
    )
    nodes: Connection[ClusterNode] | None = batch(
        queries.nodes, "Its members' Kubernetes nodes.", **NODE_LIST
    )
    capacity: Capacity | None = batch(
        queries.capacity, "From the members' Kubernetes nodes.", CostWeight(search=5_000)
    )
    reported: PoolTotals = field("The backend's own sums.")
    link_url: str | None = field("A link that the backend attaches to its first pool alone.")


@strawberry.input(description=ALL_MUST_MATCH)
class PoolFilter(queries.NameFilter):
    clusters: Sequence[strawberry.ID] | None = optional("In one of these clusters.")
    search: str | None = optional("Part of the name, in any letter case.")


POOL_FILTER = Argument(PoolFilter | None, "Which pools. Without it, all.")


@strawberry.type
class Queries:
    pools: Connection[ResourcePool] | None = root(
        queries.page, "The resource pools of all clusters.", filter=POOL_FILTER, **PAGING
    )
    pool: ResourcePool | None = by_id(queries.find, "One pool.", "pool:<cluster>/<poolId>")
