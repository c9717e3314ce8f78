"""What each subscription to a list is about, and what an outage leaves unknown."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from resolvers.model.node_filter import NodeFilter
from resolvers.model.source import Source
from resolvers.queries import pools as pool_queries
from resolvers.queries import reservations as reservation_queries
from resolvers.queries.memberships import group_by_node
from resolvers.queries.nodes import flatten
from resolvers.queries.selection import NodeSelection
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context


class UnknownIds(NamedTuple):
    """Records that may be missing from a list only because a source is down."""

    clusters: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()

    def covers(self, record_id: str) -> bool:
        cluster_id = record_id.partition(":")[2].partition("/")[0]
        return cluster_id in self.clusters or record_id in self.ids


class RecordList(NamedTuple):
    # In order of id.
    records: Sequence[Any]
    unknown: UnknownIds


async def nodes(context: Context, filter: NodeFilter | None = None) -> RecordList:
    selection = NodeSelection(context, filter)
    found = await selection.by_cluster()
    undecided = [key for each in found for key in await _undecided(context, each, selection.wanted)]
    return _listing(found, selection.degraded(), undecided)


async def pools(context: Context, filter: pool_queries.NameFilter | None = None) -> RecordList:
    return _listing(*await pool_queries.matching(context, filter))


async def reservations(
    context: Context, filter: reservation_queries.ReservationFilter | None = None
) -> RecordList:
    return _listing(*await reservation_queries.matching(context, filter))


def _listing(
    found: Mapping[Cluster, Sequence[Any]], degraded: list[Source], undecided: Iterable[str] = ()
) -> RecordList:
    down = {source.scope for source in degraded if not source.has_data}
    unread = frozenset(down - {cluster.id for cluster in found})
    return RecordList(flatten(found.values()), UnknownIds(unread, frozenset(undecided)))


async def _undecided(context: Context, cluster: Cluster, wanted: NodeFilter) -> list[str]:
    """The nodes of a readable cluster that the filter cannot decide, for lack of data."""
    known, ids = context.nodes(cluster) or {}, []
    minimums = (wanted.min_free_whole_gpus, wanted.min_free_cpu, wanted.min_free_memory)
    if any(least is not None for least in minimums):
        ids += [node.id for node in known.values() if node.capacity.free is None]
    if wanted.node_groups is not None:
        groups = await group_by_node(context, cluster) or {}
        ids += [node.id for name, node in known.items() if isinstance(groups.get(name), Exception)]
    return ids
