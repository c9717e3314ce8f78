"""One holder's claim to a lock in Redis."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from resolvers.cache import continuity
from resolvers.cache.redis_client import RETRY_PAUSE, RedisClient, RedisUnavailable
from resolvers.core.tasks import Tasks

_log = logging.getLogger("fleetgraph.cache")
_RENEW_SECONDS = 0.5
# A lease that was renewed this recently outlasts even the pause after a failover.
_TRUSTED_SECONDS = 1.0
_POLL_SECONDS, _PAUSED_POLL_SECONDS = 0.01, 0.1
_REFUSED, _HELD, _PAUSED = 0, 1, 2
# Whoever finds the lock taken becomes next in line, for as long as it keeps asking. Without
# that, a replica with a queue of its own would take the lock again before any other looked.
_ACQUIRE = """
if paused == 1 then return 2 end
local next = redis.call('GET', KEYS[4])
if next and next ~= ARGV[3] then return 0 end
if redis.call('SET', KEYS[3], ARGV[3], 'NX', 'PX', ARGV[1]) then
  redis.call('DEL', KEYS[4])
  return 1
end
redis.call('SET', KEYS[4], ARGV[3], 'PX', 500)
return 0
"""
# During a pause nobody else can have had the lock, so an unexpired lease (ARGV[4]) is put back.
_RENEW = """
local holder = redis.call('GET', KEYS[3])
if holder ~= ARGV[3] and (holder or paused == 0 or ARGV[4] ~= 'True') then return 0 end
redis.call('SET', KEYS[3], ARGV[3], 'PX', ARGV[1])
return 1 + paused
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"

Restore = Callable[[], Awaitable[object]]


class Lease:
    """Of a lock within one process, which cannot be lost."""

    async def confirm(self) -> None:
        """Raises RedisUnavailable unless the lock is still this holder's."""

    @asynccontextmanager
    async def restoring(self, restore: Restore) -> AsyncIterator[None]:
        """Calls `restore` if Redis may have lost what the holder stored under this lock."""
        yield


class RedisLease(Lease):
    def __init__(self, client: RedisClient, tasks: Tasks, name: str) -> None:
        self._tasks = tasks
        self._client, self._name, self._token = client, name, uuid.uuid4().hex
        self._key, self._next = f"{client.prefix}:lock:{name}", f"{client.prefix}:next:{name}"
        self._renewed_at = 0.0
        self._lost = False
        self._restores: list[Restore] = []
        self._restoring = asyncio.Lock()

    async def acquire(self) -> None:
        try:
            while True:
                self._renewed_at = time.monotonic()
                if (state := await self._run(_ACQUIRE)) == _HELD:
                    return
                await asyncio.sleep(_PAUSED_POLL_SECONDS if state == _PAUSED else _POLL_SECONDS)
        except BaseException:  # the last attempt may yet succeed, with nobody to hold the lock
            self._tasks.spawn(self._keep_releasing(), "lock release")
            raise

    async def release(self) -> None:
        if not await self._try_release():
            self._tasks.spawn(self._keep_releasing(), "lock release")

    async def confirm(self) -> None:
        if not self._lost and time.monotonic() - self._renewed_at > _TRUSTED_SECONDS:
            await self._renew()
        if self._lost:
            raise RedisUnavailable("it lost this write's lock; try again")

    @asynccontextmanager
    async def restoring(self, restore: Restore) -> AsyncIterator[None]:
        self._restores.append(restore)
        try:
            yield
        finally:
            self._restores.remove(restore)
            async with self._restoring:  # or one under way could undo what is stored next
                pass

    async def keep(self) -> None:
        while not self._lost:
            await asyncio.sleep(_RENEW_SECONDS)
            with suppress(RedisUnavailable):
                if await self._renew() == _PAUSED:
                    async with self._restoring:
                        for restore in list(self._restores):
                            await restore()

    async def _try_release(self) -> bool:
        try:
            await self._client.call(lambda redis: redis.eval(_RELEASE, 1, self._key, self._token))
        except RedisUnavailable:
            return False
        return True

    async def _keep_releasing(self) -> None:
        """Or the lock would keep writes out of a new primary for the rest of its lease."""
        expires_at = time.monotonic() + continuity.LEASE_MILLISECONDS / 1000
        while not await self._try_release() and time.monotonic() < expires_at:  # noqa: ASYNC110
            await asyncio.sleep(RETRY_PAUSE)

    async def _renew(self) -> int:
        asked_at = time.monotonic()
        unexpired = asked_at - self._renewed_at < continuity.LEASE_MILLISECONDS / 1000
        if (state := await self._run(_RENEW, str(unexpired))) == _REFUSED:
            _log.warning("lost the lock %r while holding it", self._name)
            self._lost = True
        self._renewed_at = asked_at
        return state

    async def _run(self, script: str, *more: str) -> int:
        keys = (self._key, self._next)
        count, arguments = continuity.arguments(self._client.prefix, keys, self._token, *more)
        script = continuity.CHECK + script
        return int(await self._client.call(lambda redis: redis.eval(script, count, *arguments)))
