"""Named locks: in this process, and through Redis across replicas."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from weakref import WeakValueDictionary

from resolvers.cache.redis_client import RedisClient, RedisUnavailable
from resolvers.core.errors import LimitExceeded
from resolvers.core.tasks import Tasks

_log = logging.getLogger("fleetgraph.cache")
_LONGEST_WAIT = 30.0
# How long a replica that died keeps the others out.
_LEASE_MILLISECONDS = 10_000
_RENEW_SECONDS = 2.0
_POLL_SECONDS = 0.01
# Whoever finds the lock taken becomes next in line, for as long as it keeps asking. Without
# that, a replica with a queue of its own would take the lock again before any other looked.
_ACQUIRE = """
local next = redis.call('GET', KEYS[2])
if next and next ~= ARGV[1] then return 0 end
if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then
  redis.call('DEL', KEYS[2])
  return 1
end
redis.call('SET', KEYS[2], ARGV[1], 'PX', 500)
return 0
"""
# A lease of 0 releases it.
_RENEW = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""


class Locks:
    def __init__(self, client: RedisClient | None, tasks: Tasks) -> None:
        self._client, self._tasks = client, tasks
        # Waiters queue here in order, so Redis sees one contender from each replica.
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._outage: RedisUnavailable | None = None

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        earlier_outage = self._outage
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_LONGEST_WAIT):
                    await held.enter_async_context(self._queues.setdefault(name, asyncio.Lock()))
                    # Otherwise each waiter in turn would wait for a frozen Redis to time out.
                    if self._outage and self._outage is not earlier_outage:
                        raise RedisUnavailable(self._outage.reason)
                    if self._client:
                        await held.enter_async_context(self._across_replicas(self._client, name))
            except TimeoutError:
                raise LimitExceeded(
                    f"other writes held the lock for {_LONGEST_WAIT:g} s; try again"
                ) from None
            yield

    @asynccontextmanager
    async def _across_replicas(self, client: RedisClient, name: str) -> AsyncIterator[None]:
        lease = _Lease(client, name)
        try:
            await lease.acquire()
        except RedisUnavailable as error:
            self._outage = error
            raise
        renewal = self._tasks.supervise(lease.keep, "lock renewal")
        try:
            yield
        finally:
            renewal.cancel()
            with suppress(RedisUnavailable):
                await lease.extend(0)


class _Lease:
    def __init__(self, client: RedisClient, name: str) -> None:
        self._client, self._name, self._token = client, name, uuid.uuid4().hex
        self._key, self._next = f"{client.prefix}:lock:{name}", f"{client.prefix}:next:{name}"

    async def acquire(self) -> None:
        arguments = (self._key, self._next, self._token, _LEASE_MILLISECONDS)
        try:
            while not await self._client.call(lambda redis: redis.eval(_ACQUIRE, 2, *arguments)):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        except BaseException:  # the last attempt may yet succeed, with nobody to hold the lock
            self._client.send(lambda redis: redis.eval(_RENEW, 1, self._key, self._token, 0))
            raise

    async def extend(self, milliseconds: int) -> bool:
        arguments = (self._key, self._token, milliseconds)
        return bool(await self._client.call(lambda redis: redis.eval(_RENEW, 1, *arguments)))

    async def keep(self) -> None:
        """The holder carries on if the lock is lost: half a write is worse than an overlap."""
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            with suppress(RedisUnavailable):
                if not await self.extend(_LEASE_MILLISECONDS):
                    _log.warning("lost the lock %r while holding it", self._name)
                    return
