"""`findings`: reads only the sources that the wanted kinds need."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from resolvers.cache import CachedCall, FetchedSource
from resolvers.capacity import findings
from resolvers.capacity.findings import Finding, FindingKind
from resolvers.core.errors import UpstreamUnavailable
from resolvers.model.node import Node
from resolvers.model.node_group import InstanceList
from resolvers.model.source import SourceKind, source_id
from resolvers.queries import bacalhau
from resolvers.queries.memberships import groups_of, match_of, pools_of
from resolvers.queries.paging import Page, Window
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context
from resolvers.runtime.joins import clusters_in, together
from resolvers.upstreams.bacalhau.records import BacalhauNodeList

Search = Callable[[Context, Cluster], Awaitable[Iterable[Finding]]]

_MIRRORED_BY = {"Reservation": SourceKind.KOORDINATOR, "ManagedCluster": SourceKind.CLUSTERNET}


def _nodes_if_known(context: Context, cluster: Cluster) -> dict[str, Node] | Any:
    with suppress(UpstreamUnavailable):
        return context.nodes(cluster)
    return None


async def _of_nodes(context: Context, cluster: Cluster) -> Iterable[Finding]:
    return findings.of_nodes((context.nodes(cluster) or {}).values())


async def _of_pools(context: Context, cluster: Cluster) -> Iterable[Finding]:
    pools = await pools_of(context, cluster)
    return findings.of_pools(pools, _nodes_if_known(context, cluster)) if pools else ()


async def _of_instances(context: Context, cluster: Cluster) -> Iterable[Finding]:
    groups, members = await groups_of(context, cluster), None
    if groups is None or cluster.autoscaler is None:
        return ()
    with suppress(UpstreamUnavailable):
        match = await match_of(context, cluster)
        members = match.members if match and not match.unknown else None
    lists = await context.loaders.load_many(cluster.autoscaler.instances, list(groups.by_name))
    return [
        finding
        for group, listed in zip(groups.groups, lists, strict=True)
        if isinstance(listed, InstanceList)
        for finding in findings.of_instances(group, listed.instances, members)
    ]


async def _of_reservations(context: Context, cluster: Cluster) -> Iterable[Finding]:
    reservations = (context.reservations(cluster) or {}).values()
    nodes = _nodes_if_known(context, cluster) or {}
    return findings.of_reservations(reservations, nodes, datetime.now(UTC))


async def _of_children(context: Context, cluster: Cluster) -> Iterable[Finding]:
    return findings.of_children((context.managed_clusters(cluster) or {}).values())


async def _malformed_objects(context: Context, cluster: Cluster) -> Iterable[Finding]:
    if (snapshot := context.with_nodes(cluster)) is None:
        return ()
    by_source: dict[SourceKind, list[str]] = {}
    for subject, problem in snapshot.malformed.items():
        kind = _MIRRORED_BY.get(subject.partition(" ")[0], SourceKind.KUBERNETES)
        by_source.setdefault(kind, []).append(f"{subject}: {problem}")
    return [
        finding
        for kind, problems in by_source.items()
        for finding in findings.malformed(cluster.id, source_id(cluster.id, kind), problems)
    ]


async def _malformed_replies(context: Context, cluster: Cluster) -> Iterable[Finding]:
    lists: dict[FetchedSource, list[tuple[CachedCall[Any], list[str]]]] = {}
    if backend := cluster.pools:
        lists[backend.source] = [(backend.pools, [""]), (backend.available, [""])]
    if cloud := cluster.kubeblocks:
        lists[cloud.source] = [(cloud.nodes, [""]), (cloud.databases, [""])]
    if provider := cluster.autoscaler:
        status = (provider.status, [provider.settings.status_config_map])
        lists[provider.source] = [(provider.groups, [""]), status]
        with suppress(UpstreamUnavailable):
            names = list((await context.loaders.load(provider.groups)).by_name)
            lists[provider.source].append((provider.instances, names))

    async def search(source: FetchedSource) -> Iterable[Finding]:
        answers = await together([context.loaders.load_many(*each) for each in lists[source]])
        problems = [p for values in answers for v in values for p in getattr(v, "malformed", ())]
        return findings.malformed(cluster.id, source.id, problems)

    return [finding for found in await together(list(map(search, lists))) for finding in found]


_KUBERNETES = (SourceKind.KUBERNETES, SourceKind.KOORDINATOR)
# Each search, the start of the names of the kinds that it finds, and the sources that it reads.
_SEARCHES: list[tuple[Search, tuple[str, ...], Sequence[SourceKind]]] = [
    (_of_nodes, ("GPUS_",), _KUBERNETES),
    (_of_pools, ("POOL_", "NODE_IN_"), (*_KUBERNETES, SourceKind.POOLS)),
    (_of_instances, ("INSTANCE_",), (*_KUBERNETES, SourceKind.AUTOSCALER)),
    (_of_reservations, ("RESERVATION_",), _KUBERNETES),
    (_of_children, ("HEARTBEAT_",), (SourceKind.KUBERNETES, SourceKind.CLUSTERNET)),
    (_malformed_objects, ("MALFORMED_",), list(SourceKind)),
    (_malformed_replies, ("MALFORMED_",), list(SourceKind)),
]


async def page(
    context: Context,
    kinds: Sequence[FindingKind] | None = None,
    clusters: Sequence[str] | None = None,
    **paging: Any,
) -> Page:
    window, wanted = Window(**paging), set(FindingKind if kinds is None else kinds)
    chosen = clusters_in(context, clusters)
    orchestrators = [name for name in context.orchestrators if clusters is None or name in clusters]
    searches = [s for s in _SEARCHES if any(kind.name.startswith(s[1]) for kind in wanted)]
    jobs = [_attempt(search, context, cluster) for search, _, _ in searches for cluster in chosen]
    if FindingKind.MALFORMED_RECORD in wanted:
        jobs.append(_of_orchestrators(context, orchestrators))
    found = [each for part in await together(jobs) for each in part if each.kind in wanted]
    scopes = {*(cluster.id for cluster in chosen), *orchestrators}
    sources = {kind for _, _, read in searches for kind in read}
    if context.unlisted_children(clusters):
        sources.add(SourceKind.CLUSTERNET)
    return window.page(sorted(found, key=attrgetter("id")), context.degraded_among(scopes, sources))


async def _attempt(search: Search, context: Context, cluster: Cluster) -> list[Finding]:
    await context.pause()
    try:
        return list(await search(context, cluster))
    except UpstreamUnavailable:
        return []


async def _of_orchestrators(context: Context, names: list[str]) -> list[Finding]:
    return [
        finding
        for name, listed in (await bacalhau.lists_of(context, names)).items()
        if isinstance(listed, BacalhauNodeList)
        for finding in findings.malformed(
            name, source_id(name, SourceKind.BACALHAU), listed.malformed
        )
    ]
