"""Nodes: lists of them, lookups, and the joins that lead to and from one."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from operator import attrgetter
from typing import Any

from resolvers.capacity.findings.nodes import of_nodes
from resolvers.capacity.totals import add_capacities
from resolvers.kubernetes.kinds.kind import Kind
from resolvers.kubernetes.kinds.pod import PODS
from resolvers.kubernetes.kinds.reservation import RESERVATIONS
from resolvers.model.finding import Finding, FindingKind
from resolvers.model.node import Node
from resolvers.model.node_filter import NodeFilter
from resolvers.model.source import SourceKind
from resolvers.queries import memberships
from resolvers.queries.finding_search import FindingSearch
from resolvers.queries.paging import BY_ID, Order, Page, Window
from resolvers.queries.selection import NODE_SOURCES, NodeSelection, passing
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context
from resolvers.runtime.joins import (
    Column,
    Join,
    finder,
    lookup,
    per_cluster,
    reading,
    visible_lists,
)

# For each parent, its nodes' names in order, or why they cannot be told. None for all at once.
MemberNames = Callable[[Context, Cluster, Column], Awaitable[Sequence[Any] | None]]


class NodeOrderField(Enum):
    NAME = "NAME"
    CREATED_AT = "CREATED_AT"
    FREE_CPU = "FREE_CPU"
    FREE_MEMORY = "FREE_MEMORY"
    FREE_GPU = "FREE_GPU"


@dataclass(kw_only=True)
class NodeOrder:
    field: NodeOrderField
    descending: bool = False


def _free(part: str) -> Callable[[Node], Any]:
    return lambda node: getattr(node.capacity.free, part, None)


_SORT_VALUES: dict[NodeOrderField, tuple[Callable[[Node], Any], type]] = {
    NodeOrderField.NAME: (attrgetter("name"), str),
    NodeOrderField.CREATED_AT: (lambda node: node.created_at.timestamp(), float),
    NodeOrderField.FREE_CPU: (_free("cpu"), float),
    NodeOrderField.FREE_MEMORY: (_free("memory"), int),
    NodeOrderField.FREE_GPU: (_free("gpu"), float),
}


def _order(order_by: NodeOrder | None) -> Order:
    if order_by is None:
        return BY_ID
    return Order(order_by.field.name, *_SORT_VALUES[order_by.field], order_by.descending)


def flatten(lists: Iterable[Sequence[Any]]) -> Sequence[Any]:
    parts = list(lists)
    return parts[0] if len(parts) == 1 else list(chain.from_iterable(parts))


async def page(
    context: Context,
    filter: NodeFilter | None = None,
    order_by: NodeOrder | None = None,
    **paging: Any,
) -> Page:
    window, selection = Window(**paging, order=_order(order_by)), NodeSelection(context, filter)
    nodes = flatten((await selection.by_cluster()).values())
    return window.page(nodes, selection.degraded())


def pages_of(member_names: MemberNames, *kinds: SourceKind) -> Join:
    """The `nodes` field of something that has members. `kinds` are the sources that name them."""

    async def join(
        context: Context,
        cluster: Cluster,
        parents: Column,
        filter: NodeFilter | None = None,
        order_by: NodeOrder | None = None,
        **paging: Any,
    ) -> Column | None:
        window, selection = Window(**paging, order=_order(order_by)), NodeSelection(context, filter)
        if (members := await _members(context, cluster, parents, member_names)) is None:
            return None
        tests = await selection.tests_in(cluster)
        selection.kinds.update(kinds)
        degraded = selection.degraded([cluster])
        return _each_known(members, lambda nodes: window.page(passing(nodes, tests), degraded))

    return per_cluster(join)


def capacities_of(member_names: MemberNames) -> Join:
    async def join(context: Context, cluster: Cluster, parents: Column) -> Column | None:
        members = await _members(context, cluster, parents, member_names)
        return members and _each_known(members, _capacity)

    return per_cluster(join)


def _capacity(nodes: Sequence[Node]) -> object:
    return add_capacities([node.capacity for node in nodes])


def _each_known(members: Column, value_of: Callable[[Sequence[Node]], object]) -> Column:
    # One parent can stand in many rows, as a node's pool does. Its value is worked out once.
    distinct = dict(zip(map(id, members), members, strict=True))
    values = {k: v if isinstance(v, Exception) else value_of(v) for k, v in distinct.items()}
    return [values[id(nodes)] for nodes in members]


async def _members(
    context: Context, cluster: Cluster, parents: Column, member_names: MemberNames
) -> Column | None:
    await context.pause()
    if (nodes := context.nodes(cluster)) is None:
        return None
    if (names := await member_names(context, cluster, parents)) is None:
        return None
    return _each_known(names, lambda listed: list(filter(None, map(nodes.get, listed))))  # type: ignore[arg-type]


def named_by(attribute: str) -> Join:
    """The node whose name is in this attribute of the parent."""
    return lookup(Context.nodes, attribute)


find = finder("node", named_by("name"))
pools = lookup(memberships.pools_by_node, "name", ())
node_group = lookup(memberships.group_by_node, "name")


def _on_node(kind: Kind[Any], attribute: str) -> Join:
    def check(context: Context, cluster: Cluster) -> None:
        context.all_records(cluster, kind)

    def join(context: Context, cluster: Cluster, nodes: Column) -> Column:
        check(context, cluster)
        return visible_lists(context, cluster, list(map(attrgetter(attribute), nodes)))

    return reading(per_cluster(join), check)


pods = _on_node(PODS, "pods")
reservations = _on_node(RESERVATIONS, "reservations")


async def _findings(context: Context, cluster: Cluster) -> Iterable[Finding]:
    nodes = context.nodes(cluster) or {}
    steps = cluster.node_findings.steps(nodes, lambda node: list(of_nodes([node])))
    return await context.run_steps(steps)


FINDINGS = FindingSearch(
    [
        FindingKind.GPUS_ON_UNUSABLE_NODE,
        FindingKind.GPUS_UNHEALTHY,
        FindingKind.GPUS_STRANDED,
        FindingKind.GPUS_NOT_COUNTED,
        FindingKind.GPUS_OFFERED_TWICE,
        FindingKind.GPU_FAULT_REPORTED,
        FindingKind.GPUS_ON_LEAVING_NODE,
    ],
    NODE_SOURCES,
    _findings,
)
