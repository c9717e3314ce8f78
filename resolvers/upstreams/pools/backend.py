"""One cluster's pool backend: its cached calls, and what writes need."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from resolvers.cache.loaders import Loaders
from resolvers.core.errors import UpstreamError
from resolvers.core.http import RestClient
from resolvers.model.ids import make_id
from resolvers.model.pool import AvailableNodeList, PoolDetail, PoolList
from resolvers.model.source import SourceKind
from resolvers.upstreams.adapter import Adapter, AdapterDependencies, Lists
from resolvers.upstreams.pools.api import PoolApi
from resolvers.upstreams.pools.journal import Journal
from resolvers.upstreams.pools.settings import PoolSettings

# Together about the backend's own deadline for a write.
_DETAIL_PAUSES = (0.05, 0.15, 0.3, 0.5)


class PoolBackend(Adapter):
    key, settings_type = "pools", PoolSettings
    kind, id_kind = SourceKind.POOLS, "pool"

    def __init__(self, settings: PoolSettings, dependencies: AdapterDependencies) -> None:
        super().__init__(settings, dependencies)
        cache = dependencies.cache
        self._client = RestClient(
            self.kind, self.scope, settings.url, max_reply_bytes=cache.max_reply_bytes
        )
        self.settings = settings
        self.api = PoolApi(self.scope, self._client)
        self.journal = Journal(self.scope, settings.url, cache)
        self.source = self.add_source(settings.url)
        self.pools = self.source.cached_call("pools", PoolList, self._fetch_pools)
        self.available = self.source.cached_call(
            "available", AvailableNodeList, self._fetch_available
        )
        # Keyed by the pool's number.
        self.detail = self.source.cached_call("detail", PoolDetail, self._fetch_detail)

    async def lists(self, loaders: Loaders) -> Lists:
        return [(self.pools, [""]), (self.available, [""])]

    async def show_changes(self, numbers: Iterable[int]) -> None:
        """Makes every replica show these pools as they are now."""
        for number in numbers:
            await self.detail.invalidate(str(number))
        with suppress(UpstreamError):  # the cached list is dropped all the same
            await self.pools.refresh()

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _fetch_pools(self, _: str) -> PoolList:
        return await self.journal.masking(self.api.list_pools)

    async def _fetch_available(self, _: str) -> AvailableNodeList:
        return await self.api.available_nodes()

    async def _fetch_detail(self, number: str) -> PoolDetail:
        pool_id = make_id("pool", self.scope, number)
        detail = await self.api.detail(int(number))
        for pause in _DETAIL_PAUSES:
            # An update leaves the pool empty for a moment.
            if detail.rows or not await self.journal.is_writing(pool_id):
                break
            await asyncio.sleep(pause)
            detail = await self.api.detail(int(number))
        return detail
