"""Keeps one table current: lists, then watches, and recovers from whatever happens to either."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

import msgspec

from resolvers.errors import UpstreamError
from resolvers.sources.kubernetes.settings import MirrorSettings
from resolvers.sources.kubernetes.table import Listing, Table, is_newer
from resolvers.sources.kubernetes.wire import Wire

log = logging.getLogger("fleetgraph.kubernetes")
_Reply = TypeVar("_Reply")

_PAGE_SIZE = "500"
# Decoding so many pods takes about 5 ms, after which other tasks get a turn.
_OBJECTS_A_TURN = 125
_PROGRESS_SECONDS = 2
# The ceiling is low, so that a cluster is FRESH again soon after it comes back.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.2, 8.0
_LONGEST_RETRY_AFTER = 30.0
# A watch that ends sooner, with nothing said, has not really been served.
_SHORTEST_WATCH = 0.5


class Api(Protocol):
    async def request(
        self,
        method: str,
        path: str,
        *,
        call: str,
        params: Mapping[str, str] | None = None,
        timeout: float = ...,
    ) -> bytes: ...

    def watch(
        self, path: str, *, call: str, params: Mapping[str, str], deadline: float
    ) -> AbstractAsyncContextManager[AsyncIterator[list[bytes]]]: ...


class _Position(Wire):
    resource_version: str
    more: str | None = msgspec.field(default=None, name="continue")


class _Page(Wire):
    metadata: _Position
    items: list[msgspec.Raw] | None


class _Bookmark(Wire):
    metadata: _Position


class _Event(Wire):
    type: str
    object: msgspec.Raw


class _Status(Wire):
    code: int = 0
    message: str = ""


class Reflector:
    def __init__(self, api: Api, table: Table[Any], settings: MirrorSettings) -> None:
        self._api, self._table, self._settings = api, table, settings
        self._kind = table.kind
        self._failures = 0
        # A table that was restored from a checkpoint may be from another life of the cluster.
        self._doubt_version = table.version is not None
        self._page_size: dict[str, str] = {"limit": _PAGE_SIZE}

    async def run(self) -> None:
        while True:
            try:
                await self._step()
            except UpstreamError as error:
                await self._recover(error)
            except Exception:
                log.exception("the mirror of %s failed", self._kind.plural)
                self._table.version = None
                await self._recover(UpstreamError("an internal error; see the gateway's log"))

    async def _step(self) -> None:
        if self._table.absent and self._table.error is None:
            await asyncio.sleep(self._settings.watch_timeout / 2 * random.uniform(0.5, 1))
        try:
            if self._doubt_version:
                await self._check_version()
            await (self._list() if self._table.version is None else self._watch())
        except UpstreamError as error:
            if not await self._is_absent(error):
                raise
            await self._table.replace(Listing(self._table), None)
            self._table.absent, self._doubt_version, self._failures = True, False, 0
            self._table.confirm()

    async def _recover(self, error: UpstreamError) -> None:
        if error.status in (410, 504) and self._table.version is not None:
            self._table.version = None
        elif error.status is None:
            self._doubt_version = True
        self._table.fail(error)
        backoff = min(_FIRST_BACKOFF * 2 ** min(self._failures, 10), _LONGEST_BACKOFF)
        asked = min(error.retry_after or 0, _LONGEST_RETRY_AFTER)
        self._failures += 1
        await asyncio.sleep(max(asked, backoff * random.uniform(0.5, 1)))

    async def _is_absent(self, error: UpstreamError) -> bool:
        if not self._kind.is_custom or error.status not in (403, 404):
            return False
        # A 404 may as well come from a proxy. And authorisation comes before routing, so a role
        # that does not name the CRD is refused even where there is none. Discovery tells.
        try:
            await self._get(self._kind.api_path, "discovery", {})
        except UpstreamError as discovery:
            if discovery.status != 404:
                return error.status == 404 and discovery.status == 403
            await self._get("/version", "discovery", {})
            return True
        return error.status == 404

    async def _get(self, path: str, call: str, params: Mapping[str, str]) -> bytes:
        timeout = self._settings.list_timeout
        return await self._api.request("GET", path, call=call, params=params, timeout=timeout)

    async def _page(self, call: str, params: Mapping[str, str]) -> _Page:
        return _decode(
            await self._get(self._kind.path, f"{call} {self._kind.plural}", params), _Page
        )

    async def _check_version(self) -> None:
        """After etcd is restored our version lies ahead, and a watch from it would wait forever."""
        if self._table.version is not None:
            page = await self._page("probe", {"limit": "1"})
            if is_newer(self._table.version, page.metadata.resource_version):
                self._table.version = None
        self._doubt_version = False

    async def _list(self) -> None:
        listing = Listing(self._table)
        params = {**self._kind.params, **self._page_size}
        reported_at = time.monotonic()
        while True:
            page = await self._next_page(params)
            items = page.items or []
            for start in range(0, len(items), _OBJECTS_A_TURN):
                listing.add(items[start : start + _OBJECTS_A_TURN])
                await asyncio.sleep(0)
            if not page.metadata.more:
                break
            params["continue"] = page.metadata.more
            if time.monotonic() - reported_at > _PROGRESS_SECONDS:
                reported_at = time.monotonic()
                self._report(listing, "so far")
        await self._table.replace(listing, page.metadata.resource_version)
        self._table.absent, self._page_size = False, {"limit": _PAGE_SIZE}
        self._table.confirm(listing.started_at)
        if time.time() - listing.started_at > _PROGRESS_SECONDS:
            self._report(listing, "in all")

    async def _next_page(self, params: Mapping[str, str]) -> _Page:
        """Waits out throttling in place, so that the pages already read are not read again."""
        for _ in range(10):
            try:
                return await self._page("list", params)
            except UpstreamError as error:
                if "continue" in params and error.status == 410 and self._failures > 1:
                    self._page_size = {}  # Paging keeps outlasting its token.
                if "continue" not in params or error.status != 429:
                    raise
                await asyncio.sleep(min(error.retry_after or 1, _LONGEST_RETRY_AFTER))
        return await self._page("list", params)

    def _report(self, listing: Listing[Any], extent: str) -> None:
        count, cluster = len(listing.records), self._table.cluster_id
        log.info("listed %d %s of %s %s", count, self._kind.plural, cluster, extent)

    async def _watch(self) -> None:
        # After a failure, a 200 proves little: the server may hang, or be about to say 410, or
        # have a backlog for us. So a watch of one second has to run to its end first.
        recovering = self._table.error is not None
        seconds = 1 if recovering else self._watch_seconds()
        params = {
            **self._kind.params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._table.version or "",
            "timeoutSeconds": str(seconds),
        }
        deadline = seconds + max(1.0, min(5.0, self._settings.watch_timeout))
        started, heard = time.monotonic(), False
        call = f"watch {self._kind.plural}"
        async with self._api.watch(
            self._kind.path, call=call, params=params, deadline=deadline
        ) as batches:
            async for lines in batches:
                heard = True
                await self._apply(lines)
                if not recovering:
                    self._table.confirm()
        if not heard and time.monotonic() - started < _SHORTEST_WATCH:
            self._failures += 1
            if self._failures > 1:
                raise UpstreamError("the API server keeps ending the watch at once")
            return
        self._failures = 0
        self._table.confirm()

    def _watch_seconds(self) -> int:
        """At random, so that replicas and kinds do not all reconnect together."""
        return max(1, round(self._settings.watch_timeout * random.uniform(0.7, 1)))

    async def _apply(self, lines: list[bytes]) -> None:
        for count, line in enumerate(lines, 1):
            try:
                event = _decode(line, _Event)
            except UpstreamError:
                self._table.version = None  # We cannot tell what we missed.
                raise
            if event.type == "BOOKMARK":
                self._table.version = _decode(event.object, _Bookmark).metadata.resource_version
            elif event.type == "ERROR":
                status = _decode(event.object, _Status)
                reason = f"the watch ended with {status.code}: {status.message[:200]}"
                raise UpstreamError(reason, status=status.code)
            else:
                self._table.apply(event.object, deleted=event.type == "DELETED")
            if count % _OBJECTS_A_TURN == 0:
                await asyncio.sleep(0)
        # A busy stream always has more buffered, and would never let another task run.
        await asyncio.sleep(0)


def _decode(data: bytes | msgspec.Raw, shape: type[_Reply]) -> _Reply:
    try:
        return msgspec.json.decode(data, type=shape)
    except ValueError as error:
        html = bytes(data)[:100].lstrip().startswith(b"<")
        raise UpstreamError(
            "the reply is HTML, probably from a proxy" if html else f"unreadable reply: {error}",
            cure="Check that the server address leads to a Kubernetes API server.",
        ) from None
