"""What the mirror makes of an API server that misbehaves."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from prometheus_client import REGISTRY

from gateway.demo.faults import Frozen, Garbage, Html, Slow, Status
from gateway.demo.kubernetes import KubernetesSimulator
from gateway.demo.objects import node, pod, reservation
from resolvers.kubernetes.client.paging import PAGE_SIZE
from resolvers.kubernetes.mirror.inventory import Inventory
from tests.support.clock import ManualClock
from tests.support.gateway import eventually
from tests.support.one_cluster import (
    is_in_state,
    kubernetes_source,
    node_names,
    until_nodes_are,
    until_state_is,
    until_watching,
)

SHORT_WATCHES = {"watch_timeout": 1}
CAPACITY = "{ clusters { capacity { total { gpu } requested { gpu } } } }"


@asynccontextmanager
async def states_published(gateway):
    """Every state that the cluster was in meanwhile, however briefly."""
    seen, fleet = set(), gateway.fleet

    async def note():
        while True:
            seen.update(source.state.name for source in fleet.sources())
            await fleet.changes.wait(fleet.changes.version)

    task = asyncio.create_task(note())
    try:
        yield seen
    finally:
        task.cancel()


async def test_a_silent_connection_is_noticed_and_replaced(server, connect):
    async with connect(mirror=SHORT_WATCHES) as gateway:
        await until_watching(server)
        server.fault = Frozen()
        server.put(node("c"))
        await until_state_is(gateway, "STALE")
        assert await node_names(gateway) == ["a", "b"]
        server.fault = None
        await until_nodes_are(gateway, ["a", "b", "c"])


async def test_expired_history_is_listed_again_without_an_alarm(server, connect):
    async with connect(clock=ManualClock()) as gateway, states_published(gateway) as states:
        await until_watching(server)
        server.delete("nodes", "a")
        server.expire_watches()
        await until_nodes_are(gateway, ["b"])
    assert server.calls["list nodes"] == 2
    assert states == {"FRESH"}


async def test_a_slow_list_after_expiry_is_stale(server, connect):
    async with connect(clock=(clock := ManualClock())) as gateway:
        await until_watching(server)
        server.fault = Frozen(only="list nodes")
        server.delete("nodes", "a")
        server.expire_watches()
        await eventually(lambda: server.calls["list nodes"] == 2)
        clock.advance(3)
        await until_state_is(gateway, "STALE")
        assert "being listed again" in (await kubernetes_source(gateway))["message"]
        server.fault = None
        await until_nodes_are(gateway, ["b"])


async def test_a_watch_that_runs_out_is_resumed_quietly(server, connect):
    async with connect(mirror=SHORT_WATCHES) as gateway, states_published(gateway) as states:
        await eventually(lambda: server.calls["watch nodes"] >= 2)
        server.put(node("c"))
        await until_nodes_are(gateway, ["a", "b", "c"])
    assert server.calls["list nodes"] == 1
    assert states == {"FRESH"}


async def test_throttling_keeps_the_place(server, connect):
    server.fault = Status(429, "Too many requests", {"Retry-After": "0"}, only="watch nodes")
    async with connect() as gateway:
        await until_state_is(gateway, "STALE")
        server.put(node("c"))
        server.fault = None
        await until_nodes_are(gateway, ["a", "b", "c"])
    assert server.calls["list nodes"] == 1


def error_event(code):
    return json.dumps({"type": "ERROR", "object": {"code": code, "message": "no"}}) + "\n"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Garbage(), "unreadable reply"),
        (Html(), "HTML"),
        (Status(504), "504"),
        (Status(410, only="watch nodes"), "410"),
        (Status(200, error_event(500), only="watch nodes"), "ended with 500"),
        (Status(200, only="watch nodes"), "keeps ending the watch"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_a_bad_answer_never_replaces_good_data(server, connect, fault, message):
    async def says_why():
        return message in ((await kubernetes_source(gateway))["message"] or "")

    async with connect() as gateway:
        await until_watching(server)
        server.fault = fault
        server.end_watches()
        await eventually(says_why)
        assert await node_names(gateway) == ["a", "b"]


async def test_past_max_stale_a_cluster_is_unavailable_until_it_returns(server, connect):
    async with connect(clock=(clock := ManualClock())) as gateway:
        await server.stop()
        await eventually(clock.ticking(lambda: is_in_state(gateway, "STALE"), seconds=0.2))
        clock.advance(601)
        await until_state_is(gateway, "UNAVAILABLE")
        response = await gateway.query(CAPACITY)
        assert response["data"] == {"clusters": [{"capacity": None}]}
        assert response["errors"][0]["extensions"]["code"] == "UPSTREAM_UNAVAILABLE"
        await server.start()
        await eventually(clock.ticking(lambda: is_in_state(gateway, "FRESH")))
        await until_nodes_are(gateway, ["a", "b"])


async def test_a_source_is_not_fresh_until_its_backlog_is_read(server, connect, monkeypatch):
    monkeypatch.setattr("gateway.demo.kubernetes.watching._EVENTS_PER_CHUNK", 1)
    async with connect() as gateway:
        await server.stop()
        await until_state_is(gateway, "STALE")
        for number in range(15):
            server.put(node(f"new-{number}"))
        # A line every 0.1 s, so the backlog outlasts the first watch.
        server.wait_while_frozen = lambda call: asyncio.sleep(0.1 if call == "watch nodes" else 0)
        await server.start()
        await until_state_is(gateway, "FRESH")
        assert len(await node_names(gateway)) == 17


@pytest.mark.parametrize("later_changes", [0, 50], ids=["behind ours", "past ours"])
async def test_a_rebuilt_cluster_is_listed_afresh(server, connect, later_changes):
    async with connect() as gateway:
        await server.stop()
        await until_state_is(gateway, "STALE")
        rebuilt = KubernetesSimulator([node("other")], port=server.port)
        rebuilt.version += later_changes
        async with rebuilt:
            await until_nodes_are(gateway, ["other"])


async def test_a_list_whose_token_expires_starts_over(server, connect):
    others = [server.put(node(f"c-{n:03}"))["metadata"]["name"] for n in range(PAGE_SIZE)]
    server.fault = Slow(0.1, only="list nodes")
    async with connect(loaded=False) as gateway:
        await eventually(lambda: server.open_lists, interval=0.001)
        server.delete("nodes", "a")
        server.compact()
        await until_nodes_are(gateway, ["b", *others])


async def test_nodes_are_served_without_the_right_to_read_pods(server, connect):
    server.fault = Status(403, only="list pods")
    async with connect() as gateway:
        response = await gateway.query(CAPACITY)
    assert response["data"]["clusters"][0]["capacity"] == {"total": {"gpu": 16}, "requested": None}
    assert response["extensions"]["degradedSources"][0]["state"] == "STALE"


async def test_a_crd_that_appears_but_may_not_be_read_is_not_taken_for_empty(server, connect):
    async def koordinator():
        sources = (await gateway.data("{ sources { kind state } }"))["sources"]
        return [each["state"] for each in sources if each["kind"] == "KOORDINATOR"]

    server.remove_crd("reservations")
    server.fault = Status(403, only="list reservations")
    async with connect(mirror=SHORT_WATCHES) as gateway:
        assert await koordinator() == []
        server.install_crd("reservations")
        server.put(reservation("r", cpu=1))
        assert await eventually(koordinator) == ["UNAVAILABLE"]


def spoiled(obj, part, **fields):
    return obj | {part: obj[part] | fields}


MALFORMED = {
    "quantity": lambda name: node(name, memory="1KB"),
    "type": lambda name: spoiled(node(name), "status", conditions="Ready"),
    "metadata": lambda name: spoiled(node(name), "metadata", labels={"size": 1}),
}


@pytest.mark.parametrize("malformed", MALFORMED.values(), ids=MALFORMED)
async def test_a_malformed_object_costs_only_itself(server, connect, malformed, caplog):
    async def reports(count):
        findings = (await gateway.data("{ findings { items { kind } } }"))["findings"]["items"]
        return findings.count({"kind": "MALFORMED_RECORD"}) == count

    server.put(malformed("listed"))
    async with connect() as gateway:
        assert await node_names(gateway) == ["a", "b"]
        server.put(malformed("a"))
        await until_nodes_are(gateway, ["b"])
        assert await reports(2)
        server.put(node("a"))
        server.delete("nodes", "listed")
        await until_nodes_are(gateway, ["a", "b"])
        await eventually(lambda: reports(0))
    assert "left out Node 'listed'" in caplog.text
    assert server.calls["list nodes"] == 1


async def test_retries_back_off_to_a_ceiling(server, connect):
    server.fault = Status(500, only="list nodes")
    async with connect(clock=(clock := ManualClock())):
        await eventually(clock.ticking(lambda: len(clock.sleeps) >= 8))
    longest = [0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 8, 8]
    assert all(
        most / 2 <= slept <= most for most, slept in zip(longest, clock.sleeps, strict=False)
    )


async def test_a_throttled_list_waits_as_long_as_it_is_told(server, connect):
    server.fault = Status(429, headers={"Retry-After": "17"}, only="list nodes", times=1)
    async with connect(clock=(clock := ManualClock())) as gateway:
        assert clock.sleeps == [17]
        clock.advance(17)
        await until_nodes_are(gateway, ["a", "b"])


async def test_a_mirror_that_crashes_is_logged_counted_and_restarted(
    server, connect, monkeypatch, caplog
):
    def crashes():
        return REGISTRY.get_sample_value("fleetgraph_task_failures_total", {"task": "mirror"}) or 0

    before = crashes()
    async with connect(clock=(clock := ManualClock())) as gateway:
        with monkeypatch.context() as broken:
            broken.setattr(Inventory, "update_nodes", lambda *_: 1 / 0)
            server.put(pod("q", node="a", gpus=1))
            await until_state_is(gateway, "UNAVAILABLE")
            await eventually(lambda: clock.sleeps[-1:] == [0.5])
        server.put(node("c"))
        clock.advance(0.5)
        await until_nodes_are(gateway, ["a", "b", "c"])
        assert (await gateway.data(CAPACITY))["clusters"][0]["capacity"]["requested"] == {"gpu": 4}
    assert crashes() == before + 1
    assert "ZeroDivisionError" in caplog.text


async def test_absent_kinds_share_one_discovery_and_are_not_listed(server, connect):
    server.crds.clear()
    async with connect(clock=ManualClock()) as gateway:
        assert await node_names(gateway) == ["a", "b"]
    assert (server.calls["discover"], server.calls["list nodepools"]) == (1, 0)


async def test_after_a_403_alone_every_kind_is_still_listed(server, connect):
    server.crds = {"managedclusters"}
    server.fault = Status(403, only="list reservations")
    async with connect(clock=ManualClock()):
        assert server.calls["list nodepools"] == 1


async def test_one_failed_discovery_fails_only_the_kind_that_asked(server, connect):
    server.crds.clear()
    server.fault = Status(500, only="discover", times=1)
    async with connect(clock=ManualClock()) as gateway:
        sources = (await gateway.data("{ sources { state } }"))["sources"]
    assert sorted(each["state"] for each in sources) == ["FRESH", "UNAVAILABLE"]
