"""Pods."""

from collections.abc import Sequence

import strawberry

from resolvers.model.pod import Pod
from resolvers.queries import clusters, nodes, pods
from schema.core.cost import CostWeight
from schema.core.entities import entity
from schema.core.enums import publish
from schema.core.fields import Argument, batch, field, optional, root
from schema.core.scalars import DateTime, LabelSelector
from schema.types.amounts import Resources
from schema.types.links import ClusterLink, NodeLink, ReservationLink
from schema.types.metadata import one_label
from schema.types.node_filter import ALL_MUST_MATCH
from schema.types.paging import PAGING, Connection

publish(pods.PodOrderField, "What pods can be ordered by.")


@entity(Pod, pods.find, "An unfinished pod. Nothing of its environment or command is exposed.")
class ClusterPod:
    id: strawberry.ID = field("`pod:<cluster>/<namespace>/<name>`")
    name: str = field("Its name in its namespace.")
    namespace: str = field("Its namespace.")
    cluster: ClusterLink = batch(clusters.of_records, "The cluster that it is in.")
    phase: str = field("Pending, Running or Unknown.")
    owner: str | None = field("Its controller, as Kind/name. Null if it has none.")
    label: str | None = one_label()
    requests: Resources = batch(pods.requests, "Its effective request, by the scheduler's rules.")
    node: NodeLink | None = batch(nodes.named_by("node_name"), "Null until it is bound.")
    reservation: ReservationLink | None = batch(
        pods.reservation, "The reservation that it draws from. Null if none, or if that is gone."
    )
    unschedulable_message: str | None = field("The scheduler's reason, while it has no node.")
    created_at: DateTime = field("When it was created.")


@strawberry.input(description=ALL_MUST_MATCH)
class PodFilter(pods.PodFilter):
    clusters: Sequence[strawberry.ID] | None = optional("In one of these clusters.")
    nodes: Sequence[strawberry.ID] | None = optional("On one of these nodes.")
    namespaces: Sequence[str] | None = optional("In one of these namespaces.")
    labels: LabelSelector | None = optional("With such labels.")
    bound: bool | None = optional("On a node, or waiting for one.")
    requests_gpu: bool | None = optional("Asking for any GPU resource, or for none.")


@strawberry.input(description="An order of pods. Equal ones are ordered by id.")
class PodOrder(pods.PodOrder):
    field: pods.PodOrderField = field("What to order by.")
    descending: bool = strawberry.field(default=False, description="Largest first.")


POD_FILTER = Argument(PodFilter | None, "Which pods. Without it, all.")


@strawberry.type
class Queries:
    pods: Connection[ClusterPod] | None = root(
        pods.page,
        "The unfinished pods of all clusters.",
        CostWeight(search=40_000),
        filter=POD_FILTER,
        order_by=Argument(PodOrder | None, "Without it, by id."),
        **PAGING,
    )
