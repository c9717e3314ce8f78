"""Keeps one table current: lists, then watches, and recovers from whatever happens to either."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from resolvers.core.errors import UpstreamError
from resolvers.core.tasks import report_failure
from resolvers.kubernetes.client.discovery import Discovery
from resolvers.kubernetes.client.protocol import Api
from resolvers.kubernetes.client.replies import Bookmark, Event, Status, decode_reply
from resolvers.kubernetes.mirror.first_lists import FirstLists
from resolvers.kubernetes.mirror.lister import LONGEST_RETRY_AFTER, OBJECTS_A_TURN, Lister
from resolvers.kubernetes.mirror.relist import Relist
from resolvers.kubernetes.mirror.table import Listing, Table, is_newer, unreadable_versions
from resolvers.kubernetes.settings import MirrorSettings
from resolvers.model.source import SourceState

# The ceiling is low, so that a cluster is FRESH again soon after it comes back.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.2, 8.0
# A watch that ends sooner, with nothing said, has not really been served.
_SHORTEST_WATCH = 0.5
# One that lasted this long was healthy, however it ended.
_HEALTHY_WATCH = 2.0
# Expired history is routine. The data counts as current for this long while it is listed again.
_RELIST_GRACE = 2.0
_RELISTING = "its history expired, so it is being listed again"


class Reflector:
    def __init__(
        self,
        api: Api,
        table: Table[Any],
        settings: MirrorSettings,
        first_lists: FirstLists,
        discovery: Discovery,
    ) -> None:
        self._api, self._table, self._settings = api, table, settings
        self._kind, self._clock, self._discovery = table.kind, table.clock, discovery
        self._failures = 0
        self._expired_lately = False
        # Only until its first attempt has ended.
        self._turn: Callable[[], AbstractAsyncContextManager[None]] = (
            first_lists.turn if self._kind.adds else nullcontext
        )
        # A table that was restored from a checkpoint may predate a rebuild of the cluster.
        self._verify_version = table.version is not None
        # After a failure, the server's version when it answered again.
        self._catch_up_to: str | None = None
        self._lister = Lister(api, table, settings.list_timeout)
        self._relist = Relist(self._lister, table, settings.relist_interval)

    async def run(self) -> None:
        try:
            await self._follow()
        finally:
            await self._relist.cancel()

    async def _follow(self) -> None:
        while True:
            try:
                await self._step()
            except UpstreamError as error:
                await self._recover(error)
            except Exception as error:
                report_failure("reflector", error)
                self._table.version = None
                await self._recover(UpstreamError("an internal error; see the gateway's log"))
            self._turn = nullcontext

    async def _step(self) -> None:
        if self._table.absent and self._table.error is None:
            await self._wait_for_installation()
        try:
            if self._verify_version:
                async with self._turn():
                    await self._check_version()
            if self._table.version is None:
                await self._relist.cancel()
                async with self._turn():
                    await (self._mark_absent() if self._is_known_absent() else self._list_again())
            else:
                await self._relist.beside(self._watch)
        except UpstreamError as error:
            # A 404 may as well come from a proxy. And authorisation comes before routing, so a role
            # that does not name a CRD is refused even where there is none. Discovery tells.
            if not self._kind.group or error.status not in (403, 404):
                raise
            await self._discover(error)

    async def _wait_for_installation(self) -> None:
        """Most clusters lack most of the kinds that only add something, so those are asked less."""
        seconds = self._settings.watch_timeout * (3 if self._kind.adds else 0.5)
        await self._clock.sleep(seconds * random.uniform(0.5, 1))

    async def _recover(self, error: UpstreamError) -> None:
        table = self._table
        if error.status == 410 and table.version is not None:
            table.version = None
            if not self._expired_lately:  # Routine, and no reason to wait or to raise an alarm.
                self._expired_lately = True
                return
        elif error.status != 429:
            self._verify_version = True
        self._catch_up_to = None
        table.fail(error)
        if not self._relist.under_way:
            await self._relist.cancel()
        if self._kind.may_do_without(error) and not table.has_data:
            await self._wait_for_installation()
            return
        backoff = min(_FIRST_BACKOFF * 2 ** min(self._failures, 10), _LONGEST_BACKOFF)
        asked = min(error.retry_after or 0, LONGEST_RETRY_AFTER)
        self._failures += 1
        await self._clock.sleep(max(asked, backoff * random.uniform(0.5, 1)))

    async def _discover(self, error: UpstreamError) -> None:
        """Finds the kind absent, or served in another version that we read. Else raises."""
        table, kind = self._table, self._kind
        served = await self._served_versions(error)
        if not served and kind.optional:
            return await self._mark_absent()
        if table.absent:  # It has been installed since.
            table.absent, table.observed_at = False, None
        version = next((each for each in kind.versions if each in served), None)
        if served and version is None:
            raise unreadable_versions(kind, "served", served)
        if version is None or version == table.api_version:
            raise error
        table.api_version, table.version = version, None
        return None

    def _is_known_absent(self) -> bool:
        """It saves only a first list."""
        kind, is_first = self._kind, self._table.state is SourceState.LOADING
        # The kind that it needs may have been installed just now.
        may_lack = is_first and kind.optional and kind.group != "" and not kind.needs
        return may_lack and self._discovery.has_just_lacked(kind.group)

    async def _mark_absent(self) -> None:
        await self._relist.cancel()
        await self._table.replace(Listing(self._table), None)
        self._table.absent, self._verify_version, self._failures = True, False, 0
        self._table.confirm()

    async def _served_versions(self, error: UpstreamError) -> list[str]:
        kind, is_404 = self._kind, error.status == 404
        try:
            return await self._discovery.served_versions(kind.group, kind.plural, after_404=is_404)
        except UpstreamError as failure:
            # Where discovery is forbidden, the 404 is all that there is to go by.
            if (error.status, failure.status) == (404, 403):
                return []
            raise error from None

    async def _check_version(self) -> None:
        """A restored or rebuilt cluster has another history, in which our version means nothing."""
        table = self._table
        if self._relist.overdue and not self._relist.under_way:
            table.version = None  # It is STALE already, and too old to be vouched for by a watch.
        if table.version is not None:
            page = await self._lister.page("probe", {**self._kind.params, "limit": "1"})
            latest = page.metadata.resource_version
            self._catch_up_to = latest if latest.isdecimal() else None
            ahead = is_newer(table.version, latest)
            if ahead or any(map(table.contradicts, (page.items or [])[:1])):
                table.version = None
        self._verify_version = False

    async def _list_again(self) -> None:
        """Data that was current until now turns STALE only if the list is slow."""
        table = self._table
        if table.observed_at is None or table.error or table.absent:
            return await self._list()
        grace = self._clock.call_later(_RELIST_GRACE, lambda: table.fail(UpstreamError(_RELISTING)))
        try:
            await self._list()
        finally:
            grace.cancel()

    async def _list(self) -> None:
        listing, version = await self._lister.read()
        await self._table.replace(listing, version)
        self._table.absent = False
        self._table.confirm(listing.started_at)

    async def _watch(self) -> None:
        # After a failure, a 200 proves little: the server may hang, or be about to say 410, or
        # have a backlog for us. So we watch a second at a time until we have caught up.
        table, started = self._table, self._clock.monotonic()
        recovering = table.error is not None
        heard = changed = False
        async with self._open_watch(1 if recovering else self._watch_seconds()) as batches:
            try:
                async for lines in batches:
                    heard = True
                    changed |= await self._apply(lines)
                    if table.error is None or self._has_caught_up():
                        table.confirm()
            finally:
                lasted = self._clock.monotonic() - started
                if lasted > _HEALTHY_WATCH and not recovering:
                    self._failures, self._expired_lately = 0, False
        if not heard and lasted < _SHORTEST_WATCH:
            self._failures += 1
            if self._failures > 1:
                raise UpstreamError("the API server keeps ending the watch at once")
            return
        self._failures, self._expired_lately = 0, False
        if table.error is None or not changed or self._catch_up_to is None:
            table.confirm()
        if lasted < _SHORTEST_WATCH:  # Never spin, whatever the server does.
            await self._clock.sleep(_FIRST_BACKOFF)

    def _has_caught_up(self) -> bool:
        target, version = self._catch_up_to, self._table.version or ""
        return target is not None and (version == target or is_newer(version, target))

    def _open_watch(self, seconds: int) -> AbstractAsyncContextManager[AsyncIterator[list[bytes]]]:
        params = {
            **self._kind.params,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._table.version or "",
            "timeoutSeconds": str(seconds),
        }
        deadline = seconds + max(1.0, min(5.0, self._settings.watch_timeout))
        call = f"watch {self._kind.plural}"
        return self._api.watch(self._table.path, call=call, params=params, deadline=deadline)

    def _watch_seconds(self) -> int:
        """At random, so that replicas and kinds do not all reconnect together."""
        return max(1, round(self._settings.watch_timeout * random.uniform(0.7, 1)))

    async def _apply(self, lines: list[bytes]) -> bool:
        """Whether any was about an object."""
        changed = False
        for count, line in enumerate(lines, 1):
            try:
                event = decode_reply(line, Event)
            except UpstreamError:
                self._table.version = None  # We cannot tell what we missed.
                raise
            if event.type == "BOOKMARK":
                self._table.version = decode_reply(event.object, Bookmark).metadata.resource_version
            elif event.type == "ERROR":
                status = decode_reply(event.object, Status)
                reason = f"the watch ended with {status.code}: {status.message[:200]}"
                raise UpstreamError(reason, status=status.code)
            else:
                self._table.apply(event.object, deleted=event.type == "DELETED")
                changed = True
            if count % OBJECTS_A_TURN == 0:
                await asyncio.sleep(0)
        # A busy stream always has more buffered, and would never let another task run.
        await asyncio.sleep(0)
        return changed
