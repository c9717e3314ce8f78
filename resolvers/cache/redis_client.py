"""Commands to Redis, its state, and what it may cost when Redis is refused or frozen."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from prometheus_client import Counter, Gauge
from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.sentinel import MasterNotFoundError

from resolvers.cache import continuity
from resolvers.cache.connections import Connections
from resolvers.cache.settings import RedisSettings
from resolvers.cache.timeouts import responsive_timeout
from resolvers.core.errors import FleetError, UpstreamUnavailable
from resolvers.core.tasks import Tasks

T = TypeVar("T")
Command = Callable[[Redis], Awaitable[T]]

_log = logging.getLogger("fleetgraph.cache")
# The label keeps them out of the metrics of a gateway that has no Redis.
_up = Gauge("fleetgraph_redis_up", "Whether Redis accepts writes.", ["mode"])
_outages = Counter("fleetgraph_redis_outages", "Times that Redis became unavailable.", ["mode"])
_pauses = Counter(
    "fleetgraph_redis_lock_pauses", "Times that Redis was found empty or failed over.", ["mode"]
)
# What a read will spend on Redis, once: after that it goes without until Redis answers again.
READ_TIMEOUT = 0.2
# A write cannot go without. Only a command that takes this long counts as an outage.
WRITE_TIMEOUT = 2.0
RETRY_PAUSE = 0.25
_PROBE_SECONDS = 0.5
FAILURES = (exceptions.RedisError, OSError)
CLUSTER_MODE = "it runs in cluster mode, which is not supported"
_CLUSTER_ERRORS = (
    exceptions.ClusterDownError,
    exceptions.AskError,
    exceptions.ClusterCrossSlotError,
)


class RedisUnavailable(UpstreamUnavailable):
    def __init__(self, reason: str) -> None:
        FleetError.__init__(self, f"Redis is unavailable: {reason}")
        self.source_id = "redis"
        self.reason = reason


class RedisClient:
    def __init__(self, settings: RedisSettings) -> None:
        self.connections = Connections(settings)
        self.client = self.connections.client
        self.prefix = settings.prefix
        # Channels, unlike keys, are common to all of a server's databases.
        self.channel = f"{self.prefix}:{self.connections.database}:messages"
        self._outage: str | None = None
        # Commands that a read gave up on, and that are still under way.
        self._late: set[asyncio.Task[Any]] = set()
        self._commands = Tasks()
        mode = "sentinel" if settings.sentinel else "url"
        self._up = _up.labels(mode)
        self._outages, self._pauses = _outages.labels(mode), _pauses.labels(mode)

    async def call(self, command: Command[T], timeout: float = WRITE_TIMEOUT) -> T:
        """Always tries, whatever became of the last call."""
        try:
            async with responsive_timeout(timeout):
                return await command(self.client)
        except FAILURES as error:
            failure = self._failed(describe(error))
            if isinstance(error, exceptions.ReadOnlyError):  # the address may lead elsewhere now
                await self.connections.renew()
            raise failure from None

    async def call_briefly(self, command: Command[T]) -> T:
        """A late command runs on without its caller: cancelling it would cost the connection."""
        if self._outage or self._late:
            raise RedisUnavailable(self._outage or describe(TimeoutError()))
        task = self._commands.spawn(self._attempt(command), "redis command")
        with suppress(TimeoutError):
            async with responsive_timeout(READ_TIMEOUT):
                await asyncio.wait([task])
        if not task.done() or task.cancelled():
            self._late.add(task)
            task.add_done_callback(self._late.discard)
            raise RedisUnavailable(describe(TimeoutError()))
        if isinstance(result := task.result(), RedisUnavailable):
            raise result
        return result

    def send(self, command: Command[Any]) -> None:
        """For commands whose loss costs only time."""
        self._commands.spawn(self._attempt(command), "redis command")

    async def monitor(self) -> None:
        """Runs for the life of the process, so that an idle one also notices a failover."""
        was_paused = False
        while True:
            await self.connections.follow_sentinel()
            paused = await self._attempt(self.probe)
            if isinstance(paused, RedisUnavailable):
                await asyncio.sleep(RETRY_PAUSE)
                continue
            if self._outage:
                _log.info("Redis answers again")
            self._outage = None
            self._up.set(1)
            if paused and not was_paused:
                _log.info("Redis is empty or has failed over; writes wait for earlier locks to end")
                self._pauses.inc()
            was_paused = paused
            await asyncio.sleep(_PROBE_SECONDS)

    async def probe(self, redis: Redis) -> bool:
        """Whether locks are paused."""
        count, arguments = continuity.arguments(self.prefix)
        return bool(await redis.eval(continuity.CHECK + "return paused", count, *arguments))

    async def aclose(self) -> None:
        await self._commands.close(grace=0 if self._outage or self._late else READ_TIMEOUT)
        await self.connections.aclose()

    async def _attempt(self, command: Command[T]) -> T | RedisUnavailable:
        try:
            return await self.call(command)
        except RedisUnavailable as error:
            return error

    def _failed(self, reason: str) -> RedisUnavailable:
        if self._outage is None:
            _log.warning("Redis is unavailable, reading without it: %s", reason)
            self._outages.inc()
        self._outage = reason
        self._up.set(0)
        return RedisUnavailable(reason)


def describe(error: Exception) -> str:
    """In our own words: those of redis-py can quote a command, and so a password."""
    if isinstance(error, TimeoutError | exceptions.TimeoutError):
        return "it did not answer in time"
    if isinstance(error, MasterNotFoundError):
        # It has each sentinel's failure only as text.
        if exceptions.AuthenticationError.__name__ in str(error):
            return "a sentinel refused redis.sentinel.password, or wants one"
        return "no sentinel names a working primary for redis.sentinel.service"
    if isinstance(error, exceptions.AuthenticationError):
        return "it refused the password, or wants one"
    if isinstance(error, exceptions.ResponseError | exceptions.ClusterError):
        return _describe_refusal(error)
    if isinstance(error.__context__, ssl.SSLCertVerificationError):
        return f"its TLS certificate is not trusted ({error.__context__.verify_message})"
    return "the connection was refused or lost"


def _describe_refusal(error: Exception) -> str:
    if isinstance(error, _CLUSTER_ERRORS) or "cluster mode" in str(error):
        return CLUSTER_MODE
    if "DB index is out of range" in str(error):
        return "it has no database of that number"
    if isinstance(error, exceptions.ReadOnlyError):
        return "it is a read-only replica"
    if isinstance(error, exceptions.OutOfMemoryError):
        return "it is out of memory"
    if isinstance(error, exceptions.NoPermissionError) or "ACL failure" in str(error):
        return "its ACL denies this user a command, key or channel"
    return f"it refused a command ({type(error).__name__})"
