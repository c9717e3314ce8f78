"""Makes each child of a Clusternet hub a cluster of the fleet, for as long as a hub lists it."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from resolvers.core.errors import UpstreamError
from resolvers.kubernetes.client.api import KubernetesClient
from resolvers.kubernetes.mirror.mirror import Mirror
from resolvers.model.managed_cluster import ManagedCluster
from resolvers.model.source import SourceKind, SourceState
from resolvers.runtime.cluster import Cluster
from resolvers.runtime.settings import ClusterSettings
from resolvers.upstreams.clusternet.secret import read_token
from resolvers.upstreams.clusternet.tunnel import Tunnel

if TYPE_CHECKING:
    from resolvers.runtime.fleet import Fleet

log = logging.getLogger("fleetgraph.clusternet")


@dataclass(eq=False)
class _Hub:
    cluster: Cluster
    client: KubernetesClient
    mirror: Mirror
    # By clusterId, as last known: a hub that is down has not lost its children.
    listed: Mapping[str, ManagedCluster] = field(default_factory=dict)
    # Of its list. None where the CRD is absent.
    state: SourceState | None = SourceState.LOADING
    _objects: object = None

    def catch_up(self) -> bool:
        """Whether anything has changed. Most snapshots differ only in nodes and pods."""
        snapshot = self.mirror.snapshot
        source = snapshot.sources.get(SourceKind.CLUSTERNET)
        state = source.state if source else None
        if snapshot.managed_objects is self._objects and state is self.state:
            return False
        self._objects, self.state = snapshot.managed_objects, state
        if snapshot.managed_clusters is not None:
            self.listed = snapshot.managed_clusters
        return True

    def has_credentials(self, child_id: str) -> bool:
        settings = self.cluster.settings.clusternet
        return settings.use_hub_secrets or child_id in settings.child_tokens

    async def token_of(self, child_id: str) -> str:
        if token := self.cluster.settings.clusternet.child_tokens.get(child_id):
            return token.get_secret_value()
        return await read_token(self.client, self.listed[child_id].namespace)


class _Child(NamedTuple):
    cluster: Cluster
    # None for a configured cluster that no hub lists.
    hub: _Hub | None
    task: asyncio.Task[None]


class Children:
    def __init__(self, fleet: "Fleet") -> None:
        self._fleet = fleet
        self._hubs = [
            _Hub(each, each.client, each.mirror)
            for each in fleet.configured
            if each.settings.clusternet.read_children and each.client and each.mirror
        ]
        self._taken = {each.id for each in fleet.configured} | fleet.orchestrators.keys()
        # All by clusterId.
        self._configured = {each.child_id: each for each in fleet.configured if each.child_id}
        self._awaited = {
            child_id: each
            for child_id, each in self._configured.items()
            if self._hubs and each.mirror is None
        }
        self._running: dict[str, _Child] = {}
        self.skipped: dict[str, UpstreamError] = {}
        for cluster in self._awaited.values():
            self._new_mirror(cluster)

    @property
    def hubs(self) -> list[Cluster]:
        return [hub.cluster for hub in self._hubs]

    def update(self) -> None:
        """Runs in the same turn as a hub's change, so no one sees its list without its children."""
        if not sum(hub.catch_up() for hub in self._hubs):
            return
        routes, before = self._routes(), dict(self._running)
        for child_id, child in before.items():
            if child_id not in routes or routes[child_id] is not child.hub:
                self._running.pop(child_id).task.cancel()
        for child_id, hub in routes.items():
            if child_id not in self._running:
                self._running[child_id] = self._start(child_id, hub)
            if hub and child_id not in self._awaited:
                self._running[child_id].cluster.name = hub.listed[child_id].name
        if self._running != before:
            found = [c.cluster for key, c in self._running.items() if key not in self._awaited]
            self._fleet.set_clusters([*self._fleet.configured, *found])

    def _routes(self) -> dict[str, _Hub | None]:
        """The hub through which each child is to be read."""
        listed = {child_id for hub in self._hubs for child_id in hub.listed}
        unnamed = listed - self._configured.keys()
        self._skip(unnamed & self._taken)
        wanted = (unnamed - self._taken) | (listed & self._awaited.keys())
        loading = any(hub.state is SourceState.LOADING for hub in self._hubs)
        missing: dict[str, _Hub | None] = {
            key: None for key in self._awaited if not loading or key in self._running
        }
        return missing | {child_id: self._best_hub(child_id) for child_id in sorted(wanted)}

    def _best_hub(self, child_id: str) -> _Hub:
        """The same on every replica. A child that has moved leaves a silent entry behind."""
        return min(
            (hub for hub in self._hubs if child_id in hub.listed),
            key=lambda hub: (
                not hub.has_credentials(child_id),
                hub.listed[child_id].heartbeat_overdue,
            ),
        )

    def _skip(self, child_ids: set[str]) -> None:
        for child_id in child_ids - self.skipped.keys():
            log.warning("%s", _id_taken(child_id))
        self.skipped = {child_id: _id_taken(child_id) for child_id in sorted(child_ids)}

    def _start(self, child_id: str, hub: _Hub | None) -> _Child:
        if hub is None:
            cluster = self._awaited[child_id]
            work = self._new_mirror(cluster).refuse(_unlisted(child_id))
        else:
            cluster = self._awaited.get(child_id) or _cluster_of(child_id, hub.cluster)
            work = self._follow(cluster, self._new_mirror(cluster), child_id, hub)
        cluster.hub, cluster.tunnel = hub.cluster if hub else None, None
        return _Child(cluster, hub, self._fleet.spawn(work))

    def _new_mirror(self, cluster: Cluster) -> Mirror:
        max_stale = self._fleet.settings.cache.max_stale
        cluster.mirror = Mirror(cluster.id, max_stale, self._fleet.changes.notify, hub=False)
        return cluster.mirror

    async def _follow(self, cluster: Cluster, mirror: Mirror, child_id: str, hub: _Hub) -> None:
        if not hub.has_credentials(child_id):
            await mirror.refuse(_no_credentials(child_id, hub.cluster.name))
            return
        tunnel = Tunnel(hub.client, mirror.cluster_id, child_id, lambda: hub.token_of(child_id))
        cluster.tunnel = tunnel
        async with aclosing(tunnel):
            await self._fleet.follow(mirror, tunnel)


def _cluster_of(child_id: str, hub: Cluster) -> Cluster:
    blocks = {"koordinator": hub.settings.koordinator, "clusternet": {"cluster_id": child_id}}
    settings = ClusterSettings.model_validate({"name": child_id, **blocks})
    return Cluster(id=child_id, name=child_id, scope=hub.scope, settings=settings)


def _no_credentials(child_id: str, hub: str) -> UpstreamError:
    return UpstreamError(
        f"there is no token for this child: in cluster {hub}, add {child_id} to"
        " clusternet.child_tokens, or set clusternet.use_hub_secrets",
        hint="docs/clusternet.md shows how to make a read-only token",
    )


def _unlisted(child_id: str) -> UpstreamError:
    return UpstreamError(
        f"no hub with clusternet.read_children has listed the clusterId {child_id}",
        hint="check the hub's own state and clusternet.cluster_id, or add a kubernetes block",
    )


def _id_taken(child_id: str) -> UpstreamError:
    return UpstreamError(
        f"the child {child_id} is not read: a configured cluster or orchestrator has that name",
        hint="rename that one; if it is this child, set its clusternet.cluster_id",
    )
