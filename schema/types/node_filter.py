"""How any list of nodes is filtered and ordered."""

from collections.abc import Sequence

import strawberry

from resolvers.model import node_filter
from resolvers.model.gpu import GpuSharing
from resolvers.queries import nodes
from schema.core.enums import publish
from schema.core.fields import Argument, field, optional
from schema.core.scalars import LabelSelector, Quantity
from schema.types.paging import PAGING

ALL_MUST_MATCH = (
    "All given fields must match; within a list, any value. An empty list matches nothing."
)

publish(
    GpuSharing,
    "How a node hands out its cards.",
    NONE="Whole, as vGPUs, or in Koordinator's or KAI's fractions.",
    HAMI="In HAMi's shares of memory and compute.",
    TIME_SLICING="Each card is advertised several times, and its users take turns.",
    MPS="Each card is advertised several times, through NVIDIA's multi-process service.",
    MIG="In hardware partitions.",
)
publish(nodes.NodeOrderField, "What nodes can be ordered by. Unknown values come last.")


@strawberry.input(description=ALL_MUST_MATCH)
class NodeFilter(node_filter.NodeFilter):
    ids: Sequence[strawberry.ID] | None = optional("Only these nodes.")
    exclude_ids: Sequence[strawberry.ID] | None = optional("Not these nodes.")
    zones: Sequence[str] | None = optional("In one of these zones.")
    clusters: Sequence[strawberry.ID] | None = optional("In one of these clusters.")
    pools: Sequence[strawberry.ID] | None = optional("In one of these pools.")
    node_groups: Sequence[strawberry.ID] | None = optional("In one of these node groups.")
    search: str | None = optional("Part of the name or IP, in any letter case.")
    labels: LabelSelector | None = optional("With such labels.")
    ready: bool | None = optional("Ready, or not.")
    schedulable: bool | None = optional("Not cordoned, or cordoned.")
    in_any_pool: bool | None = optional("In some pool, or in none.")
    gpu_models: Sequence[str] | None = optional("Model or product, in any letter case.")
    has_gpu: bool | None = optional("With GPUs, counted or not; or without.")
    gpu_sharing: Sequence[GpuSharing] | None = optional("With GPUs that are handed out so.")
    min_gpu_memory: Quantity | None = optional(
        "At least this much memory on some card. `placement` then uses only such cards."
    )
    min_free_whole_gpus: int | None = optional("At least so many whole cards free.")
    min_free_cpu: Quantity | None = optional("At least so many cores free.")
    min_free_memory: Quantity | None = optional("At least this much memory free.")


@strawberry.input(description="An order of nodes. Equal ones are ordered by id.")
class NodeOrder(nodes.NodeOrder):
    field: nodes.NodeOrderField = field("What to order by.")
    descending: bool = strawberry.field(default=False, description="Largest first.")


NODE_FILTER = Argument(NodeFilter | None, "Which nodes. Without it, all.")
NODE_LIST = {
    "filter": NODE_FILTER,
    "order_by": Argument(NodeOrder | None, "Without it, by id."),
    **PAGING,
}
