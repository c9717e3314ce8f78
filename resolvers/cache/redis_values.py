"""Fetched values in Redis.

Beside each value is a lease: the right to fetch it and store the result. Only one replica holds
it, so concurrent misses share a fetch. A write takes it away, so a read that began earlier
cannot store what it saw. Neither depends on the replicas' clocks.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from redis.asyncio import Redis

from resolvers.cache.messages import Messages
from resolvers.cache.redis_client import RETRY_PAUSE, RedisClient, RedisUnavailable
from resolvers.core.tasks import Tasks

CHANGED = "changed"
# The lease of a replica that died keeps the others from storing for this long.
_LEASE_MILLISECONDS = 10_000
_RELEASE = """
if redis.call('GET', KEYS[2]) ~= ARGV[1] then return end
redis.call('DEL', KEYS[2])
if ARGV[2] ~= '' then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
"""


class RedisValues:
    def __init__(self, client: RedisClient, messages: Messages, tasks: Tasks) -> None:
        self._client, self._messages, self._tasks = client, messages, tasks
        # Written while Redis was away, so what it holds for them is outdated.
        self._pending_drops: set[str] = set()

    async def read(self, keys: Sequence[str]) -> list[bytes | None]:
        """Raises RedisUnavailable."""
        names = [self._value(key) for key in keys]
        return _as_bytes(await self._client.call_briefly(lambda redis: redis.mget(names)))

    async def claim(self, keys: Sequence[str], token: str) -> list[tuple[bool, bytes | None]]:
        """For each key, whether its lease is now ours, and its value. Raises RedisUnavailable."""

        async def command(redis: Redis) -> list[tuple[bool, bytes | None]]:
            batch = redis.pipeline(transaction=False)
            for key in keys:
                batch.set(self._lease(key), token, nx=True, px=_LEASE_MILLISECONDS)
            batch.mget([self._value(key) for key in keys])
            *won, values = await batch.execute()
            return list(zip(map(bool, won), _as_bytes(values), strict=True))

        return await self._client.call_briefly(command)

    def release(self, key: str, token: str, value: bytes = b"", keep: float = 0) -> None:
        """Gives the lease back, and stores the value, if there is one and the lease was ours."""
        arguments = (self._value(key), self._lease(key), token, value, int(keep * 1000) + 1)
        self._client.send(lambda redis: redis.eval(_RELEASE, 2, *arguments))

    async def take_lease(self, key: str, token: str) -> None:
        """Drops the value and takes the lease from whoever has it."""

        async def command(redis: Redis) -> None:
            batch = redis.pipeline()
            batch.delete(self._value(key))
            batch.set(self._lease(key), token, px=_LEASE_MILLISECONDS)
            await batch.execute()

        try:
            await self._client.call_briefly(command)
        except RedisUnavailable:
            self._drop_later(key)

    async def announce(self, key: str) -> None:
        """Tells the other replicas that their copy is outdated."""
        channel, message = self._client.channel, self._messages.pack(CHANGED, key.encode())
        try:
            await self._client.call_briefly(lambda redis: redis.publish(channel, message))
        except RedisUnavailable:
            self._drop_later(key)

    async def drop(self, key: str) -> None:
        try:
            await self._client.call_briefly(lambda redis: self._drop(redis, key))
        except RedisUnavailable:
            self._drop_later(key)

    async def _drop(self, redis: Redis, key: str) -> None:
        batch = redis.pipeline()
        batch.delete(self._value(key), self._lease(key))
        batch.publish(self._client.channel, self._messages.pack(CHANGED, key.encode()))
        await batch.execute()

    def _drop_later(self, key: str) -> None:
        if key not in self._pending_drops:
            self._pending_drops.add(key)
            self._tasks.supervise(lambda: self._drop_when_possible(key), "cache invalidation")

    async def _drop_when_possible(self, key: str) -> None:
        while key in self._pending_drops:
            await asyncio.sleep(RETRY_PAUSE)
            with suppress(RedisUnavailable):
                await self._client.call_briefly(lambda redis: self._drop(redis, key))
                self._pending_drops.discard(key)

    def _value(self, key: str) -> str:
        return f"{self._client.prefix}:value:{key}"

    def _lease(self, key: str) -> str:
        return f"{self._client.prefix}:lease:{key}"


def _as_bytes(values: Sequence[object]) -> list[bytes | None]:
    return [value if isinstance(value, bytes) else None for value in values]
