"""What counts as an outage, when locks pause, and the settings that say where Redis is."""

import asyncio
import time

import pytest

from resolvers.cache.redis_check import check_redis
from resolvers.cache.settings import RedisSettings
from resolvers.core.errors import UpstreamError
from tests.support.caches import until
from tests.support.programs import free_port
from tests.support.redis_server import SentinelServer
from tests.support.relay import Relay


async def test_a_busy_event_loop_is_no_outage(replica, redis_server, caplog):
    cache = (await replica(redis_server)).cache
    stores = [cache.store("notes", ttl=60, max_entries=9, timeout=wait) for wait in (None, 0.2)]
    await stores[1].put("a", b"a")
    reads = asyncio.gather(*(store.get("a") for store in stores))
    for _ in range(3):
        await asyncio.sleep(0)
        time.sleep(0.25)  # noqa: ASYNC251
    assert await reads == [b"a", b"a"]
    assert "unavailable" not in caplog.text


async def test_the_pause_on_an_empty_redis_runs_from_the_start_and_only_once(replica, redis_server):
    with redis_server.client() as client:
        client.flushall()
        await replica(redis_server)
        await until(lambda: client.exists("fleetgraph:lock-pause"))
        client.delete("fleetgraph:lock-pause")
        async with (await replica(redis_server)).cache.lock("pools"):
            assert not client.exists("fleetgraph:lock-pause")


async def test_a_lock_that_could_not_be_released_is_released_later(
    replica, redis_server, monkeypatch
):
    monkeypatch.setattr("resolvers.cache.continuity.LEASE_MILLISECONDS", 600_000)
    async with Relay(redis_server.port) as relay:
        cache = (await replica(RedisSettings(url=f"redis://{relay.address}"))).cache
        async with cache.lock("pools"):
            relay.cut()
        with redis_server.client() as client:
            assert client.exists("fleetgraph:lock:pools")
            relay.mend()
            await until(lambda: not client.exists("fleetgraph:lock:pools"))


async def test_locks_work_without_the_right_to_info(replica, start_redis):
    server = start_redis(
        flags=["--user", "app", "on", ">secret", "~*", "&*", "+@all", "-@dangerous"]
    )
    cache = (await replica(RedisSettings(url=server.url.replace("//", "//app:secret@")))).cache
    with server.client() as client:
        client.flushall()
        await until(lambda: client.delete("fleetgraph:lock-pause"))
        async with cache.lock("pools"):
            assert client.exists("fleetgraph:lock:pools")


async def test_users_with_and_without_info_do_not_pause_each_others_locks(start_redis):
    server = start_redis(flags=["--user", "app", "on", ">secret", "~*", "&*", "+@all", "-info"])
    for url in (server.url.replace("//", "//app:secret@"), server.url):
        await check_redis(RedisSettings(url=url), writes=True)
        with server.client() as client:
            assert not client.exists("fleetgraph:lock-pause")


async def test_a_dead_sentinel_is_passed_over_and_a_wrong_service_is_named(start_redis, tmp_path):
    primary = start_redis()
    start_redis().follow(primary)
    with SentinelServer(tmp_path, primary) as server:
        sentinel = server.settings
        sentinel["addresses"].insert(0, f"127.0.0.1:{free_port()}")
        assert await check_redis(RedisSettings(sentinel=sentinel), writes=True) is None
        with pytest.raises(UpstreamError, match="no sentinel names a working primary"):
            await check_redis(RedisSettings(sentinel=sentinel | {"service": "x"}), writes=True)


async def test_check_names_a_wrong_sentinel_password_address_or_database(start_redis, tmp_path):
    primary = start_redis()
    start_redis().follow(primary)
    with SentinelServer(tmp_path, primary, "secret") as server:
        for given, cause in [
            ({"sentinel": server.settings | {"password": "x"}}, "redis.sentinel.password"),
            ({"sentinel": server.settings | {"password": None}}, "redis.sentinel.password"),
            ({"sentinel": server.settings | {"database": 99}}, "no database of that number"),
            ({"url": f"redis://:secret@127.0.0.1:{server.port}"}, "it is a sentinel"),
        ]:
            with pytest.raises(UpstreamError, match=cause):
                await check_redis(RedisSettings(**given), writes=True)


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({}, "either url or sentinel"),
        ({"url": "redis://h", "sentinel": {"addresses": ["s:1"], "service": "m"}}, "either url or"),
        ({"sentinel": {"addresses": ["redis://s:1"], "service": "m"}}, "a host and a port"),
        ({"sentinel": {"addresses": ["s:port"], "service": "m"}}, "a host and a port"),
        ({"sentinel": {"addresses": ["s:1"], "service": "m"}, "cacert": "ca"}, "sentinel.tls"),
    ],
)
def test_settings_that_lead_nowhere_are_refused(given, problem):
    with pytest.raises(ValueError, match=problem):
        RedisSettings(**given)
