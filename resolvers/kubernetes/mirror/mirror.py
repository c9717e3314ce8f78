"""One cluster's objects, mirrored in memory and published as snapshots."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from resolvers.cache import Cache
from resolvers.core.clock import SYSTEM_CLOCK, Clock
from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.client.discovery import Discovery
from resolvers.kubernetes.client.protocol import Api
from resolvers.kubernetes.kinds import KINDS
from resolvers.kubernetes.kinds.kind import Kind, Record, View
from resolvers.kubernetes.kinds.node import NODES
from resolvers.kubernetes.mirror.checkpoint import Checkpoint
from resolvers.kubernetes.mirror.first_lists import FirstLists
from resolvers.kubernetes.mirror.inventory import Inventory
from resolvers.kubernetes.mirror.poller import poll
from resolvers.kubernetes.mirror.reflector import Reflector
from resolvers.kubernetes.mirror.snapshot import Collection, Malformed, NodeIdentities, Snapshot
from resolvers.kubernetes.mirror.sources import is_served, is_withheld, source_of, sources_of
from resolvers.kubernetes.mirror.table import Table, TableDependencies
from resolvers.kubernetes.saved import SavedObjects
from resolvers.kubernetes.settings import MirrorSettings
from resolvers.model.source import SourceKind, SourceState

_PUBLISH_SECONDS = 0.1
# About 10 ms of work, after which other tasks get a turn.
_NODES_A_TURN = 100


class Mirror:
    def __init__(
        self,
        cluster_id: str,
        max_stale: float,
        on_change: Callable[[], None],
        *,
        is_child: bool = False,
        clock: Clock = SYSTEM_CLOCK,
        only: Mapping[Kind[Any], str] | None = None,
    ) -> None:
        """`only` overrides `Kind.only`."""
        self._only = only or {}
        self.cluster_id, self._on_change, self._is_child = cluster_id, on_change, is_child
        self._changed = asyncio.Event()
        self._shared = TableDependencies(
            cluster_id, max_stale, clock, asyncio.Lock(), self._changed.set
        )
        self._clear()
        self.snapshot = self._take_snapshot(NodeIdentities(()))
        # Some kind has neither been listed nor failed to be. A checkpoint is neither.
        self.loading = True

    def _clear(self) -> None:
        self._inventory = Inventory(KINDS)
        stores = self._inventory.stores
        self._tables = {kind: Table(kind, stores[kind], self._shared) for kind in stores}
        for kind, table in self._tables.items():
            table.absent = self._is_child and not kind.in_children
            table.only = self._only.get(kind, kind.only)
        # The tables that wait for the kind that they need.
        self._waiting: dict[Table[Any], asyncio.Event] = {}
        # Those that are followed.
        self.tables = [table for table in self._tables.values() if not table.absent]

    def table(self, kind: Kind[Record]) -> Table[Record]:
        return self._tables[kind]

    @property
    def withheld(self) -> list[Table[Any]]:
        """The kinds that the cluster has, and that we may do without and cannot read."""
        return list(filter(is_withheld, self.tables))

    async def follow(
        self, api: Api, settings: MirrorSettings, cache: Cache, first_lists: FirstLists
    ) -> None:
        """Runs until cancelled. With a cache that replicas share, it keeps checkpoints there.

        If it raises, the cluster is UNAVAILABLE until it is called again and has listed afresh.
        """
        interval, has_nodes = settings.checkpoint_interval, asyncio.Event()
        discovery = Discovery(api, self._shared.clock, settings.list_timeout)

        async def keep_current(table: Table[Any]) -> None:
            if table.only:
                await poll(api, table, settings)
            else:
                await Reflector(api, table, settings, first_lists, discovery).run()

        try:
            async with asyncio.TaskGroup() as tasks:
                for table in self.tables:
                    checkpoint = None
                    if cache.shared and interval:
                        checkpoint = Checkpoint(table, api.identity, cache, interval)
                        tasks.create_task(checkpoint.keep_saving())
                    tasks.create_task(self._reflect(table, checkpoint, has_nodes, keep_current))
                while True:
                    await self._wait_for_change()
                    await self.publish()
                    if self.table(NODES).has_data:
                        has_nodes.set()
                    await asyncio.sleep(_PUBLISH_SECONDS)
        except Exception:
            await self._discard()
            raise

    async def _reflect(
        self,
        table: Table[Any],
        checkpoint: Checkpoint | None,
        has_nodes: asyncio.Event,
        keep_current: Callable[[Table[Any]], Awaitable[None]],
    ) -> None:
        # After a crash the checkpoint is not read again: it may be the cause.
        if checkpoint and table.state is SourceState.LOADING:
            await checkpoint.restore()
        if table.kind.needs and (table.absent or not table.has_data):
            is_needed = self._waiting[table] = asyncio.Event()
            table.absent = True
            table.confirm()
            await is_needed.wait()
        # These are many, and of no use without nodes. A hub has them for each of its children.
        if table.kind.adds and table.state is SourceState.LOADING:
            await has_nodes.wait()
        await keep_current(table)

    async def load(self, saved: SavedObjects) -> None:
        try:
            for table in self.tables:
                await table.load(saved.of(table.kind), saved.saved_at.timestamp())
            await self.publish()
        except Exception:
            await self._discard()
            raise

    async def refuse(self, error: UpstreamError) -> None:
        """For a cluster that cannot be followed at all."""
        for table in self.tables:
            table.fail(error)
        await self.publish()

    async def _discard(self) -> None:
        """After a bug of ours, which may have left a store and its indexes at odds."""
        self._clear()
        await self.refuse(UpstreamError("an internal error; see the gateway's log"))

    async def _wait_for_change(self) -> None:
        # Stale data also turns unavailable by time alone.
        left = [each.seconds_left for each in self.tables if each.state is SourceState.STALE]
        timer = self._shared.clock.call_later(min(left), self._changed.set) if left else None
        try:
            await self._changed.wait()
        finally:
            if timer:
                timer.cancel()
        self._changed.clear()

    async def publish(self) -> None:
        async with self._shared.replacing:
            while not self._update_some_nodes():  # noqa: ASYNC110  it works, it does not poll
                await asyncio.sleep(0)
            self._start_waiting_tables()
            previous = self.snapshot
            self.snapshot = self._take_snapshot(previous.identities)
            self.loading = any(map(self._is_loading, self.tables))
        if self.snapshot.differs_from(previous):
            self._on_change()

    def _start_waiting_tables(self) -> None:
        """Before the snapshot, so that none shows a kind without those that go with it."""
        for table in list(self._waiting):
            needed = self._tables[table.kind.needs or NODES]
            if needed.has_data and not needed.absent:
                # A watch from a checkpoint's version could say nothing for a long time.
                table.absent, table.observed_at, table.version = False, None, None
                self._waiting.pop(table).set()

    def _is_loading(self, table: Table[Any]) -> bool:
        state = self.snapshot.source_of(table.kind).state
        is_first_list = table.state is SourceState.LOADING and state is not SourceState.UNAVAILABLE
        return table.resuming or is_first_list

    def _update_some_nodes(self) -> bool:
        if not (sources := sources_of(self.tables))[SourceKind.KUBERNETES].has_data:
            return True
        known = (
            k for k, table in self._tables.items() if is_served(table, source_of(table, sources))
        )
        return self._inventory.update_nodes(_NODES_A_TURN, known)

    def _take_snapshot(self, last_identities: NodeIdentities) -> Snapshot:
        inventory, sources = self._inventory, sources_of(self.tables)
        collections: dict[View[Any], Collection] = {}
        for kind, table in self._tables.items():
            source = source_of(table, sources)
            served = is_served(table, source)
            views = table.store.freeze() if served else dict.fromkeys((kind, *kind.indexes))
            if kind is NODES and served:
                views[kind] = inventory.nodes.freeze()
            collections |= {view: Collection(records, source) for view, records in views.items()}
        nodes = collections[NODES].records
        return Snapshot(
            sources=sources,
            collections=collections,
            nodes=nodes,
            identities=last_identities if nodes is None else inventory.identities,
            malformed=self._malformed(),
        )

    def _malformed(self) -> dict[SourceKind, list[Malformed]]:
        found = defaultdict(list)
        problems = [(table.kind, table.store.problems | table.malformed) for table in self.tables]
        for kind, by_key in (*problems, (NODES, self._inventory.failed_nodes)):
            for key, problem in by_key.items():
                found[kind.source].append(Malformed(kind, key, problem))
        return dict(found)
