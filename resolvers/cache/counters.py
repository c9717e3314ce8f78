"""Counts events in fixed windows, across replicas while Redis answers."""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

from redis.asyncio import Redis

from resolvers.cache.redis_client import RedisClient, RedisUnavailable

_MAX_COUNTERS = 50_000
_COUNT = """
local count = redis.call('INCRBY', KEYS[1], ARGV[2])
if count == tonumber(ARGV[2]) then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return {count, redis.call('PTTL', KEYS[1])}
"""


async def count_in(redis: Redis, key: str, window: float, amount: int) -> tuple[int, float]:
    count, left = await redis.eval(_COUNT, 1, key, max(1, round(window * 1000)), amount)
    return count, left / 1000


class Counters:
    def __init__(self, client: RedisClient | None, clock: Callable[[], float]) -> None:
        self._client, self._clock = client, clock
        self._windows: OrderedDict[str, tuple[int, float]] = OrderedDict()

    async def count(self, name: str, window: float, amount: int) -> tuple[int, float]:
        # Counted here too, so that an outage does not reset the count.
        here = self._count_here(name, window, amount)
        if self._client:
            key = f"{self._client.prefix}:count:{name}"
            with suppress(RedisUnavailable):
                return await self._client.call_briefly(
                    lambda redis: count_in(redis, key, window, amount)
                )
        return here

    def _count_here(self, name: str, window: float, amount: int) -> tuple[int, float]:
        now = self._clock()
        count, ends_at = self._windows.pop(name, (0, now))
        if not now < ends_at <= now + window:
            count, ends_at = 0, now + window
        self._windows[name] = (count + amount, ends_at)
        if len(self._windows) > _MAX_COUNTERS:
            self._windows.popitem(last=False)
        return count + amount, ends_at - now
