"""Pool writes on several gateways that share a real Redis."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from gateway.demo.faults import Frozen
from resolvers.upstreams.pools.backend import PoolBackend
from tests.support.gateway import eventually, gateway_process, running_gateway
from tests.support.pools import (
    ADD,
    CREATE,
    DELETE,
    EVERY_MUTATION,
    REMOVE,
    SEEDED,
    SERVING,
    TRAINING,
    add,
    changed,
    gpu_node,
    member_names,
    mutate,
    send,
    shown,
)

NEVER_CACHED = {"ttl": "1ms"}


@pytest.fixture
def redis(redis_server):
    return {"url": redis_server.url}


async def test_two_processes_lose_nothing(site, redis, redis_server):
    """One test, since starting the processes takes longer than all that they do."""
    settings = site.settings(redis=redis)
    async with gateway_process(settings) as one, gateway_process(settings) as other:
        await a_write_shows_on_the_other_replica(one, other)
        await fifty_concurrent_adds_all_stay(site, one, other)
        await twenty_retries_write_once(site, one, other)
        await a_killed_replica_loses_no_member(site, redis_server, one, other)


async def a_write_shows_on_the_other_replica(one, other):
    assert (await shown(other))["serving"] == ["d"]
    await add(one, SERVING, "e")

    async def seen():  # the TTL is an hour, so only the write's own notice can do this
        return (await shown(other))["serving"] == ["d", "e"]

    await eventually(seen)


async def fifty_concurrent_adds_all_stay(site, *replicas):
    names = [f"n{number:02}" for number in range(50)]
    for name in names:
        site.kubernetes.put(gpu_node(name, cards=1))
    payloads = await asyncio.gather(
        *(add(replicas[i % 2], TRAINING, name) for i, name in enumerate(names))
    )
    for name, payload in zip(names, payloads, strict=True):
        assert {"a", "b", "c", name} <= set(member_names(payload))
    assert site.members(1) == ["a", "b", "c", *names]


async def twenty_retries_write_once(site, *replicas):
    keyed = changed(CREATE, options={"idempotencyKey": "the same"})
    payloads = await asyncio.gather(*(mutate(replicas[i % 2], *keyed) for i in range(20)))
    assert [member_names(payload) for payload in payloads] == [["e", "f"]] * 20
    assert site.backend.calls["create"] == 1


async def a_killed_replica_loses_no_member(site, redis_server, doomed, survivor):
    """At the worst moment: the members are deleted, and their insert is about to fail."""
    pause = site.backend.pause("insert_members")
    request = asyncio.create_task(add(doomed, SERVING, "a"))
    await pause.reached.wait()
    doomed.process.kill()
    await asyncio.gather(request, doomed.process.wait(), return_exceptions=True)
    site.backend.fail("insert_members")
    last_statement = site.backend.pause("update_pool")
    pause.resume.set()
    await last_statement.reached.wait()
    last_statement.resume.set()
    assert site.members(2) == []

    with redis_server.client() as client:  # cuts the wait for the dead replica's lease short
        [lock] = client.keys("*:lock:prod/pools")
        assert client.pexpire(lock, 50, lt=True)
    assert member_names(await add(survivor, SERVING, "f")) == ["d", "e", "f"]


async def read_afresh(site, gateway):
    """What the gateway shows once it has cached a list that was asked for after this moment."""
    asked = site.backend.calls["list"]
    while site.backend.calls["list"] < asked + 2:
        await shown(gateway)
    return await shown(gateway)


async def test_no_replica_shows_a_write_half_done(site, redis):
    async with (
        site.gateway(redis=redis) as writer,
        site.gateway(redis=redis, cache=NEVER_CACHED) as reader,
    ):
        for call, statement in (
            (ADD, "insert_members"),
            (CREATE, "insert_members"),
            (DELETE, "delete_pool"),
        ):
            before = dict(site.backend.stored().values())
            pause = site.backend.pause(statement)
            request = asyncio.create_task(mutate(writer, *call))
            await pause.reached.wait()
            assert [] in dict(site.backend.stored().values()).values()
            assert await read_afresh(site, reader) == before
            pause.resume.set()
            assert (await request)["userErrors"] == []


async def test_without_redis_a_write_is_hidden_from_its_own_process_too(site):
    async with site.gateway(cache=NEVER_CACHED) as gateway:
        pause = site.backend.pause("insert_members")
        request = asyncio.create_task(mutate(gateway, *ADD))
        await pause.reached.wait()
        assert await read_afresh(site, gateway) == dict(SEEDED.values())
        pause.resume.set()
        await request


async def test_a_detail_read_during_a_write_waits_for_the_members(site, gateway):
    await shown(gateway)
    pause = site.backend.pause("insert_members")
    request = asyncio.create_task(mutate(gateway, *ADD))
    await pause.reached.wait()
    query = '{ pool(id: "pool:prod/1") { members { reported { gpus } } } }'
    reading = asyncio.create_task(gateway.data(query))
    await eventually(lambda: site.backend.calls["detail"] >= 2, interval=0.002)
    pause.resume.set()
    assert (await reading)["pool"]["members"] == [{"reported": {"gpus": 8}}] * 3
    await request


@asynccontextmanager
async def slow_reader(site, **settings):
    """A gateway whose first list has been read, but is answered only on request."""
    pause = site.backend.pause("send_pools")
    async with running_gateway(site.settings(**settings), loaded=False) as gateway:
        await pause.reached.wait()
        landing = asyncio.create_task(
            gateway.fleet.clusters["prod"].upstream(PoolBackend).source.probe()
        )

        async def let_it_land():
            pause.resume.set()
            await landing

        yield gateway, let_it_land


async def test_a_slow_read_cannot_put_old_data_back(site):
    async with slow_reader(site) as (gateway, let_it_land):
        assert member_names(await add(gateway, SERVING, "e")) == ["d", "e"]
        await let_it_land()
        assert (await shown(gateway))["serving"] == ["d", "e"]


async def test_nor_can_another_replicas_slow_read(site, redis):
    async with (
        slow_reader(site, redis=redis) as (slow, let_it_land),
        running_gateway(site.settings(redis=redis), loaded=False) as writer,
    ):
        assert member_names(await add(writer, SERVING, "e")) == ["d", "e"]
        await let_it_land()
        async with site.gateway(redis=redis) as newcomer:
            assert (await shown(newcomer))["serving"] == ["d", "e"]

        async def seen():
            return (await shown(slow))["serving"] == ["d", "e"]

        await eventually(seen)


async def test_with_redis_down_writes_are_refused_and_reads_go_on(site, redis, redis_server):
    async with site.gateway(redis=redis, cache=NEVER_CACHED) as gateway:
        redis_server.stop()
        for call in EVERY_MUTATION:
            [error] = (await send(gateway, *call))["errors"]
            assert error["extensions"]["code"] == "UPSTREAM_UNAVAILABLE"
            assert "Redis is unavailable" in error["message"]
        assert site.writes == {}
        site.backend.add_pool("outside", ["f"])
        assert (await read_afresh(site, gateway))["outside"] == ["f"]


async def test_a_write_that_has_begun_outlives_redis(site, redis, redis_server):
    async with site.gateway(redis=redis) as gateway:
        site.backend.fault = Frozen(only="removeNode")
        request = asyncio.create_task(mutate(gateway, *REMOVE))
        await eventually(lambda: site.backend.calls["removeNode"] == 1)
        redis_server.stop()
        site.backend.fault = None
        assert member_names(await request) == ["c"]
