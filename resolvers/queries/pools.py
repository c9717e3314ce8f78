"""Resource pools."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from resolvers.capacity.findings.pools import of_pools
from resolvers.model.finding import Finding, FindingKind
from resolvers.model.pool import AvailableNode, Pool
from resolvers.model.source import Source, SourceKind
from resolvers.queries.finding_search import FindingSearch
from resolvers.queries.memberships import pools_of
from resolvers.queries.nodes import capacities_of, flatten, pages_of
from resolvers.queries.paging import Page, Window
from resolvers.queries.selection import NODE_SOURCES
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context
from resolvers.runtime.joins import (
    Column,
    across,
    clusters_in,
    finder,
    lookup,
    per_cluster,
)
from resolvers.upstreams.pools.backend import PoolBackend


@dataclass(kw_only=True)
class NameFilter:
    """Of pools, and of node groups."""

    clusters: Sequence[str] | None = None
    search: str | None = None

    def matches(self, name: str) -> bool:
        return (self.search or "").strip().casefold() in name.casefold()


async def in_cluster(context: Context, cluster: Cluster) -> Sequence[Pool] | None:
    pools = await pools_of(context, cluster)
    return pools.pools if pools else None


async def matching(
    context: Context, wanted: NameFilter | None
) -> tuple[dict[Cluster, Sequence[Pool]], list[Source]]:
    """By readable cluster, in order of id; and the degraded sources."""
    wanted = wanted or NameFilter()
    clusters = [
        cluster
        for cluster in clusters_in(context, wanted.clusters)
        if cluster.upstream(PoolBackend)
    ]
    found = await across(clusters, lambda cluster: in_cluster(context, cluster))
    degraded = context.degraded_among({cluster.id for cluster in clusters}, [SourceKind.POOLS])
    return {c: [p for p in pools if wanted.matches(p.name)] for c, pools in found.items()}, degraded


async def page(context: Context, filter: NameFilter | None = None, **paging: Any) -> Page:
    window = Window(**paging)
    found, degraded = await matching(context, filter)
    return window.page(flatten(found.values()), degraded)


async def _by_id(context: Context, cluster: Cluster) -> Mapping[str, Pool] | None:
    pools = await pools_of(context, cluster)
    return pools.by_id if pools else None


async def _member_names(_context: Context, _cluster: Cluster, pools: Column) -> Column:
    return [pool.member_names for pool in pools]


find = finder("pool", lookup(_by_id, "id"))
nodes = pages_of(_member_names, SourceKind.POOLS)
capacity = capacities_of(_member_names)


async def available_nodes(context: Context, cluster: Cluster) -> Sequence[AvailableNode] | None:
    backend = cluster.upstream(PoolBackend)
    return (await context.loaders.load(backend.available)).nodes if backend else None


@per_cluster
async def member_detail(context: Context, cluster: Cluster, members: Column) -> Column | None:
    if (backend := cluster.upstream(PoolBackend)) is None:
        return None
    numbers = [str(member.pool_number) for member in members]
    details = await context.loaders.load_many(backend.detail, numbers)
    return [
        detail if isinstance(detail, Exception) else detail.by_name.get(member.name)
        for member, detail in zip(members, details, strict=True)
    ]


async def _findings(context: Context, cluster: Cluster) -> Iterable[Finding]:
    pools = await pools_of(context, cluster)
    return of_pools(pools, context.nodes_if_known(cluster)) if pools else ()


FINDINGS = FindingSearch(
    [
        FindingKind.POOL_MEMBER_MISSING,
        FindingKind.NODE_IN_SEVERAL_POOLS,
        FindingKind.POOL_WRITE_INTERRUPTED,
    ],
    [*NODE_SOURCES, SourceKind.POOLS],
    _findings,
)
