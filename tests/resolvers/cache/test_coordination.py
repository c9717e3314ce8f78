"""Locks, stores and counters, in one process and across replicas."""

import asyncio

import pytest

from resolvers.cache import RedisUnavailable
from resolvers.core.errors import LimitExceeded


@pytest.fixture
async def alone(replica):
    return [await replica()] * 2


@pytest.fixture(params=["alone", "pair"])
def caches(request):
    return [one.cache for one in request.getfixturevalue(request.param)]


async def test_fifty_waiters_take_turns(caches):
    turns = []

    async def take_turn(index):
        async with caches[index].lock("pools"):
            before = list(turns)
            await asyncio.sleep(0.002)
            turns[:] = [*before, index]

    await asyncio.gather(*[take_turn(number % 2) for number in range(50)])
    assert len(turns) == 50
    assert set(turns[:20]) == {0, 1}


async def test_a_lock_is_renewed_while_it_is_held(pair, monkeypatch):
    monkeypatch.setattr("resolvers.cache.continuity.LEASE_MILLISECONDS", 1000)
    monkeypatch.setattr("resolvers.cache.lease._RENEW_SECONDS", 0.05)
    monkeypatch.setattr("resolvers.cache.locks._LONGEST_WAIT", 1.3)
    async with pair[0].cache.lock("pools"):
        with pytest.raises(LimitExceeded, match="try again"):
            async with pair[1].cache.lock("pools"):
                pass


async def test_a_holder_that_lost_its_lock_does_not_release_the_next(pair, redis_server):
    with redis_server.client() as client:
        async with pair[0].cache.lock("pools"):
            assert client.set("fleetgraph:lock:pools", "another", xx=True)
        assert client.get("fleetgraph:lock:pools") == b"another"


@pytest.mark.parametrize("fail", ["stop", "freeze"])
async def test_a_whole_queue_is_refused_without_redis(replica, redis_server, fail):
    cache = (await replica(redis_server)).cache
    getattr(redis_server, fail)()
    attempts = [cache.lock("pools").__aenter__() for _ in range(50)]
    refusals = await asyncio.gather(*attempts, return_exceptions=True)
    assert {type(refusal) for refusal in refusals} == {RedisUnavailable}


async def test_a_store_is_shared_and_bounded(caches):
    one, other = (cache.store("notes", ttl=60, max_entries=2, timeout=10) for cache in caches)
    large = bytes(5_000_000)
    assert await one.add("a", large)
    assert not await other.add("a", b"second")
    assert await other.get("a") == large
    await one.put("b", b"b")
    await one.put("c", b"c")
    await one.delete("b")
    assert [await other.get(key) for key in "abc"] == [None, None, b"c"]


async def test_a_store_forgets(caches):
    store = caches[0].store("notes", ttl=0.01, max_entries=2)
    await store.put("a", b"a")
    await asyncio.sleep(0.05)
    assert await store.get("a") is None


async def test_a_count_is_shared(caches):
    counts = [await cache.count("ci", 60) for cache in caches * 2]
    assert [count for count, _ in counts] == [1, 2, 3, 4]
    assert all(0 < left <= 60 for _, left in counts)


async def test_counting_goes_on_without_redis(pair, redis_server, clock):
    await pair[0].cache.count("ci", 60)
    redis_server.stop()
    assert (await pair[0].cache.count("ci", 60))[0] == 2
    clock.offset = 61
    assert (await pair[0].cache.count("ci", 60))[0] == 1
