"""One caller's load beside another's. Work is counted in slices, never timed."""

import asyncio
import threading
import time
from contextlib import AsyncExitStack, ExitStack

import pytest
from prometheus_client import REGISTRY

from gateway.execution import budget
from gateway.operations import documents
from gateway.operations.limits.quota import Quota
from gateway.operations.subscriptions.shared import SharedSubscription
from resolvers.capacity.usage import UsageIndex
from resolvers.core.time_slice import SLICE_SECONDS
from resolvers.queries.usage import UsageQuery
from tests.faults.hostile_clients import HEAVY_ON_PODS, connected, post
from tests.support.gateway import eventually
from tests.support.live import gpu_node, small_fleet, subscribed
from tests.support.stub_schema import codes, open_socket, stub_gateway

ONE, OTHER = "the-token-of-one-caller", "the-token-of-another"
AUTH = {"tokens": [{"name": each[-5:], "token": each, "role": "admin"} for each in (ONE, OTHER)]}
CREATE = """mutation { poolCreate(cluster: "prod", name: "new", nodes: ["node:prod/b"]) {
  userErrors { message } } }"""


def in_flight():
    return REGISTRY.get_sample_value("fleetgraph_operations_in_flight")


@pytest.fixture
def slices(monkeypatch):
    """Makes `usage` endless. Holds the request's id for each slice that it has taken."""
    taken = []

    async def endless(query, **_):
        while True:
            await query._context.pause()
            taken.append(query._context.request_id)
            time.sleep(SLICE_SECONDS)  # noqa: ASYNC251

    monkeypatch.setattr(UsageQuery, "parts", endless)
    return taken


@pytest.mark.parametrize("writer", [OTHER, ONE])
async def test_a_write_and_a_probe_end_before_each_heavy_query_has_had_a_slice(slices, writer):
    async with small_fleet(auth=AUTH, writes=True) as fleet:
        gateway = fleet.gateway
        with ExitStack() as stack:
            for _ in range(100):
                stack.enter_context(await connected(gateway.url, post(HEAVY_ON_PODS, ONE)))
            await eventually(lambda: in_flight() == 100 and slices)
            slices.clear()
            assert await gateway.data(CREATE, token=writer) == {"poolCreate": {"userErrors": []}}
            assert (await gateway.client.get("/healthz")).status_code == 200
            assert 0 < len(slices) < 100


NODE_IDS = "subscription { nodeChanges { changed { id } } }"


async def test_a_subscription_does_not_wait_for_its_callers_large_queries(slices, monkeypatch):
    monkeypatch.setattr(budget, "LARGE_ANSWER_VALUES", 0)
    async with (
        small_fleet(limits={"operation_time": "1h"}) as fleet,
        subscribed(fleet.gateway, NODE_IDS) as subscriber,
    ):
        await subscriber.event()
        with await connected(fleet.gateway.url, post(HEAVY_ON_PODS)):
            await eventually(lambda: len(slices) > 3)
            fleet.prod.put(gpu_node("new"))
            assert await subscriber.event() == {"changed": [{"id": "node:prod/new"}]}


async def test_a_shared_subscription_does_not_wait_for_one_subscribers_others(monkeypatch):
    rendered, render = [], SharedSubscription._render

    async def endless_for_another_document(shared, context, event):
        while shared._spec.operation.name == "Endless":
            context.time_slice.mark_large()
            time.sleep(SLICE_SECONDS)  # noqa: ASYNC251
            await context.pause()
            rendered.append(None)
        return await render(shared, context, event)

    monkeypatch.setattr(budget, "LARGE_ANSWER_VALUES", 0)
    monkeypatch.setattr(SharedSubscription, "_render", endless_for_another_document)
    async with small_fleet(auth=AUTH) as fleet, AsyncExitStack() as stack:
        for token in ONE, OTHER:
            last = await stack.enter_async_context(subscribed(fleet.gateway, NODE_IDS, token=token))
            await last.event()
        endless = NODE_IDS.replace("{", "Endless {", 1)
        await stack.enter_async_context(subscribed(fleet.gateway, endless, token=ONE))
        await eventually(lambda: len(rendered) > 3)
        fleet.prod.put(gpu_node("new"))
        assert await last.event() == {"changed": [{"id": "node:prod/new"}]}


async def test_the_tasks_of_one_query_do_not_take_their_first_steps_in_a_row(monkeypatch):
    this_turn, most = [], []

    def follow(*_):
        this_turn.append(None)
        most.append(len(this_turn))
        asyncio.get_running_loop().call_soon(this_turn.clear)
        time.sleep(2 * SLICE_SECONDS)
        yield

    async with small_fleet() as fleet:
        await fleet.gateway.data(HEAVY_ON_PODS)
        monkeypatch.setattr(UsageIndex, "follow", follow)
        await fleet.gateway.data(HEAVY_ON_PODS)
    assert set(most) == {1}


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
async def test_a_heavy_query_ends_when_its_client_hangs_up(slices, accept):
    async with small_fleet(limits={"operation_time": "1h"}) as fleet:
        with await connected(fleet.gateway.url, post(HEAVY_ON_PODS, accept=accept)):
            await eventually(lambda: len(slices) > 3)
        await eventually(lambda: in_flight() == 0)
        slices.clear()
        await asyncio.sleep(0.1)
        assert slices == []


async def test_a_mutation_is_finished_although_its_client_hangs_up():
    mutation = 'mutation { a: write(text: "a", hold: true) write(text: "b") }'
    async with stub_gateway(limits={"operation_time": "1h"}) as gateway:
        with await connected(gateway.url, post(mutation)):
            await eventually(lambda: gateway.controls.waiting == 1)
        with await connected(gateway.url, post("{ held }")):
            await eventually(lambda: in_flight() == 2)
        await eventually(lambda: in_flight() == 1)
        gateway.controls.release.set()
        await eventually(lambda: gateway.controls.written == ["a", "b"])


class Validation:
    """Holds the thread that validates long documents."""

    def __init__(self, monkeypatch):
        self.names, self.waiting, self.release = [], 0, threading.Event()
        validate, load = documents.validate, documents.Documents._load

        def held(schema, document, **options):
            self.names.append(document.definitions[0].name.value)
            self.release.wait(60)
            return validate(schema, document, **options)

        async def counted(*arguments):
            self.waiting += 1
            try:
                return await load(*arguments)
            finally:
                self.waiting -= 1

        monkeypatch.setattr(documents, "validate", held)
        monkeypatch.setattr(documents.Documents, "_load", counted)


def long_document(name):
    return f"query {name} {{ me }}".ljust(2000)


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
async def test_documents_whose_clients_hang_up_are_not_validated(monkeypatch, accept):
    validation = Validation(monkeypatch)
    async with stub_gateway() as gateway:
        with ExitStack() as stack:
            for number in range(10):
                request = post(long_document(f"gone{number}"), accept=accept)
                stack.enter_context(await connected(gateway.url, request))
            await eventually(lambda: validation.waiting == 10 and validation.names)
        await eventually(lambda: validation.waiting == 0)
        validation.release.set()
        assert await gateway.data(long_document("wanted"))
    assert validation.names[1:] == ["wanted"]


async def test_callers_take_turns_to_have_documents_validated(monkeypatch):
    validation = Validation(monkeypatch)
    async with stub_gateway(auth=AUTH) as gateway:
        many = asyncio.gather(*(gateway.data(long_document(f"q{n}"), token=ONE) for n in range(10)))
        await eventually(lambda: validation.waiting == 10)
        one = asyncio.create_task(gateway.data(long_document("other"), token=OTHER))
        await eventually(lambda: validation.waiting == 11)
        validation.release.set()
        await asyncio.gather(many, one)
    assert validation.names.index("other") == 1


async def test_a_caller_who_fills_the_gateway_stops_neither_other_callers_nor_writes():
    async with stub_gateway(auth=AUTH, limits={"in_flight": 16}) as gateway:
        held = asyncio.gather(*(gateway.data("{ held }", token=ONE) for _ in range(16)))
        await eventually(lambda: gateway.controls.waiting == 16)
        assert (await gateway.post("{ me }", token=ONE)).status_code == 503
        assert await gateway.data("{ me }", token=OTHER)
        assert await gateway.data('mutation { write(text: "a") }', token=ONE)
        gateway.controls.release.set()
        await held


def test_the_reserve_is_shared_and_ends():
    quota = Quota(100, 0.2)
    taken = dict.fromkeys("abcdef", 0)
    for caller in taken:
        while quota.allows(caller):
            quota.add(caller)
            taken[caller] += 1
    assert list(taken.values()) == [100, 5, 5, 5, 5, 0]
    quota.remove("a", 100)
    assert quota.allows("f", 80)


async def test_a_small_request_starts_no_task_and_no_timer(monkeypatch):
    async def receive():
        return {"type": "http.request", "body": b'{"query": "{ me }"}'}

    async def send(message):
        sent.append(message)

    headers = [(b"content-type", b"application/json")]
    scope = {"type": "http", "method": "POST", "path": "/graphql", "headers": headers}
    scope, sent = scope | {"client": ("127.0.0.1", 1)}, []
    # A loaded machine can make any request slow.
    monkeypatch.setattr("resolvers.core.time_slice.perf_counter", lambda: 0.0)
    async with stub_gateway() as gateway:
        with monkeypatch.context() as patch, pytest.raises(StopIteration):
            for name in ("call_soon", "call_at", "create_task"):
                patch.setattr(asyncio.get_running_loop(), name, None)
            gateway.app(scope, receive, send).send(None)
    assert sent[1]["body"] == b'{"data":{"me":"local admin@*"}}'


DISTINCT = "subscription ($id: ID!) { nodeChanges(filter: {excludeIds: [$id]}) { changed { id } } }"


async def subscribe(stack, gateway, token, count):
    """The first reply to each. Sockets are opened as needed."""
    replies = []
    for start in range(0, count, 100):
        socket = await stack.enter_async_context(open_socket(gateway, token=token))
        numbers = range(start, min(start + 100, count))
        for number in numbers:
            variables = {"id": f"node:prod/{number:04}"}
            payload = {"query": DISTINCT, "variables": variables}
            await socket.send("subscribe", id=str(number), payload=payload)
        replies += [await socket.receive() for _ in numbers]
    return replies


def refusals(replies):
    errors = [reply["payload"] for reply in replies if reply["type"] == "error"]
    assert all(codes({"errors": each}) == ["LIMIT_EXCEEDED"] for each in errors)
    return [each[0]["message"].partition("(limits.")[2].partition(")")[0] for each in errors]


async def test_2000_distinct_subscriptions_of_one_viewer_leave_room_for_others():
    async with small_fleet(auth=AUTH, cache={}) as fleet, AsyncExitStack() as stack:
        assert refusals(await subscribe(stack, fleet.gateway, ONE, 2001)) == ["subscriptions"]
        assert refusals(await subscribe(stack, fleet.gateway, OTHER, 100)) == []


async def test_a_callers_subscriptions_are_limited_in_memory_and_give_it_back():
    limits = {"subscription_bytes_per_caller": 30_000}
    async with small_fleet(auth=AUTH | {"anonymous": "viewer"}, limits=limits) as fleet:
        async with AsyncExitStack() as stack:
            refused = refusals(await subscribe(stack, fleet.gateway, ONE, 50))
            assert set(refused) == {"subscription_bytes_per_caller"} and len(refused) < 40
            assert refusals(await subscribe(stack, fleet.gateway, OTHER, 10)) == []
            assert refusals(await subscribe(stack, fleet.gateway, None, 50)) == []
        await eventually(lambda: REGISTRY.get_sample_value("fleetgraph_subscriptions") == 0)
        async with AsyncExitStack() as stack:
            assert refusals(await subscribe(stack, fleet.gateway, ONE, 10)) == []


async def test_local_callers_are_held_only_to_the_memory_of_all_subscriptions():
    limits = {"subscription_bytes": 30_000, "subscription_bytes_per_caller": 1}
    async with small_fleet(limits=limits) as fleet, AsyncExitStack() as stack:
        refused = refusals(await subscribe(stack, fleet.gateway, None, 50))
    assert set(refused) == {"subscription_bytes"} and len(refused) < 40
