"""Connections to the Redis primary: at one address, or wherever Sentinel says it is."""

import inspect
from contextlib import suppress
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Connection, Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff

from resolvers.cache.settings import RedisSettings, SentinelSettings
from resolvers.cache.timeouts import responsive_timeout
from resolvers.core.errors import SettingsError
from resolvers.core.tls import read_authorities

_CONNECTIONS = 20
# Then the next sentinel is asked.
_SENTINEL_TIMEOUT = 0.5


class Connections:
    """Raises SettingsError when made."""

    def __init__(self, settings: RedisSettings) -> None:
        # Deadlines are ours, per call. By default redis-py retries for a minute.
        common: dict[str, Any] = {
            "socket_timeout": None,
            "socket_connect_timeout": None,
            "retry": Retry(NoBackoff(), 0),
        }
        if settings.cacert:
            common["ssl_ca_data"] = read_authorities(settings.cacert, "redis.cacert")
        own: dict[str, Any] = common | {"max_connections": _CONNECTIONS, "timeout": None}
        if settings.password:
            own["password"] = settings.password.get_secret_value()
        self._pool: BlockingConnectionPool
        if sentinel := settings.sentinel:
            self._pool = _through_sentinel(sentinel, common, own)
        else:
            assert settings.url
            self._pool = BlockingConnectionPool(
                **_url_options(settings.url.get_secret_value()) | own
            )
        self.client = Redis.from_pool(self._pool)
        self.database = self._pool.connection_kwargs.get("db", 0)
        # Rises when the open connections may lead to a former primary.
        self.generation = 0
        self._primary: object = None

    async def renew(self) -> None:
        """Each connection is opened again before its next command."""
        self.generation += 1
        await self._pool.update_active_connections_for_reconnect()  # type: ignore[no-untyped-call]
        with suppress(exceptions.RedisError, OSError):
            await self._pool.disconnect(inuse_connections=False)

    async def follow_sentinel(self) -> None:
        """After a failover the former primary accepts writes for some seconds more."""
        if not isinstance(self._pool, _SentinelPool):
            return
        with suppress(exceptions.RedisError):  # without sentinels, the open connections still work
            former, self._primary = self._primary, await self._pool.get_master_address()  # type: ignore[no-untyped-call]
            if former not in (None, self._primary):
                await self.renew()

    async def aclose(self) -> None:
        await self.client.aclose()
        if isinstance(self._pool, _SentinelPool):
            await self._pool.sentinel_manager.aclose()


class _SentinelPool(SentinelConnectionPool, BlockingConnectionPool):  # type: ignore[misc]
    """Queues for a connection, where redis-py's own would fail."""


class _SentinelClient(Redis):
    async def execute_command(self, *args: Any, **options: Any) -> Any:
        try:
            async with responsive_timeout(_SENTINEL_TIMEOUT):
                return await super().execute_command(*args, **options)  # type: ignore[no-untyped-call]
        except TimeoutError:
            raise exceptions.TimeoutError from None


def _through_sentinel(
    settings: SentinelSettings, common: dict[str, Any], own: dict[str, Any]
) -> _SentinelPool:
    password = settings.password.get_secret_value() if settings.password else None
    manager = Sentinel([])
    manager.sentinels = [
        _SentinelClient(host=host, port=port, password=password, ssl=settings.tls, **common)
        for host, port in settings.hosts_and_ports
    ]
    primary = {"ssl": settings.tls, "db": settings.database, "username": settings.username}
    return _SentinelPool(settings.service, manager, **primary, **own)  # type: ignore[no-untyped-call]


def _url_options(url: str) -> dict[str, Any]:
    """redis-py passes unknown options on, and would fail at each attempt to connect."""
    try:
        options: dict[str, Any] = dict(parse_url(url))
    except ValueError:
        raise SettingsError("redis.url has an option that is not valid") from None
    takers: tuple[Any, ...] = (BlockingConnectionPool, options.get("connection_class", Connection))
    known = {
        name
        for taker in takers
        for base in taker.__mro__
        for name in inspect.signature(base.__init__).parameters
    }
    if unknown := sorted(options.keys() - known):
        advice = "for TLS, begin the URL with rediss://" if "ssl" in unknown[0] else "remove it"
        raise SettingsError(f"redis.url cannot take the option {unknown[0]!r}; {advice}")
    return options
