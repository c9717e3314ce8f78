import asyncio

import pytest

from gateway.bounded import BoundedCache
from gateway.limits.rate import RateLimiter
from gateway.operations.errors import Refusal
from resolvers.cache import Cache
from resolvers.cache.settings import CacheSettings
from tests.support.gateway import eventually
from tests.support.puppet import codes, puppet_gateway

ONE, OTHER = "the-token-of-one-caller", "the-token-of-another"
AUTH = {
    "tokens": [{"name": token[-5:], "token": token, "role": "viewer"} for token in (ONE, OTHER)]
}


async def statuses(gateway, count, token=ONE):
    return [(await gateway.post("{ me }", token=token)).status_code for _ in range(count)]


async def test_a_long_body_is_refused_even_when_its_length_is_not_announced():
    async def chunks():
        for _ in range(20):
            yield b" " * 100

    async with puppet_gateway(limits={"body_bytes": 1000}) as gateway:
        headers = {"content-type": "application/json"}
        for content in (b" " * 1001, chunks()):
            response = await gateway.client.post("/graphql", content=content, headers=headers)
            assert (response.status_code, codes(response.json())) == (413, ["LIMIT_EXCEEDED"])


async def test_a_slow_query_is_ended_and_gives_its_place_back():
    async with puppet_gateway(limits={"operation_time": "20ms", "in_flight": 1}) as gateway:
        response = await gateway.query("{ held }")
        assert (response["data"], codes(response)) == (None, ["LIMIT_EXCEEDED"])
        assert "limits.operation_time" in response["errors"][0]["message"]
        assert await gateway.data("{ me }")


async def test_a_full_gateway_says_so():
    async with puppet_gateway(limits={"in_flight": 2}) as gateway:
        waiting = asyncio.gather(gateway.data("{ held }"), gateway.data("{ held }"))
        await eventually(lambda: gateway.strings.waiting == 2)
        response = await gateway.post("{ me }")
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        gateway.strings.release.set()
        assert await waiting == [{"held": True}] * 2
        assert await gateway.data("{ me }")


async def test_one_callers_rate_leaves_the_others_alone():
    async with puppet_gateway(auth=AUTH, limits={"rate_per_minute": 3}) as gateway:
        assert await statuses(gateway, 3) == [200] * 3
        response = await gateway.post("{ me }", token=ONE)
        assert (response.status_code, codes(response.json())) == (429, ["LIMIT_EXCEEDED"])
        assert 0 < int(response.headers["retry-after"]) <= 60
        assert await statuses(gateway, 1, OTHER) == [200]


def test_the_rate_starts_again_each_minute_and_anonymous_callers_count_by_address():
    now = 0.0
    limiter = RateLimiter(1, Cache(None, CacheSettings(), lambda: None), lambda: now)
    limiter.admit("anonymous", "192.0.2.1")
    limiter.admit("anonymous", "192.0.2.2")
    now = 59.0
    with pytest.raises(Refusal, match="Try again in 1s"):
        limiter.admit("anonymous", "192.0.2.1")
    now = 60.0
    limiter.admit("anonymous", "192.0.2.1")


async def test_replicas_share_a_callers_rate(redis_server):
    settings = {"auth": AUTH, "limits": {"rate_per_minute": 20}, "redis": {"url": redis_server.url}}
    redis = redis_server.client()

    def counted():
        return sum(int(redis.get(key)) for key in redis.keys("*:rate:*"))

    async with puppet_gateway(**settings) as one, puppet_gateway(**settings) as other:
        assert await statuses(one, 19) == [200] * 19
        await eventually(lambda: counted() == 19)
        assert await statuses(other, 1) == [200]
        await eventually(lambda: counted() == 20)
        assert (await statuses(other, 5))[-1] == 429
    assert not any(ONE in str(key) for key in redis.keys())


async def test_each_replica_keeps_the_rate_by_itself_while_redis_is_frozen(redis_server):
    settings = {"auth": AUTH, "limits": {"rate_per_minute": 5}, "redis": {"url": redis_server.url}}
    async with puppet_gateway(**settings) as gateway:
        redis_server.freeze()
        assert await statuses(gateway, 6) == [200] * 5 + [429]
        redis_server.thaw()


def test_a_bounded_cache_drops_the_least_recently_used():
    cache = BoundedCache(10)
    for key in "abb":
        cache.put(key, key, 4)
    cache.get("a")
    cache.put("c", "c", 4)
    cache.put("too heavy", "x", 11)
    assert [cache.get(key) for key in ("a", "b", "c", "too heavy")] == ["a", None, "c", None]
