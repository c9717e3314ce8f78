"""Bytes by key for a limited time: in Redis when there is one, else in this process."""

import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol, TypeVar

from resolvers.cache.redis_client import Command, RedisClient

T = TypeVar("T")

# KEYS: the value, and an index of all values by age. ARGV: value, ttl, only if absent, bound, now.
_PUT = """
if ARGV[3] == '1' and redis.call('EXISTS', KEYS[1]) == 1 then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
redis.call('ZADD', KEYS[2], ARGV[5], KEYS[1])
redis.call('PEXPIRE', KEYS[2], ARGV[2])
redis.call('ZREMRANGEBYSCORE', KEYS[2], 0, ARGV[5] - ARGV[2])
while redis.call('ZCARD', KEYS[2]) > tonumber(ARGV[4]) do
  redis.call('DEL', redis.call('ZPOPMIN', KEYS[2])[1])
end
return 1
"""
_DELETE = "redis.call('DEL', KEYS[1]); redis.call('ZREM', KEYS[2], KEYS[1])"


class Store(Protocol):
    """Past its bound the oldest entries go. Every method may raise RedisUnavailable."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, value: bytes) -> None: ...

    async def add(self, key: str, value: bytes) -> bool:
        """Stores the value only if the key has none, and tells whether it did."""

    async def delete(self, key: str) -> None: ...


class LocalStore:
    def __init__(self, ttl: float, max_entries: int, clock: Callable[[], float]) -> None:
        self._ttl, self._max_entries, self._clock = ttl, max_entries, clock
        self._values: OrderedDict[str, tuple[float, bytes]] = OrderedDict()

    async def get(self, key: str) -> bytes | None:
        self._trim()
        return self._values[key][1] if key in self._values else None

    async def put(self, key: str, value: bytes) -> None:
        self._values[key] = (self._clock() + self._ttl, value)
        self._values.move_to_end(key)
        self._trim()

    async def add(self, key: str, value: bytes) -> bool:
        if absent := await self.get(key) is None:
            await self.put(key, value)
        return absent

    async def delete(self, key: str) -> None:
        self._values.pop(key, None)

    def _trim(self) -> None:
        values, now = self._values, self._clock()
        while values and (len(values) > self._max_entries or next(iter(values.values()))[0] <= now):
            values.popitem(last=False)


class RedisStore:
    def __init__(
        self, client: RedisClient, name: str, ttl: float, max_entries: int, timeout: float | None
    ) -> None:
        self._client, self._timeout = client, timeout
        self._ttl, self._max_entries = ttl, max_entries
        self._index = f"{client.prefix}:{name}"

    async def get(self, key: str) -> bytes | None:
        value = await self._call(lambda redis: redis.get(self._key(key)))
        return value if isinstance(value, bytes) else None

    async def put(self, key: str, value: bytes) -> None:
        await self._put(key, value, only_if_absent=False)

    async def add(self, key: str, value: bytes) -> bool:
        return await self._put(key, value, only_if_absent=True)

    async def delete(self, key: str) -> None:
        await self._call(lambda redis: redis.eval(_DELETE, 2, self._key(key), self._index))

    async def _put(self, key: str, value: bytes, *, only_if_absent: bool) -> bool:
        keys = (self._key(key), self._index)
        ttl, now = max(1, round(self._ttl * 1000)), time.time() * 1000
        arguments = (value, ttl, int(only_if_absent), self._max_entries, now)
        return bool(await self._call(lambda redis: redis.eval(_PUT, 2, *keys, *arguments)))

    def _key(self, key: str) -> str:
        return f"{self._index}:{key}"

    async def _call(self, command: Command[T]) -> T:
        if self._timeout is None:
            return await self._client.call_briefly(command)
        return await self._client.call(command, self._timeout)
