"""Ours alone: what one hostile caller costs the gateway, and the other callers."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from statistics import median

from websockets.asyncio.client import connect

from bench import wrk
from bench.heavy import heavy_queries
from bench.options import Options, describe
from bench.processes import Failure, Json, Server, gateway, simulator, until
from bench.tables import at_most, print_table, progress
from bench.workloads import page
from gateway.settings.limits import Limits
from tests.faults.hostile_clients import HEAVY_ON_PODS, GreedyCaller, StalledReaders, long_aliases

_MEGABYTES, _WRITE_MS, _PROBE_MS = 800, 1000, 250
_READERS, _HEAVY_QUERIES, _SUBSCRIPTIONS = 200, 100, 2000
_HOSTILE, _OTHER = "the-hostile-callers-token", "the-other-callers-token"
_TOKENS = [
    {"name": "hostile", "token": _HOSTILE, "role": "viewer"},
    {"name": "other", "token": _OTHER, "role": "operator"},
]
# The most that the limits on aliases and cost allow.
_ALIASES = 190
_WRITE = """mutation($pool: ID!, $node: ID!) {
  %s(id: $pool, nodes: [$node]) { userErrors { message } } }"""
_FREE_NODE = """{ cluster(id: "prod") { pools { id } }
  clusterNodes(first: 1, filter: {clusters: ["prod"], inAnyPool: false, hasGpu: true, ready: true})
  { items { id } } }"""
_SUBSCRIPTION = """subscription ($not: [ID!]) { nodeChanges(filter: {excludeIds: $not}) {
  changed { id ready capacity { free { cpu memory gpu } } } } }"""


async def run(options: Options) -> None:
    async with simulator(options.full) as settings:
        settings |= {"writes": True, "auth": {"tokens": _TOKENS}}
        loads = {
            f"{_READERS} ask for the largest answer and never read": _stalled_readers,
            f"{_SUBSCRIPTIONS:,} distinct subscriptions to all nodes": _distinct_subscriptions,
        }
        memory = [[name, *await _memory(settings, name, load)] for name, load in loads.items()]
        async with _gateway(settings) as ours:
            waits = await _waits(ours, options)
    print_table(
        f"Memory under one hostile caller: {describe(options.full)}",
        ["Clients", "Before, MB", "Peak, MB", "Outcome"],
        memory,
    )
    print_table(
        f"Beside {_HEAVY_QUERIES} heavy queries from one caller, ms",
        [
            "Query",
            "Its MB",
            "Another's pool write, median",
            "Slowest",
            "Slowest `/healthz`",
            "Peak MB",
        ],
        waits,
    )


@asynccontextmanager
async def _gateway(settings: Json) -> AsyncIterator[Server]:
    async with gateway(settings) as ours:
        ours.client.headers["authorization"] = f"Bearer {_OTHER}"
        await ours.warm_up(page())
        yield ours


async def _memory(
    settings: Json, name: str, load: Callable[[Server], Awaitable[str]]
) -> list[object]:
    progress(name)
    async with _gateway(settings) as ours:
        before = ours.megabytes()
        outcome = await load(ours)
        return [before, at_most(ours.megabytes("VmHWM"), _MEGABYTES), outcome]


async def _largest_answer(ours: Server) -> tuple[str, int]:
    """The query with the longest aliases that `answer_bytes` permits, and its answer's length."""

    async def attempt(length: int) -> tuple[str, int]:
        aliases = long_aliases("name", _ALIASES, length)
        query = f"{{ clusterNodes(first: 5000) {{ items {{ {aliases} }} }} }}"
        return query, len((await ours.post({"query": query})).content)

    (_, shorter), (_, longer), limits = await attempt(4), await attempt(5), Limits()
    length = 4 + (limits.answer_bytes - shorter) // (longer - shorter)
    return await attempt(min(length, limits.name_length))


async def _stalled_readers(ours: Server) -> str:
    query, length = await _largest_answer(ours)
    before = await _metric(ours, "operation_seconds_count")
    errors = await ours.errors_sent()

    async def all_have_ended() -> bool:
        return await _metric(ours, "operation_seconds_count") - before >= _READERS

    async with StalledReaders(lambda: [ours.url], clients=_READERS, query=query, token=_HOSTILE):
        await until(all_have_ended, interval=0.5)
        late = await ours.errors_sent() - errors
        await ours.post(page())
    return f"{_READERS - late:.0f} answers of {length / 1e6:.0f} MB; {late:.0f} ran out of time"


async def _distinct_subscriptions(ours: Server) -> str:
    url, each = f"ws{ours.url.removeprefix('http')}/graphql", Limits().operations_per_socket
    options = {"proxy": None, "max_size": None, "ping_interval": None}
    numbers = count()

    async def subscribe(sockets: AsyncExitStack, token: str, many: int) -> int:
        """How many were accepted."""
        opening = connect(url, subprotocols=["graphql-transport-ws"], **options)
        socket = await sockets.enter_async_context(opening)
        greeting = {"type": "connection_init", "payload": {"authorization": f"Bearer {token}"}}
        await socket.send(json.dumps(greeting))
        await socket.recv()
        for key in range(many):
            variables = {"not": [f"node:prod/absent-{next(numbers)}"]}
            payload = {"query": _SUBSCRIPTION, "variables": variables}
            await socket.send(json.dumps({"type": "subscribe", "id": str(key), "payload": payload}))
        return sum([b'"next"' in (await socket.recv(decode=False))[:40] for _ in range(many)])

    async with AsyncExitStack() as sockets:
        joining = (subscribe(sockets, _HOSTILE, each) for _ in range(_SUBSCRIPTIONS // each))
        accepted = sum(await asyncio.gather(*joining))
        if not await subscribe(sockets, _OTHER, 1):
            raise Failure("another caller's subscription was refused")
    return f"{accepted:,} accepted, and another caller's"


async def _waits(ours: Server, options: Options) -> list[list[object]]:
    found = await ours.data(_FREE_NODE)
    target = {
        "pool": found["cluster"]["pools"][0]["id"],
        "node": found["clusterNodes"]["items"][0]["id"],
    }
    queries = {"20 aliases of `usage`": HEAVY_ON_PODS, "table of all nodes": _table()}
    heavy = heavy_queries([target["node"]])
    for name in ("every node with its pods", "50 placements in one query"):
        queries[name] = heavy[name]["query"]
    return [[name, *await _beside(ours, query, target, options)] for name, query in queries.items()]


def _table() -> str:
    return page()["query"].replace("$first: Int!", "$first: Int = 5000")


async def _beside(ours: Server, query: str, target: Json, options: Options) -> list[object]:
    progress(f"beside {' '.join(query.split())[:60]}")
    await ours.warm_up({"query": query})
    length = len((await ours.post({"query": query})).content)
    greedy = GreedyCaller(lambda: [ours.url], clients=_HEAVY_QUERIES, query=query, token=_HOSTILE)

    async def write_meanwhile() -> list[float]:
        async with greedy:
            steps = ["poolAddNodes", "poolRemoveNodes"] * 2 * options.seconds
            times = [await _write(ours, step, target) for step in steps]
            if await _metric(ours, "operations_in_flight") < _HEAVY_QUERIES / 2:
                raise Failure(f"the heavy queries were not under way: {greedy.outcomes}")
            return times

    probe, times = await wrk.longest_wait(ours, write_meanwhile)
    await until(ours.is_idle)
    slowest = at_most(max(times), _WRITE_MS)
    return [
        length / 1e6,
        median(times),
        slowest,
        at_most(probe, _PROBE_MS),
        ours.megabytes("VmHWM"),
    ]


async def _write(ours: Server, mutation: str, target: Json) -> float:
    await asyncio.sleep(0.25)
    started = time.perf_counter()
    if errors := (await ours.data(_WRITE % mutation, **target))[mutation]["userErrors"]:
        raise Failure(f"{mutation} failed: {errors}")
    return 1000 * (time.perf_counter() - started)


async def _metric(ours: Server, name: str) -> float:
    lines = (await ours.client.get("/metrics")).text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"fleetgraph_{name}"))
