"""One operation's view of the fleet: what its caller may see, as it was when first read."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from types import CoroutineType
from typing import Any, TypeVar

from resolvers.cache.loaders import Loaders
from resolvers.core.caller import Caller, Role
from resolvers.core.eager import overlap
from resolvers.core.errors import UpstreamUnavailable
from resolvers.core.time_slice import TimeSlice
from resolvers.kubernetes.kinds.kind import Record, View
from resolvers.kubernetes.kinds.managed_cluster import CHILDREN
from resolvers.kubernetes.kinds.node import NODES
from resolvers.kubernetes.mirror.snapshot import Snapshot
from resolvers.model.namespace_scope import Namespaces, VisibleRecords, is_visible
from resolvers.model.node import Node
from resolvers.model.source import Source, SourceKind, SourceState
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.fleet import Fleet
from resolvers.upstreams.adapter import Adapter

A = TypeVar("A", bound=Adapter)
T = TypeVar("T")

# One input of a join: an object that never changes. It may be a coroutine function.
Read = Callable[["Context", Cluster], Any]

_FRESH = SourceState.FRESH
_cluster_id = attrgetter("cluster_id")


class Context:
    """Its readers give None for a source that is not configured, and raise UpstreamUnavailable."""

    __slots__ = (
        "_degraded",
        "_snapshots",
        "caller",
        "clusters",
        "field_loaders",
        "fleet",
        "join_inputs",
        "loaders",
        "request_id",
        "time_slice",
        "unknown_clusters",
        "upstreams",
    )

    def __init__(self, fleet: Fleet, caller: Caller, request_id: str, account: str = "") -> None:
        """`account` is whose share of the event loop it uses, if not the caller's."""
        self.fleet, self.caller, self.request_id = fleet, caller, request_id
        self._degraded: dict[str, Source] = {}
        # Ids that a filter gave, and that are of no cluster that the caller may see.
        self.unknown_clusters: set[str] = set()
        # Used only by the stock executor, which resolves one parent at a time.
        self.field_loaders: dict[object, Any] = {}
        self.time_slice = TimeSlice(account or caller.name)
        self.refresh()

    @property
    def scope(self) -> Hashable:
        return self.caller.grants

    async def pause(self) -> None:
        """Call it before each long stretch of work, to let other operations run."""
        await self.time_slice.pause()

    async def run_steps(self, steps: Iterable[Iterable[T] | None]) -> list[T]:
        """All that a generator yields, with a pause before each of its steps."""
        found: list[T] = []
        # Before the first too, or the first steps of a thousand tasks would run in a row.
        await self.pause()
        for step in steps:
            found += step or ()
            await self.pause()
        return found

    async def read_inputs(
        self, reads: Sequence[Read], parents: Sequence[Any]
    ) -> dict[Hashable, object] | None:
        """For each of the parents' clusters. None after a failure, which the join then reports."""
        found: dict[Hashable, object] = {}

        async def attempt(read: Read, key: str) -> bool:
            try:
                value = read(self, self.clusters[key])
                found[read, key] = await value if type(value) is CoroutineType else value
            except Exception:
                return False
            return True

        keys = set(map(_cluster_id, parents))
        return found if all(await overlap(attempt(r, k) for k in keys for r in reads)) else None

    def refresh(self) -> None:
        """Lets go of what was read, so that a write sees its own effect."""
        self.clusters, self.upstreams = self.fleet.visible_to(self.caller)
        # Not `self.note`: in a cycle, every request would be left to the garbage collector.
        self.loaders = Loaders(partial(_note, self._degraded))
        self.join_inputs: dict[Hashable, object] = {}
        self._snapshots: dict[str, Snapshot] = {}

    def note(self, source: Source) -> None:
        """Remembers a source that was used although it is not FRESH. The worst state stays."""
        _note(self._degraded, source)

    @property
    def degraded_sources(self) -> list[Source]:
        return [self._degraded[key] for key in sorted(self._degraded)]

    def degraded_among(self, scopes: Container[str], kinds: Container[SourceKind]) -> list[Source]:
        return [s for s in self.degraded_sources if s.kind in kinds and s.scope in scopes]

    def degraded_mirrors(self, clusters: Iterable[Cluster], view: View[Any]) -> list[Source]:
        sources = [each.source_of(view) for each in map(self.snapshot, clusters) if each]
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
            if snapshot and snapshot.nodes is not None and snapshot[CHILDREN] is None:
                failed.append(source := snapshot.source_of(CHILDREN))
                self.note(source)
        return failed

    def namespaces(self, cluster_id: str, role: Role = Role.VIEWER) -> Namespaces:
        """The caller's, in a cluster or a fleet-wide upstream. None is all of them."""
        cluster = self.clusters.get(cluster_id)
        return self.caller.namespaces(cluster.scope if cluster else cluster_id, role)

    def visible(self, cluster: Cluster, records: Sequence[Record]) -> Sequence[Record]:
        if (namespaces := self.namespaces(cluster.id)) is None:
            return records
        return [each for each in records if is_visible(each, namespaces)]

    def fleet_wide(self, adapter: type[A]) -> dict[str, A]:
        return {name: each for name, each in self.upstreams.items() if isinstance(each, adapter)}

    def snapshot(self, cluster: Cluster) -> Snapshot | None:
        snapshot = self._snapshots.get(cluster.id)
        if snapshot is None and cluster.mirror:
            snapshot = self._snapshots[cluster.id] = cluster.mirror.snapshot
        return snapshot

    def records(self, cluster: Cluster, view: View[Record]) -> Mapping[str, Record] | None:
        """Those of a kind or an index that the caller may see.

        None also where saved files say nothing of them.
        """
        records, namespaces = self.all_records(cluster, view), self.namespaces(cluster.id)
        if records is None or namespaces is None:
            return records
        return VisibleRecords(records, namespaces)

    def all_records(self, cluster: Cluster, view: View[Record]) -> Mapping[str, Record] | None:
        """Of every namespace, as in `snapshot` and on nodes: to compute with, and not to show."""
        snapshot = self.snapshot(cluster)
        return self._checked(snapshot, view) if snapshot else None

    def with_nodes(self, cluster: Cluster) -> Snapshot | None:
        if (snapshot := self.snapshot(cluster)) is not None:
            self._checked(snapshot, NODES)
            for source in snapshot.degraded_for_nodes:
                self.note(source)
        return snapshot

    def nodes(self, cluster: Cluster) -> Mapping[str, Node] | None:
        snapshot = self.with_nodes(cluster)
        return snapshot.nodes if snapshot else None

    def nodes_if_known(self, cluster: Cluster) -> Mapping[str, Node] | None:
        with suppress(UpstreamUnavailable):
            return self.nodes(cluster)
        return None

    def nodes_at_hand(self, cluster: Cluster) -> Mapping[str, Node]:
        """Empty while unknown, and notes nothing: for answers that nodes only refine."""
        snapshot = self.snapshot(cluster)
        return (snapshot and snapshot.nodes) or {}

    def _checked(self, snapshot: Snapshot, view: View[Record]) -> Mapping[str, Record] | None:
        records, source = snapshot.collections[view]
        if source.state is not _FRESH:
            self.note(source)
            if records is None:
                raise UpstreamUnavailable(source.id, source.message)
        return records


def _note(degraded: dict[str, Source], source: Source) -> None:
    if source.state is not _FRESH:
        known = degraded.get(source.id)
        if known is None or known.has_data:
            degraded[source.id] = source
