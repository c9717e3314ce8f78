"""Operations a minute for each caller, counted here and reported to the other replicas."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from gateway.bounded import BoundedCache
from gateway.operations.errors import RequestError
from gateway.operations.limits.shape import over_limit
from gateway.operations.request import account_of
from resolvers.cache import Cache
from resolvers.core.tasks import Tasks

_WINDOW = 60.0
# No request waits for Redis, so each replica can overshoot by what it admits in this time.
_REPORT_INTERVAL = 0.2
_CALLERS = 50_000


@dataclass(slots=True)
class _Window:
    ends_at: float
    count: int = 0


class RateLimiter:
    def __init__(self, limit: int, cache: Cache, clock: Callable[[], float] = time.monotonic):
        self._limit = limit
        self._cache = cache
        self._clock = clock
        self._windows: BoundedCache[str, _Window] = BoundedCache(_CALLERS)
        self._unreported: dict[str, int] = {}
        self._tasks = Tasks()
        self._reporter: asyncio.Task[None] | None = None

    def admit(self, caller: str, address: str) -> None:
        key = account_of(caller, address)
        now, window = self._clock(), self._windows.get(key)
        if window is None or window.ends_at <= now:
            window = _Window(now + _WINDOW)
            self._windows.put(key, window)
        if window.count >= self._limit:
            wait = math.ceil(window.ends_at - now)
            what, advice = "More than {} operations in a minute", f"Try again in {wait}s."
            too_many = over_limit(what, self._limit, "rate_per_minute", advice)
            raise RequestError.of(too_many, 429, retry_after=wait)
        window.count += 1
        if self._cache.shared:
            self._unreported[key] = self._unreported.get(key, 0) + 1
            if self._reporter is None or self._reporter.done():
                self._reporter = self._tasks.supervise(self._keep_reporting, "rate report")

    async def aclose(self) -> None:
        await self._tasks.close()

    async def _keep_reporting(self) -> None:
        while self._unreported:
            for key in list(self._unreported):
                await self._report(key)
            await asyncio.sleep(_REPORT_INTERVAL)

    async def _report(self, key: str) -> None:
        amount = self._unreported.pop(key)
        total, left = await self._cache.count(f"rate:{key}", _WINDOW, amount=amount)
        self._windows.put(key, _Window(self._clock() + left, total + self._unreported.get(key, 0)))
