"""How a subject declares its findings."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import NamedTuple

from resolvers.model.finding import Finding, FindingKind
from resolvers.model.source import SourceKind
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.context import Context
from resolvers.upstreams.adapter import Adapter


class FindingSearch(NamedTuple):
    """It runs only when one of its `kinds` is wanted. It may raise UpstreamUnavailable."""

    kinds: Collection[FindingKind]
    # What it reads, for `degradedSources`.
    sources: Collection[SourceKind]
    in_cluster: Callable[[Context, Cluster], Awaitable[Iterable[Finding]]]
    in_fleet_wide: Callable[[Context, Adapter], Awaitable[Iterable[Finding]]] | None = None
