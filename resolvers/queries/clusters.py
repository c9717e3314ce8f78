"""Clusters, and the state of their sources."""

from collections.abc import Sequence
from operator import attrgetter

from resolvers.model.source import Source
from resolvers.queries.nodes import pages_of
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context
from resolvers.runtime.joins import Column, per_cluster, together

_id = attrgetter("id")


async def every(context: Context) -> list[Cluster]:
    context.unlisted_children()
    return sorted(context.clusters.values(), key=_id)


async def find(context: Context, ids: Sequence[str]) -> Column:
    context.unlisted_children(ids)
    return list(map(context.clusters.get, ids))


def of_records(context: Context, records: Column) -> Column:
    return list(map(context.clusters.get, map(attrgetter("cluster_id"), records)))


async def _node_names(context: Context, cluster: Cluster, parents: Column) -> Column:
    return [context.nodes(cluster)] * len(parents)


nodes = pages_of(_node_names)


@per_cluster
def capacity(context: Context, cluster: Cluster, parents: Column) -> Column | None:
    snapshot = context.with_nodes(cluster)
    return [snapshot.capacity] * len(parents) if snapshot else None


async def sources_of(context: Context, cluster: Cluster) -> list[Source]:
    return await _sources(context, [cluster], [])


async def all_sources(context: Context) -> list[Source]:
    orchestrators = [each.source for each in context.orchestrators.values()]
    return await _sources(context, list(context.clusters.values()), orchestrators)


async def _sources(context: Context, clusters: list[Cluster], others: Column) -> list[Source]:
    """A fetched source is asked once its TTL has passed, so that its state is of now."""
    snapshots = filter(None, map(context.snapshot, clusters))
    mirrored = [source for snapshot in snapshots for source in snapshot.sources.values()]
    fetched = [*(adapter.source for each in clusters for adapter in each.fetched), *others]
    return sorted([*mirrored, *await together([each.check() for each in fetched])], key=_id)
