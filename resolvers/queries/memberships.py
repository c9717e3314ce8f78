"""A cluster's pools and node groups, and which nodes are in them. None where not configured."""

from collections.abc import Mapping

from resolvers.core.errors import UpstreamUnavailable
from resolvers.model.node_group import GroupList, NodeGroup
from resolvers.model.pool import Pool, PoolList
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context
from resolvers.upstreams.autoscaler.membership import Match
from resolvers.upstreams.autoscaler.provider import Provider
from resolvers.upstreams.pools.backend import PoolBackend


async def pools_of(context: Context, cluster: Cluster) -> PoolList | None:
    backend = cluster.upstream(PoolBackend)
    return await context.loaders.load(backend.pools) if backend else None


async def pools_by_node(
    context: Context, cluster: Cluster
) -> Mapping[str, tuple[Pool, ...]] | None:
    pools = await pools_of(context, cluster)
    return pools.by_node if pools else None


async def groups_of(context: Context, cluster: Cluster) -> GroupList | None:
    provider = cluster.upstream(Provider)
    return await context.loaders.load(provider.groups) if provider else None


async def match_of(context: Context, cluster: Cluster) -> Match | None:
    groups = await groups_of(context, cluster)
    snapshot = groups and context.with_nodes(cluster)
    if not ((provider := cluster.upstream(Provider)) and groups and snapshot):
        return None
    return await provider.membership.match(groups, snapshot, context.note)


async def group_by_node(
    context: Context, cluster: Cluster
) -> Mapping[str, NodeGroup | UpstreamUnavailable] | None:
    match = await match_of(context, cluster)
    return match.group_by_node if match else None
