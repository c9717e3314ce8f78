"""What subscribers cost: one run for all who share it, no polling for nobody, and no backlog."""

import asyncio
import json
import time
from contextlib import AsyncExitStack, aclosing
from types import SimpleNamespace

import pytest

from gateway.demo import objects
from gateway.operations.documents import Documents
from gateway.operations.engine import Engine
from gateway.operations.request import Requester
from gateway.operations.subscriptions import Subscriptions
from gateway.settings import Settings
from resolvers.core.caller import Caller, Grant, Role
from resolvers.core.changes import Changes
from resolvers.subscriptions import throttle, topics
from resolvers.subscriptions.diff import MOST_MISSED
from tests.support.gateway import eventually
from tests.support.live import gpu_node, looked_again, runs, shared_schema, small_fleet, subscribed

NAMES = "subscription ($f: NodeFilter) { nodeChanges(filter: $f) { changed { name } } }"


def names(event):
    return [each["name"] for each in event["changed"]]


async def test_one_run_serves_all_who_share_document_variables_and_scope(monkeypatch):
    contexts, listing = [], topics.NodeSelection
    monkeypatch.setattr(topics, "NodeSelection", lambda c, f: contexts.append(c) or listing(c, f))
    grants = {
        "admin-of-all-clusters": {"role": "admin"},
        "viewer-of-all-clusters": {"role": "viewer"},
        "viewer-of-the-lab-only": {"role": "viewer", "clusters": ["lab"]},
    }
    tokens = [{"name": name, "token": name, **grant} for name, grant in grants.items()]
    admin, viewer, of_lab = grants
    wanted = {"ready": True, "hasGpu": True}
    async with small_fleet(auth={"tokens": tokens}) as fleet, AsyncExitStack() as stack:

        async def join(token, wanted):
            joining = subscribed(fleet.gateway, NAMES, {"f": wanted}, token=token)
            subscriber = await stack.enter_async_context(joining)
            return subscriber, names(await subscriber.event())

        sharing = [await join(admin, wanted), await join(viewer, dict(reversed(wanted.items())))]
        assert [first for _, first in sharing] == [["x", "a", "b", "c"]] * 2
        (limited, first), (_, filtered) = (
            await join(of_lab, wanted),
            await join(admin, {"search": "b"}),
        )
        assert (first, filtered) == (["x"], ["b"])
        assert sum(task.get_name() == "subscription" for task in asyncio.all_tasks()) == 3
        fleet.prod.put(gpu_node("d"))
        assert [names(await each.event()) for each, _ in sharing] == [["d"], ["d"]]
        fleet.lab.put(gpu_node("y"))
        assert names(await limited.event()) == ["y"]
    assert len(set(map(id, contexts))) == len(contexts)


async def test_a_polled_source_is_polled_only_while_someone_listens_and_once_for_all(fleet):
    calls = fleet.pools.calls
    async with subscribed(fleet.gateway, NAMES) as nodes:
        await nodes.event()
        before = calls["list"]
        await looked_again(fleet.gateway)
        await looked_again(fleet.gateway)
        assert calls["list"] == before
    async with AsyncExitStack() as stack:
        started = time.time()
        for number in range(10):
            query = f"subscription {{ alias{number}: poolChanges {{ changed {{ name }} }} }}"
            await (await stack.enter_async_context(subscribed(fleet.gateway, query))).event()
        await eventually(lambda: calls["list"] >= before + 5)
        ttls_passed = (time.time() - started) / fleet.gateway.fleet.settings.cache.ttl
        assert calls["list"] - before <= ttls_passed + 1

    async def all_is_still():
        before = calls["list"], runs()
        await asyncio.sleep(0.3)
        return before == (calls["list"], runs())

    await eventually(all_is_still)


@pytest.fixture
async def events(fleet):
    """Two subscribers of one shared run, with no socket's buffers between them and the test."""
    settings, schema = Settings(), shared_schema()
    live = Subscriptions(Engine(schema, fleet.gateway.fleet, settings), open_by=lambda _: 2)
    query = "subscription { nodeChanges { reset changed { name schedulable } removedIds } }"
    operation = await Documents(schema._schema, settings.limits).operation(query, None)
    by = Requester(Caller("me", (Grant(Role.VIEWER),)), "request", "", {})
    async with (
        aclosing(live.events(operation, {}, by)) as fast,
        aclosing(live.events(operation, {}, by)) as slow,
    ):
        assert await anext(fast) is await anext(slow)
        yield fast, slow


async def take(events):
    return json.loads(await anext(events))["data"]["nodeChanges"]


async def test_a_subscriber_that_is_a_little_late_gets_what_it_missed_as_one_event(fleet, events):
    fast, slow = events
    for cordoned in (True, False):
        fleet.prod.put(gpu_node("a", unschedulable=cordoned))
        await take(fast)
    fleet.prod.put(gpu_node("b", unschedulable=True))
    await take(fast)
    fleet.prod.delete("nodes", "c")
    await take(fast)
    changed = [{"name": "b", "schedulable": False}]
    assert await take(slow) == {"reset": False, "changed": changed, "removedIds": ["node:prod/c"]}


async def test_a_subscriber_that_falls_behind_gets_one_reset_and_holds_nobody_up(fleet, events):
    fast, slow = events
    for number in range(MOST_MISSED + 2):
        fleet.prod.put(objects.node("d")) if number % 2 == 0 else fleet.prod.delete("nodes", "d")
        assert not (await take(fast))["reset"]
    fleet.prod.delete("nodes", "c")
    await take(fast)
    caught_up = await take(slow)
    assert (caught_up["reset"], names(caught_up)) == (True, ["x", "a", "b"])
    fleet.prod.put(gpu_node("e"))
    assert await anext(slow) is await anext(fast)


@pytest.mark.parametrize(
    ("costs", "waits"),
    [
        ([0.02], [0.18]),  # a tenth of the core
        ([0.02] * 2, [0.38] * 2),  # between them
        ([0.04] * 5, [0.71] * 5),  # more, to be in time
        ([0.001] * 500, [0.999] * 500),  # but never over half
        ([0.01, 2.0], [0.19, 2.02]),  # and a cheap one does not wait for an expensive one
    ],
)
async def test_selections_are_throttled_by_their_cost(costs, waits, monkeypatch):
    now, slept, changes = [0.0], [], Changes()
    fleet = SimpleNamespace(changes=changes, settings=Settings())

    async def sleep(seconds):
        slept.append(seconds)
        changes.notify()

    monkeypatch.setattr(throttle, "time", SimpleNamespace(thread_time=lambda: now[0]))
    monkeypatch.setattr(throttle, "asyncio", SimpleNamespace(sleep=sleep))
    usage = throttle.CpuUsage()
    throttles = [throttle.Throttle(fleet, usage) for _ in costs]
    for each, cost in list(zip(throttles, costs, strict=True)) * 3:
        with each.measuring():
            now[0] += cost
        await each.wait()
    assert slept[-len(costs) :] == pytest.approx(waits)


async def test_many_subscribers_of_one_cheap_selection_are_throttled_too(monkeypatch):
    slept, changes = [], Changes()

    async def sleep(seconds):
        slept.append(seconds)
        changes.notify()

    monkeypatch.setattr(throttle, "asyncio", SimpleNamespace(sleep=sleep))
    fleet = SimpleNamespace(changes=changes, settings=Settings())
    shared = throttle.Throttle(fleet, throttle.CpuUsage())
    for _ in range(2):
        shared.charge_sending(500)
        await shared.wait()
    assert slept[-1] == pytest.approx(0.45)


def usage_with_clock(monkeypatch, *readings):
    monkeypatch.setattr(throttle, "time", SimpleNamespace(thread_time=iter(readings).__next__))
    return throttle.CpuUsage()


def test_selections_that_run_at_once_are_each_charged_their_part(monkeypatch):
    usage = usage_with_clock(monkeypatch, 10.0, 11.0, 15.0, 16.0)
    first, second = usage.start(), usage.start()
    assert (usage.stop(first), usage.stop(second)) == (3.0, 3.0)


def test_a_run_that_never_waits_is_not_cheaper_beside_those_that_do(monkeypatch):
    usage = usage_with_clock(monkeypatch, 10.0, 10.0, 14.0, 15.0)
    waiting, quick = usage.start(), usage.start()
    assert (usage.stop(quick), usage.stop(waiting)) == (4.0, 1.0)
