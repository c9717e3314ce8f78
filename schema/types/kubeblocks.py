"""KubeBlocks Cloud, and the summary of reservations."""

import strawberry

from resolvers.model.reservation import AllocatePolicy, ReservationPhase, ResourceClass
from resolvers.queries import kubeblocks
from resolvers.queries import nodes as node_queries
from schema.core.cost import CostWeight
from schema.core.fields import batch, field
from schema.core.scalars import Duration
from schema.types.amounts import CpuMemory
from schema.types.node import ClusterNode
from schema.types.reservation import Reservation


@strawberry.type(description="A scheduler that a database may be given.")
class SchedulerOption:
    name: str = field("As a pod's schedulerName.")
    display_name: str | None = field("Null if it has none.")
    default: bool = field("It is used when none is chosen.")


@strawberry.type(description="The sums over the reservations of one class.")
class ReservationSummaryItem:
    resource_class: ResourceClass | None = field("Null for those that have none.")
    node_count: int = field("The nodes that they are on.")
    total: CpuMemory = field("What they hold.")
    allocated: CpuMemory = field("What their pods take.")
    available: CpuMemory = field("What is left.")


@strawberry.type(description="A cluster's reservations, by class.")
class ReservationSummary:
    enabled: bool = field("Whether the cluster has Koordinator.")
    scheduler_name: str | None = field("Koordinator's scheduler. Null without one.")
    default_scheduler_name: str | None = field("Null unless KubeBlocks Cloud names one.")
    scheduler_options: list[SchedulerOption] = field("The schedulers to choose from.")
    items: list[ReservationSummaryItem] = field("One for each class.")


@strawberry.type(description="A reservation as KubeBlocks Cloud sees it. What it omits is null.")
class KubeBlocksReservation:
    name: str | None = field("The Reservation's name.")
    resource_class: ResourceClass | None = field("What it is meant for.")
    phase: ReservationPhase = field("An expired one is FAILED here.")
    requests: CpuMemory = field("What it asks for.")
    allocatable: CpuMemory | None = field("What it was given.")
    allocated: CpuMemory | None = field("What its pods take.")
    available: CpuMemory | None = field("What is left.")
    ttl: Duration | None = field("Counted from its creation.")
    allocate_once: bool | None = field("Its first pod ends it.")
    pre_allocation: bool | None = field("It may reserve what running pods still hold.")
    allocate_policy: AllocatePolicy | None = field("Where its pods get their resources.")
    reservation: Reservation | None = batch(
        kubeblocks.reservation, "The same object in Kubernetes. Null if there is none of this name."
    )


@strawberry.type(description="A node as KubeBlocks Cloud sees it.")
class KubeBlocksNode:
    name: str = field("Its host name.")
    ip: str | None = field("Null when not reported.")
    status: str = field("Such as Ready, Unschedulable or UnderMaintenance.")
    managed: bool | None = field("Whether KubeBlocks Cloud manages it. Null when not reported.")
    reservations: list[KubeBlocksReservation] = field("The reservations on it.")
    node: ClusterNode | None = batch(
        node_queries.named_by("name"), "The Kubernetes node of this name. Null if there is none."
    )


@strawberry.type(description="A database cluster. Its scheduling fields cost one call for each.")
class KubeBlocksDatabase:
    name: str = field("Unique within its organization.")
    organization: str | None = field("Null when it cannot be told; so is its scheduling then.")
    engine: str = field("Such as mysql.")
    status: str | None = field("As KubeBlocks Cloud words it.")
    scheduler_name: str | None = batch(
        kubeblocks.scheduling("scheduler_name"), "Its pods' scheduler. Null if none is set."
    )
    scheduling_policy: str | None = batch(
        kubeblocks.scheduling("scheduling_policy"), "How its pods are spread. Null if none is set."
    )
    reservation_resource_class: ResourceClass | None = batch(
        kubeblocks.scheduling("reservation_resource_class"),
        "The class of reservations that it draws from. Null if none is set.",
    )


@strawberry.type(description="A Kubernetes cluster as KubeBlocks Cloud manages it.")
class KubeBlocksEnvironment:
    name: str = field("KubeBlocks Cloud's name for it.")
    state: str = field("Such as READY or UNREACHABLE.")
    koordinator_enabled: bool = field("False also on servers from before Koordinator support.")
    nodes: list[KubeBlocksNode] | None = batch(
        kubeblocks.nodes, "Its nodes, by name.", CostWeight(list_length=100)
    )
    databases: list[KubeBlocksDatabase] | None = batch(
        kubeblocks.databases, "Its databases, by organization and name."
    )
