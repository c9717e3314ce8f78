"""Lists a table again now and then, beside its watch, so that no divergence lasts for ever.

A watch cannot tell that etcd was restored, once the new versions have passed ours.
"""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from resolvers.core.errors import UpstreamError
from resolvers.core.tasks import Tasks, report_failure
from resolvers.kubernetes.mirror.lister import LONGEST_RETRY_AFTER, Lister
from resolvers.kubernetes.mirror.table import Listing, Table, is_newer

log = logging.getLogger("fleetgraph.kubernetes")

# Parts of the interval. At random, so that replicas and kinds do not all list together.
_EARLIEST, _LATEST = 0.7, 0.9
# Slower than the watch's: a list is costly, and the data is still being followed.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 5.0, 120.0


class _Result(NamedTuple):
    listing: Listing[Any]
    version: str
    # The table's, when the list began.
    version_before: str
    differing: set[str]


class Relist:
    def __init__(self, lister: Lister, table: Table[Any], interval: float) -> None:
        self._lister, self._table, self._interval = lister, table, interval
        self._clock, self._tasks = table.clock, Tasks()
        self._task: asyncio.Task[None] | None = None
        self._watching: asyncio.Timeout | None = None
        self._result: _Result | None = None

    @property
    def under_way(self) -> bool:
        return self._table.changed_keys is not None and self._result is None

    @property
    def overdue(self) -> bool:
        listed_at = self._table.listed_at
        age = float("inf") if listed_at is None else self._clock.time() - listed_at
        return 0 < self._interval < age

    async def beside(self, watch: Callable[[], Awaitable[None]]) -> None:
        """Runs one watch. A list that is ready ends it early, and is merged into the table."""
        if self._interval and self._task is None:
            self._task = self._tasks.spawn(self._run(), "relist")
        try:
            async with asyncio.timeout(None) as self._watching:
                if self._result is None:
                    await watch()
        except TimeoutError:
            if self._result is None:
                raise
        finally:
            self._watching = None
        if self._result:
            await self._merge(self._result)
            await self.cancel()

    async def cancel(self) -> None:
        """The next watch schedules it again."""
        await self._tasks.close()
        self._task = self._result = self._table.changed_keys = None

    async def _run(self) -> None:
        # From the last list, whichever replica made it, so that restarts do not put it off.
        due = (self._table.listed_at or 0) + self._interval * random.uniform(_EARLIEST, _LATEST)
        await self._wait(due - self._clock.time())
        backoff = _FIRST_BACKOFF
        while self._result is None:
            try:
                self._result = await self._read()
            except Exception as error:
                self._table.changed_keys = None
                asked = self._report(error)
                await self._wait(max(asked, min(backoff, self._interval) * random.uniform(0.5, 1)))
                backoff = min(2 * backoff, _LONGEST_BACKOFF)
        if self._watching and not self._watching.expired():
            self._watching.reschedule(0)

    async def _read(self) -> _Result:
        table = self._table
        version_before, table.changed_keys = table.version or "", set()
        listing, version = await self._lister.read()
        return _Result(listing, version, version_before, await table.differences(listing))

    async def _merge(self, result: _Result) -> None:
        table, (listing, version, version_before, differing) = self._table, result
        changed = table.changed_keys if table.changed_keys is not None else set()
        # A list older than what we had seen before it is from another history.
        if is_newer(table.version or "", version) and not is_newer(version_before, version):
            # The watch has passed the list, and knows better of whatever it has changed.
            await table.replace(listing, table.version, only=differing, keep=changed)
        else:
            await table.replace(listing, version, only=differing | changed)
        if table.error is None:
            table.confirm(max(listing.started_at, table.observed_at or 0))

    def _report(self, error: Exception) -> float:
        """Returns how long the server asked us to wait."""
        if not isinstance(error, UpstreamError):
            report_failure("relist", error)
            return 0
        plural, cluster = self._table.kind.plural, self._table.cluster_id
        log.warning("could not list %s of %s again, and will retry: %s", plural, cluster, error)
        return min(error.retry_after or 0, LONGEST_RETRY_AFTER)

    async def _wait(self, seconds: float) -> None:
        if seconds <= 0:
            return
        woken = asyncio.Event()
        timer = self._clock.call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()
