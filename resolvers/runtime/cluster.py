"""One cluster, and the adapters of its upstreams."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from resolvers.cache import Cache
from resolvers.core.errors import SettingsError
from resolvers.kubernetes.client.api import KubernetesClient, connect
from resolvers.kubernetes.mirror.mirror import Mirror
from resolvers.kubernetes.saved import SavedObjects, read_saved
from resolvers.model.source import Source
from resolvers.placement.scale_up import NewNodes
from resolvers.runtime.settings import ClusterSettings
from resolvers.upstreams.autoscaler.provider import Provider
from resolvers.upstreams.clusternet.tunnel import Tunnel
from resolvers.upstreams.kubeblocks.cloud import KubeBlocksCloud
from resolvers.upstreams.pools.backend import PoolBackend

Fetched = PoolBackend | Provider | KubeBlocksCloud


@dataclass(eq=False, kw_only=True)
class Cluster:
    """An adapter is None where its upstream is not configured."""

    id: str
    name: str
    # The name that grants know it by: its own, or its hub's.
    scope: str
    settings: ClusterSettings
    mirror: Mirror | None = None
    # Its own API server. None for saved files, and for a child that is read through its hub.
    client: KubernetesClient | None = None
    saved: SavedObjects | None = None
    # The hub through which it is read.
    hub: "Cluster | None" = None
    # Reads its API server through that hub.
    tunnel: Tunnel | None = None
    pools: PoolBackend | None = None
    autoscaler: Provider | None = None
    kubeblocks: KubeBlocksCloud | None = None
    new_nodes: NewNodes = field(default_factory=NewNodes)

    @classmethod
    def configured(
        cls, settings: ClusterSettings, cache: Cache, on_change: Callable[[], None]
    ) -> Self:
        """Raises SettingsError. Reads files, but calls no upstream."""
        name = settings.name
        cluster = cls(id=name, name=name, scope=name, settings=settings)
        try:
            cluster._connect(cache, on_change)
        except SettingsError as error:
            raise SettingsError(f"cluster {name}: {error}") from None
        return cluster

    def _connect(self, cache: Cache, on_change: Callable[[], None]) -> None:
        settings = self.settings
        if kubernetes := settings.kubernetes:
            self.mirror = Mirror(self.id, cache.settings.max_stale, on_change)
            if kubernetes.files:
                self.saved = read_saved(kubernetes.files)
            else:
                self.client = connect(self.id, kubernetes, max_reply_bytes=cache.max_reply_bytes)
        if settings.pools:
            self.pools = PoolBackend(self.id, settings.pools, cache)
        if settings.autoscaler:
            self.autoscaler = Provider(self.id, settings.autoscaler, cache, self.client)
        if settings.kubeblocks:
            self.kubeblocks = KubeBlocksCloud(self.id, settings.kubeblocks, cache)

    def check_sources(self) -> None:
        """Raises SettingsError. A kubeconfig is never assumed: it may lead to another cluster."""
        add = "add `kubernetes: {}` for the current kubeconfig context"
        if self.settings.clusternet.read_children and self.settings.kubernetes is None:
            problem = f"clusternet.read_children needs the hub's API server; {add}"
        elif self.mirror or self.fetched:
            return
        elif self.child_id:
            problem = f"it has no source; set clusternet.read_children on its hub, or {add}"
        else:
            problem = f"it has no source; {add}, or a pools, autoscaler or kubeblocks block"
        raise SettingsError(f"cluster {self.name}: {problem}")

    @property
    def cluster_id(self) -> str:
        """So that a cluster joins like any record in it."""
        return self.id

    @property
    def child_id(self) -> str | None:
        """Its Clusternet clusterId."""
        return self.settings.clusternet.cluster_id

    @property
    def writable(self) -> bool:
        from_files = self.settings.kubernetes is not None and bool(self.settings.kubernetes.files)
        return self.scope == self.id and not from_files

    @property
    def fetched(self) -> list[Fetched]:
        return [each for each in (self.pools, self.autoscaler, self.kubeblocks) if each]

    def sources(self) -> list[Source]:
        """As last known, without asking anyone."""
        mirrored = self.mirror.snapshot.sources.values() if self.mirror else ()
        return [*mirrored, *(adapter.source.status() for adapter in self.fetched)]

    async def aclose(self) -> None:
        await asyncio.gather(*(each.aclose() for each in (*self.fetched, self.client) if each))
