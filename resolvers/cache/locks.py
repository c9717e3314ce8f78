"""Named locks: in this process, and through Redis across replicas."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from weakref import WeakValueDictionary

from resolvers.cache.link import RedisLink, RedisUnavailable
from resolvers.errors import LimitExceeded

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
    def __init__(self, link: RedisLink | None) -> None:
        self._link = link
        # Waiters queue here in order, so Redis sees one contender from each replica.
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._refusal: RedisUnavailable | None = None

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        earlier_refusal = self._refusal
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_LONGEST_WAIT):
                    await held.enter_async_context(self._queues.setdefault(name, asyncio.Lock()))
                    # A queue does not sit out a frozen Redis one waiter at a time.
                    if self._refusal and self._refusal is not earlier_refusal:
                        raise RedisUnavailable(self._refusal.reason)
                    if self._link:
                        await held.enter_async_context(self._across_replicas(self._link, name))
            except TimeoutError:
                raise LimitExceeded(
                    f"other writes held the lock for {_LONGEST_WAIT:g} s; try again"
                ) from None
            yield

    @asynccontextmanager
    async def _across_replicas(self, link: RedisLink, name: str) -> AsyncIterator[None]:
        lease = _Lease(link, name)
        try:
            await lease.acquire()
        except RedisUnavailable as error:
            self._refusal = error
            raise
        renewal = asyncio.create_task(lease.keep())
        try:
            yield
        finally:
            renewal.cancel()
            with suppress(RedisUnavailable):
                await lease.extend(0)


class _Lease:
    def __init__(self, link: RedisLink, name: str) -> None:
        self._link, self._name, self._token = link, name, uuid.uuid4().hex
        self._key, self._next = f"{link.prefix}:lock:{name}", f"{link.prefix}:next:{name}"

    async def acquire(self) -> None:
        arguments = (self._key, self._next, self._token, _LEASE_MILLISECONDS)
        try:
            while not await self._link.call(lambda redis: redis.eval(_ACQUIRE, 2, *arguments)):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        except BaseException:  # the last attempt may yet succeed, with nobody to hold the lock
            self._link.send(lambda redis: redis.eval(_RENEW, 1, self._key, self._token, 0))
            raise

    async def extend(self, milliseconds: int) -> bool:
        arguments = (self._key, self._token, milliseconds)
        return bool(await self._link.call(lambda redis: redis.eval(_RENEW, 1, *arguments)))

    async def keep(self) -> None:
        """The holder carries on if the lock is lost: half a write is worse than an overlap."""
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            with suppress(RedisUnavailable):
                if not await self.extend(_LEASE_MILLISECONDS):
                    _log.warning("lost the lock %r while holding it", self._name)
                    return
