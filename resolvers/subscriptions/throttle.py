"""Decides when a selection runs again: soon after a change, but never so often that it hogs."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from resolvers.runtime.fleet import Fleet

# Of the core, for all selections together.
_USUAL_SHARE, _LARGEST_SHARE = 0.2, 0.5
# A change should arrive within a second: the mirror's 0.1 s, a round, its own run, and sending.
_LONGEST_ROUND = 0.6
# A change comes in bursts, such as one notice for each source.
_SHORTEST_REST = 0.02
# So that what changes by time alone is noticed, however long the cache's TTL.
_LONGEST_REST = 2.5


class CpuUsage:
    """The CPU time of all selections. While several run at once, each is charged an equal part."""

    def __init__(self) -> None:
        self.count = 0
        # The sum of the costs of one run of each.
        self.cost = 0.0
        self._running = 0
        self._charged = self._read_at = 0.0

    def meter(self, starting: int) -> float:
        now = time.thread_time()
        if self._running:
            self._charged += (now - self._read_at) / self._running
        self._read_at = now
        self._running += starting
        return self._charged


class Throttle:
    """Of one selection. Close it when that ends."""

    def __init__(self, fleet: Fleet, workload: CpuUsage) -> None:
        self._changes, self._workload = fleet.changes, workload
        # Reading a fetched source is what polls it. A whole TTL would often find it not quite due.
        self._idle_rest = min(fleet.settings.cache.ttl / 2, _LONGEST_REST)
        self._version = fleet.changes.version
        self._cost = self._spent = self._spent_before = 0.0
        workload.count += 1

    @contextmanager
    def working(self) -> Iterator[None]:
        started = self._workload.meter(+1)
        try:
            yield
        finally:
            self._spent += self._workload.meter(-1) - started

    async def rest(self) -> None:
        """Returns when it is time to run again."""
        # A run that waited for an upstream was charged for other work; two in a row are rare.
        self._set_cost(min(self._spent, self._spent_before))
        self._spent_before, self._spent = self._spent, 0.0
        # A cheap selection does not wait for a dear one.
        load = min(self._workload.cost, self._cost * self._workload.count)
        seconds = max(round_for(load) - self._cost, _SHORTEST_REST)
        await asyncio.sleep(seconds)
        await self._changes.wait(self._version, max(0.0, self._idle_rest - seconds))
        self._version = self._changes.version

    def close(self) -> None:
        self._set_cost(0.0)
        self._workload.count -= 1

    def _set_cost(self, seconds: float) -> None:
        self._workload.cost += seconds - self._cost
        self._cost = seconds


def round_for(work: float) -> float:
    """Seconds from one run to the next. Late changes are better than a core with no room left."""
    return max(min(work / _USUAL_SHARE, _LONGEST_ROUND), work / _LARGEST_SHARE)
