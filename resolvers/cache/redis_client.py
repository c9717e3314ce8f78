"""The connection to Redis, and what it may cost when Redis is refused or frozen."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from resolvers.cache.settings import RedisSettings
from resolvers.core.errors import FleetError, SettingsError, UpstreamUnavailable
from resolvers.core.tasks import Tasks
from resolvers.core.tls import read_authorities

T = TypeVar("T")
Command = Callable[[Redis], Awaitable[T]]

_log = logging.getLogger("fleetgraph.cache")
# What a read will spend on Redis, once: after that it goes without until Redis answers again.
READ_TIMEOUT = 0.2
# A write cannot go without, so it does not take a busy moment for an outage.
WRITE_TIMEOUT = 2.0
RETRY_PAUSE = 0.25
_CONNECTIONS = 20
FAILURES = (exceptions.RedisError, OSError)


class RedisUnavailable(UpstreamUnavailable):
    def __init__(self, reason: str) -> None:
        FleetError.__init__(self, f"Redis is unavailable: {reason}")
        self.source_id = "redis"
        self.reason = reason


class RedisClient:
    def __init__(self, settings: RedisSettings) -> None:
        options = _connection_options(settings)
        self.prefix = settings.prefix
        # Channels, unlike keys, are common to all of a server's databases.
        self.channel = f"{self.prefix}:{options.get('db', 0)}:messages"
        self.client = Redis.from_pool(BlockingConnectionPool(**options))
        self._outage: str | None = None
        self._failing = asyncio.Event()
        self._commands = Tasks()

    async def call(self, command: Command[T], timeout: float = WRITE_TIMEOUT) -> T:
        """Always tries, whatever became of the last call."""
        try:
            async with asyncio.timeout(timeout):
                return await command(self.client)
        except FAILURES as error:
            raise self._failed(describe(error)) from None

    async def call_briefly(self, command: Command[T]) -> T:
        """A late command runs on without its caller: cancelling it would cost the connection."""
        if self._outage:
            raise RedisUnavailable(self._outage)
        task = self._commands.spawn(self._attempt(command), "redis command")
        await asyncio.wait([task], timeout=READ_TIMEOUT)
        if not task.done() or task.cancelled():
            raise self._failed(describe(TimeoutError()))
        if isinstance(result := task.result(), RedisUnavailable):
            raise result
        return result

    def send(self, command: Command[Any]) -> None:
        """For commands whose loss costs only time."""
        self._commands.spawn(self._attempt(command), "redis command")

    async def reconnect(self) -> None:
        """Runs for the life of the process."""
        while True:
            await self._failing.wait()
            while isinstance(await self._attempt(self.probe), RedisUnavailable):  # noqa: ASYNC110
                await asyncio.sleep(RETRY_PAUSE)
            self._outage = None
            self._failing.clear()
            _log.info("Redis answers again")
            await asyncio.sleep(RETRY_PAUSE)

    async def probe(self, redis: Redis) -> None:
        """A write, since a full or read-only server answers PING and is still of no use."""
        await redis.set(f"{self.prefix}:probe", b"", px=1000)

    async def aclose(self) -> None:
        await self._commands.close(grace=0 if self._outage else READ_TIMEOUT)
        await self.client.aclose()

    async def _attempt(self, command: Command[T]) -> T | RedisUnavailable:
        try:
            return await self.call(command)
        except RedisUnavailable as error:
            return error

    def _failed(self, reason: str) -> RedisUnavailable:
        if self._outage is None:
            _log.warning("Redis is unavailable, reading without it: %s", reason)
        self._outage = reason
        self._failing.set()
        return RedisUnavailable(reason)


def describe(error: Exception) -> str:
    """In our own words: those of redis-py can quote a command, and so a password."""
    if isinstance(error, TimeoutError | exceptions.TimeoutError):
        return "it did not answer in time"
    if isinstance(error, exceptions.AuthenticationError):
        return "it refused the password, or wants one"
    if isinstance(error, exceptions.ResponseError):
        return f"it refused a command ({type(error).__name__})"
    if isinstance(error.__context__, ssl.SSLCertVerificationError):
        return f"its TLS certificate is not trusted ({error.__context__.verify_message})"
    return "the connection was refused or lost"


def _connection_options(settings: RedisSettings) -> dict[str, Any]:
    try:
        options: dict[str, Any] = dict(parse_url(settings.url.get_secret_value()))
    except ValueError:
        raise SettingsError("redis.url has an option that is not valid") from None
    if settings.password:
        options["password"] = settings.password.get_secret_value()
    if settings.cacert:
        options["ssl_ca_data"] = read_authorities(settings.cacert, "redis.cacert")
    # Deadlines are ours, per call. By default redis-py retries for a minute.
    return options | {
        "max_connections": _CONNECTIONS,
        "timeout": None,
        "socket_timeout": None,
        "socket_connect_timeout": WRITE_TIMEOUT,
        "retry": Retry(NoBackoff(), 0),
    }
