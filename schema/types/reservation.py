"""Koordinator reservations."""

from collections.abc import Sequence

import strawberry

from resolvers.kubernetes.pod_patch import pod_patch
from resolvers.model import reservation as records
from resolvers.model.reservation import AllocatePolicy, ReservationPhase, ResourceClass
from resolvers.queries import clusters
from resolvers.queries import nodes as node_queries
from resolvers.queries import reservations as queries
from resolvers.runtime.joins import each
from schema.core.entities import entity
from schema.core.enums import publish
from schema.core.fields import Argument, batch, by_id, field, optional, root
from schema.core.scalars import DateTime, Duration, LabelSelector
from schema.types.amounts import Resources
from schema.types.links import ClusterLink, NodeLink, PodLink
from schema.types.metadata import Condition, Label, all_labels
from schema.types.node_filter import ALL_MUST_MATCH
from schema.types.paging import PAGING, Connection

publish(
    ReservationPhase,
    "Where a reservation is in its life.",
    PENDING="Not placed yet. It holds nothing.",
    WAITING="Placed, but its resources are not free yet. It counts as held.",
    AVAILABLE="It holds capacity for its owners.",
    SUCCEEDED="Ended by its first pod, under allocateOnce.",
    EXPIRED="Its time ran out, or its node was deleted.",
    FAILED="Ended for another reason.",
    UNKNOWN="A phase that is not known here. It counts as holding nothing.",
)
publish(
    ResourceClass,
    "What a reservation is meant for, in KubeBlocks Cloud's terms.",
    name="ReservationResourceClass",
    DATABASE="Databases.",
    BUSINESS="Applications.",
    UNKNOWN="A class that is not known here.",
)
publish(
    AllocatePolicy,
    "Where an owner's pod gets its resources.",
    ALIGNED="From the reservation first, and the rest from the node.",
    RESTRICTED="The reserved kinds of resource come from the reservation alone.",
)


@strawberry.type(description="A pod's direct controller: its ReplicaSet, not its Deployment.")
class ControllerRef:
    api_version: str | None = field("Such as apps/v1.")
    kind: str | None = field("Such as ReplicaSet.")
    name: str | None = field("Its name.")
    uid: str | None = field("Its uid.")


@strawberry.type(description="Pods that may use a reservation. A null part matches any pod.")
class ReservationOwner:
    labels: LabelSelector | None = field("With such labels.")
    namespace: str | None = field("In this namespace.")
    pod_name: str | None = field("Of this name.")
    controller: ControllerRef | None = field("Of this controller.")


@entity(
    records.Reservation, queries.find, "Capacity that Koordinator holds on a node for its owners."
)
class Reservation:
    id: strawberry.ID = field("`reservation:<cluster>/<name>`")
    name: str = field("Its name in its cluster.")
    cluster: ClusterLink = batch(clusters.of_records, "The cluster that it is in.")
    revision: str = field("Its uid and generation: a change of status leaves it alone.")
    phase: ReservationPhase = field("Where it is in its life.")
    message: str | None = field("Why it is pending or has ended.")
    resource_class: ResourceClass | None = batch(
        queries.resource_class, "From KubeBlocks Cloud, or from the configured label. Else null."
    )
    node: NodeLink | None = batch(node_queries.named_by("node_name"), "Null until it is scheduled.")
    requested_node: NodeLink | None = batch(
        node_queries.named_by("requested_node_name"),
        "The node it is pinned to, also while pending.",
    )
    requests: Resources = batch(queries.amounts("requests"), "What its template asks for.")
    allocatable: Resources | None = batch(
        queries.amounts("allocatable"), "What it was given. Null until it is scheduled."
    )
    allocated: Resources | None = batch(
        queries.amounts("allocated"),
        "What its pods take, by its status. Null until it is scheduled.",
    )
    available: Resources | None = batch(
        queries.amounts("available"),
        "What its owners can still take. Null until it is scheduled, and zero once it has ended.",
    )
    owners: list[ReservationOwner] = field("A pod that matches any of these may use it.")
    pods: list[PodLink] | None = batch(
        queries.pods, "The unfinished pods that carry its uid. Null while pods are unknown."
    )
    pod_patch: str | None = batch(
        each(pod_patch),
        "YAML to merge into a pod's template so that it runs in this reservation. Null once it has"
        " ended.",
    )
    ttl: Duration | None = field("Counted from its creation. 0s never expires.")
    expires_at: DateTime | None = field("When Koordinator will end it. Null if never.")
    allocate_once: bool = field("Its first pod ends it.")
    pre_allocation: bool = field("It may reserve what running pods still hold.")
    allocate_policy: AllocatePolicy | None = field("Null if it names none, which acts as ALIGNED.")
    unschedulable: bool = field("It takes no new pod, but keeps its capacity.")
    labels: list[Label] = all_labels()
    conditions: list[Condition] = field("Its state, as Koordinator reports it.")
    created_at: DateTime = field("When it was created.")


@strawberry.input(description=ALL_MUST_MATCH)
class ReservationFilter(queries.ReservationFilter):
    clusters: Sequence[strawberry.ID] | None = optional("In one of these clusters.")
    nodes: Sequence[strawberry.ID] | None = optional("On one of these nodes, or waiting for it.")
    phases: Sequence[ReservationPhase] | None = optional("In one of these phases.")
    resource_classes: Sequence[ResourceClass] | None = optional("Of one of these classes.")
    labels: LabelSelector | None = optional("With such labels.")
    expires_before: DateTime | None = optional("Whose expiresAt is before this time.")
    idle: bool | None = optional("Available with no pod using it; or the others.")
    search: str | None = optional("Part of the name, in any letter case.")
    owner_namespaces: Sequence[str] | None = optional("With an owner that names one of these.")


RESERVATION_FILTER = Argument(ReservationFilter | None, "Which reservations. Without it, all.")


@strawberry.type
class Queries:
    reservations: Connection[Reservation] | None = root(
        queries.page, "The reservations of all clusters.", filter=RESERVATION_FILTER, **PAGING
    )
    reservation: Reservation | None = by_id(
        queries.find, "One reservation.", "reservation:<cluster>/<name>"
    )
