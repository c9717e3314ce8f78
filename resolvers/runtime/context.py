"""One operation's view of the fleet: what its caller may see, as it was when first read."""

import asyncio
from collections.abc import Container, Iterable, Mapping
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

from resolvers.core.caller import Caller
from resolvers.core.errors import UpstreamUnavailable
from resolvers.kubernetes.mirror.sharded import Frozen
from resolvers.kubernetes.mirror.snapshot import Snapshot
from resolvers.model.managed_cluster import ManagedCluster
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.reservation import Reservation
from resolvers.model.source import Source, SourceKind, SourceState
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.loaders import Loaders

if TYPE_CHECKING:
    from resolvers.runtime.fleet import Fleet

T = TypeVar("T")

_FRESH = SourceState.FRESH
_KUBERNETES = SourceKind.KUBERNETES
_KOORDINATOR = SourceKind.KOORDINATOR
_CLUSTERNET = SourceKind.CLUSTERNET
_SLICE_SECONDS = 0.01


class Context:
    """Its readers give None for a source that is not configured, and raise UpstreamUnavailable."""

    __slots__ = (
        "_degraded",
        "_pause_at",
        "_pausing",
        "_snapshots",
        "caller",
        "clusters",
        "field_loaders",
        "fleet",
        "loaders",
        "orchestrators",
        "request_id",
    )

    def __init__(self, fleet: "Fleet", caller: Caller, request_id: str) -> None:
        self.fleet, self.caller, self.request_id = fleet, caller, request_id
        self._degraded: dict[str, Source] = {}
        # Used only by the stock executor, which resolves one parent at a time.
        self.field_loaders: dict[object, Any] = {}
        self._pausing, self._pause_at = False, perf_counter() + _SLICE_SECONDS
        self.refresh()

    async def pause(self) -> None:
        """Call it before each long stretch of work, to let other operations run.

        Aliased searches are tasks of their own, and all share one slice per turn of the loop.
        """
        while perf_counter() > self._pause_at:
            if not self._pausing:
                self._pausing = True
                asyncio.get_running_loop().call_soon(self._next_slice)
            await asyncio.sleep(0)

    def _next_slice(self) -> None:
        self._pausing, self._pause_at = False, perf_counter() + _SLICE_SECONDS

    def refresh(self) -> None:
        """Lets go of what was read, so that a write sees its own effect."""
        self.clusters, self.orchestrators = self.fleet.visible_to(self.caller)
        self.loaders = Loaders(self.note)
        self._snapshots: dict[str, Snapshot] = {}

    def note(self, source: Source) -> None:
        """Remembers a source that was used although it is not FRESH. The worst state stays."""
        if source.state is not _FRESH:
            known = self._degraded.get(source.id)
            if known is None or known.has_data:
                self._degraded[source.id] = source

    @property
    def degraded_sources(self) -> list[Source]:
        return [self._degraded[key] for key in sorted(self._degraded)]

    def degraded_among(self, scopes: Container[str], kinds: Container[SourceKind]) -> list[Source]:
        return [s for s in self.degraded_sources if s.kind in kinds and s.scope in scopes]

    def degraded_mirrors(self, clusters: Iterable[Cluster], kind: SourceKind) -> list[Source]:
        sources = [each.source_of(kind) for each in map(self.snapshot, clusters) if each]
        return [source for source in sources if source.state is not _FRESH]

    def unlisted_children(self, *limits: Iterable[str] | None) -> list[Source]:
        """The failed lists of hubs whose children may be among the clusters in these limits."""
        hubs = self.fleet.children.hubs
        if not hubs or any(ids is not None and self.clusters.keys() >= set(ids) for ids in limits):
            return []
        failed = []
        for hub in hubs:
            snapshot = self.snapshot(hub) if hub.id in self.clusters else None
            # A hub that is down altogether is named already.
            if snapshot and snapshot.nodes is not None and snapshot.managed_objects is None:
                failed.append(source := snapshot.source_of(_CLUSTERNET))
                self.note(source)
        return failed

    def snapshot(self, cluster: Cluster) -> Snapshot | None:
        snapshot = self._snapshots.get(cluster.id)
        if snapshot is None and cluster.mirror:
            snapshot = self._snapshots[cluster.id] = cluster.mirror.snapshot
        return snapshot

    def with_nodes(self, cluster: Cluster) -> Snapshot | None:
        if (snapshot := self.snapshot(cluster)) is not None:
            self._known(snapshot, _KUBERNETES, snapshot.nodes)
            # A node's capacity rests on reservations too.
            if koordinator := snapshot.sources.get(_KOORDINATOR):
                self.note(koordinator)
        return snapshot

    def nodes(self, cluster: Cluster) -> Mapping[str, Node] | None:
        snapshot = self.with_nodes(cluster)
        return snapshot.nodes if snapshot else None

    def nodes_at_hand(self, cluster: Cluster) -> Mapping[str, Node]:
        """Empty while unknown, for answers that nodes only refine."""
        snapshot = self.snapshot(cluster)
        return (snapshot and snapshot.nodes) or {}

    def pods(self, cluster: Cluster) -> Frozen[Pod] | None:
        """None also for saved files that hold no pod."""
        snapshot = self.snapshot(cluster)
        return self._known(snapshot, _KUBERNETES, snapshot.pods) if snapshot else None

    def reservations(self, cluster: Cluster) -> Mapping[str, Reservation] | None:
        snapshot = self.snapshot(cluster)
        return self._known(snapshot, _KOORDINATOR, snapshot.reservations) if snapshot else None

    def managed_clusters(self, cluster: Cluster) -> Mapping[str, ManagedCluster] | None:
        snapshot = self.snapshot(cluster)
        return self._known(snapshot, _CLUSTERNET, snapshot.managed_clusters) if snapshot else None

    def _known(self, snapshot: Snapshot, kind: SourceKind, records: T) -> T:
        if (source := snapshot.source_of(kind)).state is not _FRESH:
            self.note(source)
            if records is None:
                raise UpstreamUnavailable(source.id, source.message)
        return records
