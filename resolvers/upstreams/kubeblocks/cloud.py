"""One environment of KubeBlocks Cloud, read through its admin API."""

from operator import attrgetter

from resolvers.cache import KeyRefused
from resolvers.cache.loaders import Loaders
from resolvers.core.errors import UpstreamError
from resolvers.core.http import RestClient, StatusError, decode_each, segment
from resolvers.model.source import SourceKind
from resolvers.upstreams.adapter import Adapter, AdapterDependencies, Lists
from resolvers.upstreams.kubeblocks import wire
from resolvers.upstreams.kubeblocks.auth import Digest
from resolvers.upstreams.kubeblocks.databases import find_organizations, list_databases
from resolvers.upstreams.kubeblocks.records import (
    Database,
    DatabaseList,
    DatabaseScheduling,
    Environment,
    KubeBlocksNodeList,
    ReservationSummary,
)
from resolvers.upstreams.kubeblocks.settings import KubeBlocksSettings

# A database's scheduling is chosen when it is created, and costs a call for each.
_SCHEDULING_TTLS = 60
_ADMIN_KEY = "use an admin's API key or token: an organization's own cannot read /admin/v1"


class KubeBlocksCloud(Adapter):
    key, settings_type = "kubeblocks", KubeBlocksSettings
    kind = SourceKind.KUBEBLOCKS

    def __init__(self, settings: KubeBlocksSettings, dependencies: AdapterDependencies) -> None:
        super().__init__(settings, dependencies)
        cache, self._name = dependencies.cache, settings.environment
        self._path = f"/admin/v1/environments/{segment(self._name)}"
        self._client = _connect(self.scope, settings, cache.max_reply_bytes)
        self.source = self.add_source(f"{settings.url} {self._name}")
        cached_call = self.source.cached_call
        self.environment = cached_call("environment", Environment, self._fetch_environment)
        self.nodes = cached_call("nodes", KubeBlocksNodeList, self._fetch_nodes)
        self.summary = cached_call("summary", ReservationSummary, self._fetch_summary)
        self.databases = cached_call("databases", DatabaseList, self._fetch_databases)
        self.scheduling = cached_call(
            "scheduling",
            DatabaseScheduling,
            self._fetch_scheduling,
            ttl=_SCHEDULING_TTLS * cache.settings.ttl,
        )

    async def lists(self, loaders: Loaders) -> Lists:
        return [(self.nodes, [""]), (self.databases, [""])]

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _read_environment(self) -> wire.Environment:
        try:
            return await self._client.json(
                "GET", self._path, wire.Environment, call="get environment"
            )
        except StatusError as error:
            if error.status == 404:
                hint = f"check the url, and that an environment is named {self._name!r}"
                raise UpstreamError(str(error), hint=hint, status=404) from None
            if error.status in (401, 403):
                error.hint = f"{error.hint}, and {_ADMIN_KEY}"
            raise

    async def _fetch_environment(self, _: str) -> Environment:
        return (await self._read_environment()).record(self.scope)

    async def _fetch_nodes(self, _: str) -> KubeBlocksNodeList:
        page = await self._client.json("GET", f"{self._path}/nodes", wire.Page, call="list nodes")
        nodes, malformed = decode_each(
            page.items or (), wire.Node, lambda node: node.record(self.scope), what="node"
        )
        return KubeBlocksNodeList(tuple(sorted(nodes, key=attrgetter("name"))), malformed)

    async def _fetch_summary(self, _: str) -> ReservationSummary:
        path = f"{self._path}/koordinatorReservations/summary"
        try:
            return (await self._client.json("GET", path, wire.Summary, call="get summary")).record()
        except StatusError as error:
            # An older server has no such path. A wrong environment or url gives 404 too.
            if error.status == 404 and not (await self._read_environment()).koordinator_enabled:
                return ReservationSummary(enabled=False)
            raise

    async def _fetch_databases(self, _: str) -> DatabaseList:
        # This list can be filtered by environment only for one organization at a time.
        items, malformed = await list_databases(self._client, "/admin/v1/clusters", {})
        items = [item for item in items if item.environment_name == self._name]
        owners: dict[str | None, str] = {}
        if not all(item.org_name for item in items):
            organizations = (await self._read_environment()).organizations or ()
            owners = await find_organizations(self._client, self._name, organizations)
        found = [i.record(self.scope, i.org_name or owners.get(i.id)) for i in items]
        found.sort(key=lambda database: (database.organization or "", database.name))
        return DatabaseList(tuple(found), malformed)

    async def _fetch_scheduling(self, key: str) -> DatabaseScheduling:
        path = f"/admin/v1/organizations/{key}"
        try:
            database = await self._client.json("GET", path, wire.Database, call="get database")
        except StatusError as error:
            if error.status == 403:  # one organization's rule, which says nothing of the others
                raise KeyRefused(str(error), hint=error.hint) from None
            raise
        return database.record()


def scheduling_key(database: Database) -> str | None:
    """None when its organization is unknown: a name is unique only within one."""
    organization = database.organization
    return f"{segment(organization)}/clusters/{segment(database.name)}" if organization else None


def _connect(cluster_id: str, settings: KubeBlocksSettings, max_reply_bytes: int) -> RestClient:
    key, secret, token = settings.access_key, settings.secret_key, settings.token
    return RestClient(
        SourceKind.KUBEBLOCKS,
        cluster_id,
        settings.url,
        max_reply_bytes=max_reply_bytes,
        auth=Digest(key.get_secret_value(), secret.get_secret_value()) if key and secret else None,
        headers={"Authorization": f"Bearer {token.get_secret_value()}"} if token else None,
        cacert=settings.cacert,
    )
