"""Clusters, and the state of their sources."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from resolvers.model.source import Source
from resolvers.queries.nodes import pages_of
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context
from resolvers.runtime.joins import Column, per_cluster, reading, together
from resolvers.upstreams.adapter import Adapter

_id = attrgetter("id")


async def every(context: Context) -> list[Cluster]:
    context.unlisted_children()
    return sorted(context.clusters.values(), key=_id)


async def find(context: Context, ids: Sequence[str]) -> Column:
    context.unlisted_children(ids)
    return list(map(context.clusters.get, ids))


def _of_records(context: Context, records: Column) -> Column:
    return list(map(context.clusters.get, map(attrgetter("cluster_id"), records)))


of_records = reading(_of_records, lambda _, cluster: cluster)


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
    return await _sources(context, list(context.clusters.values()), context.upstreams.values())


async def _sources(
    context: Context, clusters: list[Cluster], fleet_wide: Iterable[Adapter]
) -> list[Source]:
    """A fetched source is asked once its TTL has passed, so that its state is of now."""
    mirrored = [
        source
        for cluster in clusters
        if (snapshot := context.snapshot(cluster))
        for source in cluster.sources_in(snapshot)
    ]
    adapters = [*(adapter for each in clusters for adapter in each.adapters.values()), *fleet_wide]
    fetched = await together([each.check() for adapter in adapters for each in adapter.sources])
    return sorted([*mirrored, *fetched], key=_id)
