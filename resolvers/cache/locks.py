"""Named locks: in this process, and through Redis across replicas."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from resolvers.cache.lease import Lease, RedisLease
from resolvers.cache.redis_client import RedisClient, RedisUnavailable
from resolvers.core.errors import LimitExceeded
from resolvers.core.tasks import Tasks

_LONGEST_WAIT = 30.0


class Locks:
    def __init__(self, client: RedisClient | None, tasks: Tasks) -> None:
        self._client, self._tasks = client, tasks
        # Waiters queue here in order, so Redis sees one contender from each replica.
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._outage: RedisUnavailable | None = None

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[Lease]:
        earlier_outage, lease = self._outage, Lease()
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(_LONGEST_WAIT):
                    await held.enter_async_context(self._queues.setdefault(name, asyncio.Lock()))
                    # Otherwise each waiter in turn would wait for a frozen Redis to time out.
                    if self._outage and self._outage is not earlier_outage:
                        raise RedisUnavailable(self._outage.reason)
                    if self._client:
                        shared = self._across_replicas(self._client, name)
                        lease = await held.enter_async_context(shared)
            except TimeoutError:
                raise LimitExceeded(
                    f"other writes held the lock for {_LONGEST_WAIT:g} s; try again"
                ) from None
            yield lease

    @asynccontextmanager
    async def _across_replicas(self, client: RedisClient, name: str) -> AsyncIterator[Lease]:
        lease = RedisLease(client, self._tasks, name)
        try:
            await lease.acquire()
        except RedisUnavailable as error:
            self._outage = error
            raise
        renewal = self._tasks.supervise(lease.keep, "lock renewal")
        try:
            yield lease
        finally:
            renewal.cancel()
            await lease.release()
