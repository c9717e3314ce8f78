"""The mirror lists again now and then, beside its watch."""

import asyncio
import json

import msgspec
import pytest

from gateway.demo.faults import Status
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node, reservation
from resolvers.kubernetes.client.api import KubernetesClient
from resolvers.kubernetes.kinds import NODES, RESERVATIONS
from resolvers.kubernetes.mirror import checkpoint
from tests.resolvers.kubernetes.mirror.test_watching import states_published
from tests.support.clock import ManualClock
from tests.support.gateway import eventually
from tests.support.one_cluster import is_in_state, node_names, until_nodes_are, until_watching

INTERVAL = 1800


@pytest.fixture
def clock():
    return ManualClock()


class HeldLists:
    """While `open` is clear, a list is read from the server, and its reply is kept waiting."""

    def __init__(self):
        self.open, self.waiting = asyncio.Event(), set()


@pytest.fixture
def held(monkeypatch):
    held, request = HeldLists(), KubernetesClient.request
    held.open.set()

    async def holding(self, *arguments, call, **options):
        reply = await request(self, *arguments, call=call, **options)
        if call.startswith("list") and not held.open.is_set():
            held.waiting.add(call)
            await held.open.wait()
        return reply

    monkeypatch.setattr(KubernetesClient, "request", holding)
    return held


def mirror(gateway):
    return gateway.fleet.clusters["test"].mirror


def lose(server, name):
    """As a restore of etcd does: the node is gone, and no watch will say so."""
    del server.collections["nodes"].entries[name]


async def begin_slow_list(server, clock, held, call="list nodes"):
    await until_watching(server)
    held.open.clear()
    clock.advance(INTERVAL)
    await eventually(lambda: call in held.waiting)


async def test_what_no_watch_reports_is_right_within_the_interval(server, connect, clock):
    async with connect(clock=clock) as gateway, states_published(gateway) as states:
        for lost, left in (("a", ["b"]), ("b", [])):
            await until_watching(server)
            lose(server, lost)
            lists = server.calls["list nodes"]
            clock.advance(0.69 * INTERVAL)
            assert lost in await node_names(gateway)
            assert server.calls["list nodes"] == lists
            clock.advance(0.22 * INTERVAL)
            await until_nodes_are(gateway, left)
    assert states == {"FRESH"}


async def test_kinds_list_at_different_times_and_zero_turns_it_off(server, connect, clock):
    for settings, kinds in (({"relist_interval": 0}, 0), ({}, 2)):
        async with connect(clock=clock, mirror=settings):
            await until_watching(server)
            dues = [each.due for each in clock._timers if each.due > clock.time() + INTERVAL / 2]
        assert len(set(dues)) == len(dues) >= kinds
        assert bool(dues) == bool(kinds)


async def test_events_during_a_slow_list_are_shown_at_once_and_kept(server, connect, clock, held):
    server.put(node("lost"))
    async with connect(clock=clock) as gateway, states_published(gateway) as states:
        lose(server, "lost")
        await begin_slow_list(server, clock, held)
        clock.advance(0.5 * INTERVAL)
        server.delete("nodes", "a")
        server.put(node("b", memory="1KB"))
        server.put(node("c"))
        await until_nodes_are(gateway, ["c", "lost"])
        held.open.set()
        await until_nodes_are(gateway, ["c"])
        assert list(mirror(gateway).table(NODES).malformed) == ["b"]
        server.put(node("d"))
        await until_nodes_are(gateway, ["c", "d"])
    assert states == {"FRESH"}


@pytest.mark.parametrize("watch_is_behind", [False, True])
async def test_our_own_writes_outlast_an_older_list(server, connect, clock, held, watch_is_behind):
    server.put(reservation("r", cpu=1))
    writes = """mutation { nodeCordon(id: "node:test/a") { userErrors { message } }
      reservationDelete(id: "reservation:test/r") { userErrors { message } } }"""
    async with connect(clock=clock, writes=True) as gateway:
        await begin_slow_list(server, clock, held)
        await eventually(lambda: "list reservations" in held.waiting)
        before = mirror(gateway).table(NODES).store.get("a")
        if watch_is_behind:
            server.wait_while_frozen = lambda call: asyncio.sleep(60 * call.startswith("watch"))
        assert list((await gateway.data(writes)).values()) == [{"userErrors": []}] * 2
        held.open.set()
        tables = [mirror(gateway).table(kind) for kind in (NODES, RESERVATIONS)]
        await eventually(lambda: all(each.changed_keys is None for each in tables))
        await mirror(gateway).publish()
        assert tables[0].store.get("a") != before
        assert not mirror(gateway).snapshot[RESERVATIONS]


async def test_what_we_deleted_and_a_restore_brought_back_is_shown(server, connect, clock):
    server.put(reservation("r", cpu=1))
    before = dict(server.collections["reservations"].entries)
    async with connect(clock=clock, writes=True) as gateway:
        await gateway.data(
            'mutation { reservationDelete(id: "reservation:test/r") { __typename } }'
        )
        table = mirror(gateway).table(RESERVATIONS)
        await eventually(lambda: table.version == str(server.version))
        server.collections["reservations"].entries |= before
        clock.advance(INTERVAL)
        await eventually(lambda: list(mirror(gateway).snapshot[RESERVATIONS]) == ["r"])


async def test_a_list_older_than_the_watch_moves_the_watch_back(server, connect, clock):
    server.version += 1000
    async with connect(clock=clock) as gateway:
        await until_watching(server)
        lose(server, "a")
        server.version -= 1000
        clock.advance(INTERVAL)
        await until_nodes_are(gateway, ["b"])
        server.put(node("c"))
        await until_nodes_are(gateway, ["b", "c"])


async def test_a_list_that_fails_is_tried_again_without_an_alarm(server, connect, clock, caplog):
    async with connect(clock=clock) as gateway, states_published(gateway) as states:
        await until_watching(server)
        lose(server, "a")
        server.fault = Status(500, only="list nodes", times=2)
        clock.advance(INTERVAL)

        async def is_right():
            return await node_names(gateway) == ["b"]

        await eventually(clock.ticking(is_right))
    assert states == {"FRESH"}
    assert caplog.text.count("could not list nodes of test again") == 2


async def test_a_restore_while_we_are_away_is_right_within_the_interval(server, connect, clock):
    async with connect(clock=clock) as gateway:
        await server.stop()
        restored = KubernetesSimulator(port=server.port)
        restored.collections["nodes"].entries["a"] = server.collections["nodes"].entries["a"]
        restored.version = server.version + 50
        await eventually(lambda: is_in_state(gateway, "STALE"))
        async with restored:
            await eventually(clock.ticking(lambda: is_in_state(gateway, "FRESH"), seconds=1))
            clock.advance(INTERVAL)
            await until_nodes_are(gateway, ["a"])


@pytest.fixture
def replica(connect, clock, redis_server, monkeypatch):
    """Runs one until it has saved a checkpoint, and returns the nodes that it showed as FRESH."""
    monkeypatch.setattr(checkpoint, "_READ_SECONDS", 30)
    settings = {"redis": {"url": redis_server.url}, "mirror": {"checkpoint_interval": 0.05}}

    async def replica(alter=None):
        with redis_server.client() as redis:
            async with connect(clock=clock, **settings) as gateway:
                await eventually(lambda: is_in_state(gateway, "FRESH"))
                names, pattern = await node_names(gateway), "fleetgraph:checkpoint:*:nodes"
                redis.delete("none", *redis.keys(pattern))
                [key] = await eventually(lambda: redis.keys(pattern))
            if alter:
                body = msgspec.msgpack.encode(alter(msgspec.msgpack.decode(redis.get(key)[4:])))
                redis.set(key, checkpoint._checksum(body) + body)
        return names

    return replica


async def test_restarts_do_not_put_the_list_off(server, clock, replica):
    await replica()
    lose(server, "b")
    shown = []
    for _ in range(3):
        clock.advance(INTERVAL / 3 + 1)
        shown.append(await replica())
    assert shown == [["a", "b"], ["a", "b"], ["a"]]


async def test_a_checkpoint_that_gives_no_time_of_listing_is_listed_again(server, replica):
    await replica(lambda saved: {key: saved[key] for key in saved.keys() - {"listed_at"}})
    lose(server, "b")
    assert await replica() == ["a"]


@pytest.mark.parametrize("is_our_bug", [False, True])
async def test_many_malformed_objects_log_one_line(
    server, connect, caplog, monkeypatch, is_our_bug
):
    version = NODES.versions["v1"]
    for number in range(600):
        server.put(node(f"bad-{number:03}", memory="1KB"))
    if is_our_bug:
        monkeypatch.setattr(version, "decode", lambda data: json.loads(bytes(data))["none"])
    async with connect() as gateway:
        assert len(await node_names(gateway)) == (0 if is_our_bug else 2)
    lines = [each.getMessage() for each in caplog.records if each.levelname != "INFO"]
    assert len(lines) == 1 + is_our_bug
    assert f"left out {600 + 2 * is_our_bug} malformed nodes of test" in lines[-1]
