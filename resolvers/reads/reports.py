"""`capacity` and `usage`."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from resolvers.cluster import Cluster
from resolvers.context import Context
from resolvers.errors import BadUserInput
from resolvers.fleet.grouping import (
    Belonging,
    CapacityDimension,
    CapacityGroup,
    UsageDimension,
    UsageGroup,
    UsageTally,
    group_capacity,
)
from resolvers.fleet.node import Node
from resolvers.fleet.node_filter import NodeFilter
from resolvers.fleet.pool import PoolList
from resolvers.fleet.resources import Capacity
from resolvers.fleet.selector import is_label_key
from resolvers.fleet.source import Source, SourceKind
from resolvers.fleet.sums import add_capacities
from resolvers.joins import across
from resolvers.reads.memberships import match_of, pools_of
from resolvers.reads.nodes import flatten
from resolvers.reads.pods import PodFilter, PodSelection
from resolvers.reads.selection import NodeSelection

# Some 10 ms of work, after which other tasks get a turn.
_GROUPS_A_TURN = 2000


class CapacityReport(Struct, frozen=True):
    nodes: Sequence[Node]
    groups: list[CapacityGroup]
    degraded_sources: list[Source]
    is_unknown: bool

    @property
    def node_count(self) -> int:
        return len(self.nodes)

    @property
    def overall(self) -> Capacity | None:
        return None if self.is_unknown else add_capacities([node.capacity for node in self.nodes])


class UsageReport(NamedTuple):
    groups: list[UsageGroup]
    degraded_sources: list[Source]


async def capacity(
    context: Context, filter: NodeFilter | None = None, group_by: Sequence[CapacityDimension] = ()
) -> CapacityReport:
    selection = NodeSelection(context, filter)
    by_pool, by_group = CapacityDimension.POOL in group_by, CapacityDimension.NODE_GROUP in group_by
    selection.kinds.update([SourceKind.POOLS] * by_pool + [SourceKind.AUTOSCALER] * by_group)

    async def read(cluster: Cluster) -> Belonging | None:
        if (nodes := await selection.nodes_of(cluster)) is None:
            return None
        pools = await pools_of(context, cluster) if by_pool else None
        match = await match_of(context, cluster) if by_group else None
        return Belonging(nodes, pools or PoolList(), match.members.group_by_node if match else {})

    clusters = await across(selection.clusters, read, fetches=selection.fetches)
    await context.pause()
    return CapacityReport(
        nodes=flatten(each.nodes for each in clusters.values()),
        groups=group_capacity(clusters.values(), group_by),
        degraded_sources=selection.degraded(),
        # A filter that rules out every cluster has a known answer: nothing.
        is_unknown=not clusters and bool(selection.clusters or not context.clusters),
    )


async def usage(
    context: Context,
    filter: PodFilter | None = None,
    group_by: Sequence[UsageDimension] = (UsageDimension.NAMESPACE,),
    label: str | None = None,
) -> UsageReport | None:
    if (UsageDimension.LABEL in group_by) != bool(label):
        raise BadUserInput(
            "Argument 'label': it goes together with LABEL in groupBy,"
            ' as in groupBy: [LABEL], label: "team".'
        )
    if label and not is_label_key(label):
        raise BadUserInput("Argument 'label': give a label's key alone, such as team.")
    selection, tally = PodSelection(context, filter), UsageTally(group_by, label)
    async for cluster, pods in selection.slices():
        tally.add(pods, context.nodes_at_hand(cluster))
    if selection.is_untold:
        return None
    groups = []
    for count, key in enumerate(tally.keys(), 1):
        groups.append(tally.group(key))
        if count % _GROUPS_A_TURN == 0:
            await context.pause()
    return UsageReport(groups, selection.degraded())
