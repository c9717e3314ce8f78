"""One cluster's objects, mirrored in memory and published as snapshots."""

import asyncio
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

from resolvers.cache import Cache
from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.kinds.kind import MANAGED_CLUSTERS, NODES, PODS, RESERVATIONS, Kind
from resolvers.kubernetes.mirror.checkpoint import Checkpoint
from resolvers.kubernetes.mirror.inventory import Inventory, Observed, Record
from resolvers.kubernetes.mirror.reflector import Api, Reflector
from resolvers.kubernetes.mirror.snapshot import Snapshot
from resolvers.kubernetes.mirror.table import Listing, Table
from resolvers.kubernetes.saved import SavedObjects
from resolvers.kubernetes.settings import MirrorSettings
from resolvers.model.source import Source, SourceKind, SourceState, source_id

_PUBLISH_SECONDS = 0.1
# About 10 ms of work, after which other tasks get a turn.
_NODES_A_TURN = 100
_PODS_A_SLICE, _OTHERS_A_SLICE = 1000, 200
_WITH_DATA = (SourceState.FRESH, SourceState.STALE)


class Mirror:
    def __init__(
        self, cluster_id: str, max_stale: float, on_change: Callable[[], None], *, hub: bool = True
    ) -> None:
        """Without `hub`, ManagedClusters are not looked for."""
        self.cluster_id, self._max_stale, self._on_change = cluster_id, max_stale, on_change
        self._inventory = inventory = Inventory()
        # Held while a list replaces a table, so that no snapshot shows half of it.
        self._changing = asyncio.Lock()
        self._changed = asyncio.Event()
        self.nodes = self._table(NODES, inventory.nodes)
        self.pods = self._table(PODS, inventory.pods)
        self.reservations = self._table(RESERVATIONS, inventory.reservations)
        self.managed = self._table(MANAGED_CLUSTERS, inventory.managed)
        self.tables: list[Table[Any]] = [self.nodes, self.pods, self.reservations]
        self.tables += [self.managed] if hub else []
        self.managed.absent = not hub
        self.snapshot = Snapshot(sources=self._sources())
        # The snapshot is a checkpoint that the API server has neither confirmed nor failed to.
        self.resuming = False

    def _table(self, kind: Kind[Record], store: Observed[Record]) -> Table[Record]:
        return Table(self.cluster_id, kind, store, self._changing, self._changed.set)

    async def follow(self, api: Api, settings: MirrorSettings, cache: Cache | None = None) -> None:
        """Runs until cancelled. With a cache that replicas share, it keeps checkpoints there."""
        interval = settings.checkpoint_interval
        try:
            async with asyncio.TaskGroup() as tasks:
                for table in self.tables:
                    checkpoint = None
                    if cache and cache.shared and interval:
                        checkpoint = Checkpoint(table, api.identity, cache, interval)
                        tasks.create_task(checkpoint.keep_saving(self._capture))
                    tasks.create_task(_reflect(api, table, settings, checkpoint))
                while True:
                    await self._wait_for_change()
                    await self.publish()
                    await asyncio.sleep(_PUBLISH_SECONDS)
        except Exception:  # What nobody follows any more must not pass for FRESH.
            for table in self.tables:
                table.observed_at = None
            await self.refuse(UpstreamError("an internal error; see the gateway's log"))
            raise

    async def _capture(self, table: Table[Any]) -> Iterable[list[Any]]:
        async with self._changing:
            if table is self.pods:
                return self._inventory.all_pods.freeze().slices(_PODS_A_SLICE)
            records, size = list(map(table.store.get, table.store)), _OTHERS_A_SLICE
            return [records[start : start + size] for start in range(0, len(records), size)]

    async def load(self, saved: SavedObjects) -> None:
        """A kind that the files do not mention has no objects, except pods: those are unknown."""
        for table in self.tables:
            objects = saved.by_kind.get(table.kind.name)
            listing = Listing(table)
            listing.add(objects or ())
            await table.replace(listing, None)
            table.absent = objects is None and table is not self.nodes
            table.confirm(saved.saved_at.timestamp())
        await self.publish()

    async def refuse(self, error: UpstreamError) -> None:
        """For a cluster that cannot be followed at all."""
        for table in self.tables:
            table.fail(error)
        await self.publish()

    async def show_written(self, table: Table[Any], reply: bytes) -> None:
        """Lays the object that a write returned over the snapshot until the watch delivers it."""
        table.show_written(reply)
        await self.publish()

    async def show_deleted(self, table: Table[Any], name: str, uid: str) -> None:
        table.show_deleted(name, uid)
        await self.publish()

    async def _wait_for_change(self) -> None:
        # Stale data also turns unavailable by time alone.
        ends = [
            table.observed_at + self._max_stale - time.time()
            for table in self.tables
            if table.observed_at and self._state(table) is SourceState.STALE
        ]
        try:
            async with asyncio.timeout(min(ends, default=None)):
                await self._changed.wait()
        except TimeoutError:
            pass
        self._changed.clear()

    async def publish(self) -> None:
        async with self._changing:
            while not self._settle_some():  # noqa: ASYNC110  it works, it does not poll
                await asyncio.sleep(0)
            previous, self.snapshot = self.snapshot, self._take_snapshot()
            self.resuming = any(table.resuming for table in self.tables)
        if _differs(previous, self.snapshot):
            self._on_change()

    def _state(self, table: Table[Any]) -> SourceState:
        return table.state(self._max_stale)

    def _known(self, table: Table[Any]) -> bool:
        if table.absent:
            return table is not self.pods
        return self._state(table) in _WITH_DATA

    def _settle_some(self) -> bool:
        return not self._kubernetes_source().has_data or self._inventory.settle(
            _NODES_A_TURN,
            pods_known=self._known(self.pods),
            reservations_known=self._known(self.reservations),
        )

    def _take_snapshot(self) -> Snapshot:
        inventory, sources = self._inventory, self._sources()
        serving = sources[SourceKind.KUBERNETES].has_data
        return Snapshot(
            sources=sources,
            nodes=inventory.settled_nodes.freeze() if serving else None,
            identities=inventory.identities if serving else self.snapshot.identities,
            pods=inventory.all_pods.freeze() if serving and self._known(self.pods) else None,
            daemon_pods=inventory.daemon_pods,
            reservations=self._if_known(self.reservations, inventory.all_reservations.freeze()),
            managed_objects=self._if_known(self.managed, inventory.all_managed.freeze()),
            malformed={
                f"{table.kind.name} {key}": problem
                for table in self.tables
                for key, problem in table.malformed.items()
            }
            | inventory.malformed,
        )

    def _if_known(self, table: Table[Any], records: Record) -> Record | None:
        return records if self._known(table) else None

    def _sources(self) -> dict[SourceKind, Source]:
        custom: dict[SourceKind, Table[Any]] = {
            SourceKind.KOORDINATOR: self.reservations,
            SourceKind.CLUSTERNET: self.managed,
        }
        return {SourceKind.KUBERNETES: self._kubernetes_source()} | {
            kind: self._source(kind, self._state(table), table)
            for kind, table in custom.items()
            if not table.absent
        }

    def _kubernetes_source(self) -> Source:
        """Nodes and pods together. Nodes whose pods cannot be read are still worth serving."""
        nodes, pods = self._state(self.nodes), self._state(self.pods)
        if nodes not in _WITH_DATA:
            return self._source(SourceKind.KUBERNETES, nodes, self.nodes)
        if pods is SourceState.LOADING:
            return self._source(SourceKind.KUBERNETES, pods, self.pods)
        both: list[Table[Any]] = [self.nodes, self.pods]
        worst = min(both, key=lambda t: (t.error is None, t.observed_at or 0))
        state = SourceState.STALE if worst.error else SourceState.FRESH
        return self._source(SourceKind.KUBERNETES, state, worst)

    def _source(self, kind: SourceKind, state: SourceState, table: Table[Any]) -> Source:
        error = table.error
        loading = f"listing {table.kind.plural}" if state is SourceState.LOADING else None
        observed_at = table.observed_at or (self.nodes.observed_at if state in _WITH_DATA else None)
        return Source(
            id=source_id(self.cluster_id, kind),
            cluster_id=self.cluster_id,
            kind=kind,
            state=state,
            observed_at=datetime.fromtimestamp(observed_at, UTC) if observed_at else None,
            message=f"{table.kind.plural}: {error}" if error else loading,
            hint=error.hint if error else None,
        )


async def _reflect(
    api: Api, table: Table[Any], settings: MirrorSettings, checkpoint: Checkpoint | None
) -> None:
    if checkpoint and table.observed_at is None:
        await checkpoint.restore()
    await Reflector(api, table, settings).run()


def _differs(old: Snapshot, new: Snapshot) -> bool:
    def states(snapshot: Snapshot) -> list[tuple[str, SourceState, str | None]]:
        return [(each.id, each.state, each.message) for each in snapshot.sources.values()]

    return (
        old.nodes is not new.nodes
        or old.pods is not new.pods
        or old.reservations is not new.reservations
        or old.managed_objects is not new.managed_objects
        or old.malformed != new.malformed
        or states(old) != states(new)
    )
