"""One REST or gRPC upstream of one cluster, as its adapter sees it."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from resolvers.cache.cached_call import CachedCall
from resolvers.cache.fetcher import Fetcher
from resolvers.cache.upstream import Upstream
from resolvers.model.source import Source

T = TypeVar("T")


class FetchedSource:
    """Its first cached call is its main list, whose state is the source's."""

    def __init__(self, upstream: Upstream, address: str) -> None:
        self.id = upstream.id
        self.calls: list[CachedCall[Any]] = []
        self._upstream = upstream
        # Two deployments that share a Redis may each have a cluster called `prod`.
        self.identity = f"{self.id}@{hashlib.sha256(address.encode()).hexdigest()[:16]}"
        self._recovery: asyncio.Task[None] | None = None
        upstream.on_failure = self._recover

    def cached_call(
        self,
        name: str,
        shape: Any,
        fetch: Callable[[str], Awaitable[T]],
        ttl: float | None = None,
        *,
        isolated: bool = False,
        caveat: Callable[[T], str | None] | None = None,
    ) -> CachedCall[T]:
        """`shape` is T, for msgspec. An `isolated` call goes to hosts other than the source's.

        A value for which `caveat` gives a reason is served as STALE, with that reason.
        """
        ttl = self._upstream.dependencies.settings.ttl if ttl is None else ttl
        fetcher = Fetcher(
            self._upstream, f"{self.identity}:{name}", shape, fetch, ttl=ttl, isolated=isolated
        )
        cached_call = CachedCall(self._upstream, fetcher, caveat)
        self.calls.append(cached_call)
        return cached_call

    def status(self) -> Source:
        """What is known now. Data ages while nobody asks; `check` asks."""
        return self.calls[0].status()

    async def check(self) -> Source:
        return await self.calls[0].check()

    async def probe(self) -> None:
        """Waits for a current main list. Raises UpstreamError."""
        await self.calls[0].get()

    def _recover(self) -> None:
        if self._recovery is None or self._recovery.done():
            tasks = self._upstream.dependencies.tasks
            self._recovery = tasks.supervise(self.calls[0].recover, "source recovery")
