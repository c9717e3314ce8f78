"""Tries each thing that the gateway needs of Redis, for `fleetgraph check`."""

import uuid
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from redis import exceptions
from redis.asyncio import Redis

from resolvers.cache.counters import count_in
from resolvers.cache.redis_client import CLUSTER_MODE, RedisClient, RedisUnavailable
from resolvers.cache.settings import RedisSettings
from resolvers.cache.stores import RedisStore
from resolvers.core.errors import UpstreamError

_TIMEOUT = 2.0
_CONNECT = "check that Redis runs, and redis.url or redis.sentinel, redis.password and redis.cacert"
_NO_INFO = "this user may not run INFO, so failovers and the eviction policy go unnoticed"


async def check_redis(settings: RedisSettings, *, writes: bool) -> str | None:
    """A note on what works but could be better. Raises UpstreamError, or SettingsError."""
    async with aclosing(RedisClient(settings)) as client:
        with _explained("", _CONNECT):
            info = await client.call(_info)
        if info.get("cluster_enabled"):
            raise UpstreamError(CLUSTER_MODE, hint="use a single primary, with or without Sentinel")
        if info.get("redis_mode") == "sentinel":
            raise UpstreamError(
                "it is a sentinel", hint="give redis.sentinel in place of redis.url"
            )
        await _try_commands(client)
    if (policy := info.get("maxmemory_policy", "noeviction")) == "noeviction":
        return None if info else _NO_INFO
    problem = f"its maxmemory-policy is {policy}, which can evict locks and idempotency keys"
    if writes:
        raise UpstreamError(problem, hint="set maxmemory-policy to noeviction")
    return f"{problem}; set noeviction before turning writes on"


async def _info(redis: Redis) -> dict[str, Any]:
    try:
        return dict(await redis.info())
    except exceptions.ResponseError as error:
        if isinstance(error, exceptions.NoPermissionError) or "unknown command" in str(error):
            return {}
        raise


async def _try_commands(client: RedisClient) -> None:
    prefix, name = client.prefix, uuid.uuid4().hex
    key = f"{prefix}:check:{name}"
    allow = f"use a writable primary, and allow this user ~{prefix}:* &{prefix}:*"
    with _explained("keys cannot be read and written: ", f"{allow} +@read +@write +multi +exec"):
        await client.call(lambda redis: _try_keys(redis, key))
    with _explained("scripts (EVAL) cannot be run: ", f"{allow} +eval +@read +@write"):
        await client.call(client.probe)
        store = RedisStore(client, "check", 60, 1, _TIMEOUT)
        await store.add(f"{name}:first", b"")
        await store.put(f"{name}:next", b"")
        await store.delete(f"{name}:next")
        await client.call(lambda redis: count_in(redis, f"{key}:count", 1, 1))
    with _explained(f"the channel {client.channel} cannot be used: ", f"{allow} +@pubsub +ping"):
        await client.call(lambda redis: _try_channel(redis, client.channel))


async def _try_keys(redis: Redis, key: str) -> None:
    batch = redis.pipeline()
    batch.set(key, b"", px=1)
    batch.mget(key)
    await batch.execute()


async def _try_channel(redis: Redis, channel: str) -> None:
    async with redis.pubsub() as subscription:
        await subscription.subscribe(channel)
        await subscription.get_message(timeout=None)
        await redis.ping()
        # Running replicas ignore what they cannot decode.
        await redis.publish(channel, b"")
        await subscription.get_message(timeout=None)


@contextmanager
def _explained(what: str, hint: str) -> Iterator[None]:
    try:
        yield
    except RedisUnavailable as error:
        raise UpstreamError(what + error.reason, hint=hint) from None
