"""The running fleet: every source, and the tasks that keep them current."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

from resolvers.cache import Cache
from resolvers.core.caller import Caller, Grant
from resolvers.core.changes import Changes
from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.mirror.mirror import Mirror
from resolvers.kubernetes.mirror.reflector import Api
from resolvers.model.source import Source, SourceState
from resolvers.mutations.running import RunningWrites
from resolvers.runtime.children import Children
from resolvers.runtime.cluster import Cluster, Fetched
from resolvers.runtime.settings import FleetSettings
from resolvers.upstreams.bacalhau.orchestrator import Orchestrator

log = logging.getLogger("fleetgraph.fleet")

Visible = tuple[Mapping[str, Cluster], Mapping[str, Orchestrator]]


class Fleet:
    """Raises SettingsError when made. Entering it starts every source, and waits for none."""

    def __init__(self, settings: FleetSettings) -> None:
        self.settings = settings
        self.changes = Changes()
        self.writes = RunningWrites()
        self.cache = Cache(
            settings.redis,
            settings.cache,
            self.changes.notify,
            max_reply_bytes=settings.limits.upstream_reply_bytes,
        )
        orchestrators = (Orchestrator(each, self.cache) for each in settings.bacalhau)
        self.orchestrators = {o.name: o for o in sorted(orchestrators, key=lambda o: f"{o.name}/")}
        self.configured = [
            Cluster.configured(each, self.cache, self._mirror_changed) for each in settings.clusters
        ]
        self.children = Children(self)
        for cluster in self.configured:
            cluster.check_sources()
        self.set_clusters(self.configured)
        self._tasks: set[asyncio.Task[None]] = set()
        self._exits = AsyncExitStack()

    def set_clusters(self, clusters: Iterable[Cluster]) -> None:
        """Operations under way keep the clusters that they began with."""
        # With the slash, this is also the order of the ids of what is in them.
        self.clusters = {each.id: each for each in sorted(clusters, key=lambda c: f"{c.id}/")}
        self._visible: dict[tuple[Grant, ...], Visible] = {}
        self.changes.notify()

    def visible_to(self, caller: Caller) -> Visible:
        if (visible := self._visible.get(caller.grants)) is None:
            visible = self._visible[caller.grants] = (
                {key: each for key, each in self.clusters.items() if caller.sees(each.scope)},
                {key: each for key, each in self.orchestrators.items() if caller.sees(key)},
            )
        return visible

    def sources(self) -> list[Source]:
        of_clusters = [source for each in self.clusters.values() for source in each.sources()]
        return of_clusters + [each.source.status() for each in self.orchestrators.values()]

    async def wait_until_loaded(self) -> None:
        """Until every source has answered or failed. A checkpoint is no answer."""
        while self._is_loading():
            await self.changes.wait(self.changes.version, timeout=0.1)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs it until it ends or the fleet does."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def follow(self, mirror: Mirror, api: Api) -> None:
        """Keeps a configured cluster's mirror current, or a child's, until cancelled."""
        await mirror.follow(api, self.settings.mirror, self.cache)

    async def __aenter__(self) -> Self:
        await self._exits.enter_async_context(self.cache)
        for cluster in self.configured:
            self._exits.push_async_callback(cluster.aclose)
            self.spawn(self._mirror(cluster))
            for adapter in cluster.fetched:
                self.spawn(_probe(adapter))
        for orchestrator in self.orchestrators.values():
            self._exits.push_async_callback(orchestrator.aclose)
            self.spawn(_probe(orchestrator))
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._exits:
            await self.writes.drain()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _is_loading(self) -> bool:
        resuming = any(each.mirror and each.mirror.resuming for each in self.clusters.values())
        return resuming or any(source.state is SourceState.LOADING for source in self.sources())

    async def _mirror(self, cluster: Cluster) -> None:
        if cluster.mirror and cluster.client:
            await self.follow(cluster.mirror, cluster.client)
        elif cluster.mirror and cluster.saved:
            saved, cluster.saved = cluster.saved, None
            await cluster.mirror.load(saved)

    def _mirror_changed(self) -> None:
        self.children.update()
        self.changes.notify()

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", exc_info=error)


async def _probe(adapter: Fetched | Orchestrator) -> None:
    with suppress(UpstreamError):  # The source's state keeps it.
        await adapter.probe()
