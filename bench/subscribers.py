"""How soon a change to a node reaches every subscriber while pods churn, and at what cost."""

import argparse
import asyncio
import json
import os
import random
import statistics
import sys
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from itertools import count
from typing import NamedTuple

from websockets.asyncio.client import ClientConnection, connect

from bench.processes import LOAD_CORE, Failure, Json, Server, gateway, simulator
from bench.tables import at_most, figure, print_table, progress
from gateway.demo import FleetSize
from resolvers.kubernetes.client.api import KubernetesClient
from resolvers.kubernetes.client.api import connect as connect_cluster
from resolvers.kubernetes.settings import KubernetesSettings

_PODS_PER_NODE = 30
_TARGET_MS = 1000
_PATIENCE_SECONDS = 60
_JOINING_AT_ONCE = 20
# Longer than the time between a subscription's runs, so that changes fall anywhere within one.
_PAUSE_SECONDS = (0.5, 1.2)
# All show numbers that pods change, so churn is sent too.
_SELECTIONS = (
    "ready capacity { free { cpu memory gpu } }",
    "pools { name } nodeGroup { name } capacity { requested { cpu gpu } }",
    "gpu { model } cluster { name } capacity { freeWholeGpus free { cpu } }",
)
_marks = (f"change-{number}-made" for number in count())


class Scenario(NamedTuple):
    title: str
    requests: list[Json]


def _request(selection: str, ids: list[str] | None = None) -> Json:
    query = f"""subscription ($ids: [ID!]) {{ nodeChanges(filter: {{ids: $ids}}) {{
      reset removedIds changed {{ id mark: label(key: "bench") {selection} }} }} }}"""
    return {"query": query, "variables": {"ids": ids}}


def _scenarios(many: int, ids: Sequence[str]) -> list[Scenario]:
    """Each subscriber follows the first node."""
    own = [_request(_SELECTIONS[0], [ids[0], ids[at % len(ids)]]) for at in range(many)]
    return [
        Scenario("None", []),
        Scenario("All nodes, each its own selection", [_request(each) for each in _SELECTIONS]),
        Scenario("All nodes, one selection", [_request(_SELECTIONS[0])] * many),
        Scenario("Two nodes, each its own filter", own),
    ]


class Subscriber:
    """Searches its events as bytes: parsing them all would make this process the slow one."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    async def start(self, request: Json) -> None:
        await self._socket.send('{"type": "connection_init"}')
        await self._socket.recv()
        await self._socket.send(json.dumps({"type": "subscribe", "id": "1", "payload": request}))
        await self.wait_for('"reset":true')

    async def wait_for(self, text: str) -> float:
        """The time at which it came."""
        wanted = text.encode()
        while True:
            message = await self._socket.recv(decode=False)
            if b'"type":"next"' not in message[:40]:
                raise Failure(f"a subscription ended with {message[:400]!r}")
            if wanted in message:
                return time.perf_counter()


@asynccontextmanager
async def _subscribed(server: Server, requests: list[Json]) -> AsyncIterator[list[Subscriber]]:
    url, door = f"ws{server.url.removeprefix('http')}/graphql", asyncio.Semaphore(_JOINING_AT_ONCE)
    options = {"proxy": None, "max_size": None, "max_queue": None, "ping_interval": None}
    async with AsyncExitStack() as sockets:

        async def join(request: Json) -> Subscriber:
            async with door:
                opening = connect(url, subprotocols=["graphql-transport-ws"], **options)
                subscriber = Subscriber(await sockets.enter_async_context(opening))
                await subscriber.start(request)
                return subscriber

        yield await asyncio.gather(*map(join, requests))


async def _delay(api: KubernetesClient, node: str, subscribers: list[Subscriber]) -> float:
    """Milliseconds from before a label is sent to the API server until the last one has it."""
    mark = next(_marks)
    arrivals = asyncio.gather(*(each.wait_for(mark) for each in subscribers))
    await asyncio.sleep(random.uniform(*_PAUSE_SECONDS))
    sent = time.perf_counter()
    await api.request(
        "PATCH",
        f"/api/v1/nodes/{node}",
        call="patch nodes",
        body={"metadata": {"labels": {"bench": mark}}},
        content_type="application/merge-patch+json",
    )
    try:
        return 1000 * (
            max(await asyncio.wait_for(arrivals, _PATIENCE_SECONDS), default=sent) - sent
        )
    except TimeoutError:
        raise Failure(f"a change had not arrived after {_PATIENCE_SECONDS} s") from None


async def _measure(
    server: Server, api: KubernetesClient, node: str, scenario: Scenario, changes: int
) -> list[object]:
    progress(f"subscribers: {scenario.title}")
    async with _subscribed(server, scenario.requests) as subscribers:
        # This one waits behind whatever came while the others were joining.
        await _delay(api, node, subscribers)
        started, cpu, errors = time.perf_counter(), server.cpu_seconds(), await server.errors_sent()
        delays = [await _delay(api, node, subscribers) for _ in range(changes)]
        share = (server.cpu_seconds() - cpu) / (time.perf_counter() - started)
        if await server.errors_sent() != errors:
            raise Failure("subscribers were sent errors")
        timing = ["", ""]
        if subscribers:
            timing = [
                f"{figure(statistics.median(delays))} ms",
                at_most(max(delays), _TARGET_MS, " ms"),
            ]
        return [scenario.title, len(subscribers), *timing, f"{share:.0%}", server.megabytes()]


async def _check_churn(server: Server) -> None:
    """A fleet with too few pods has only DaemonSets, which never move."""
    async with _subscribed(server, [_request(_SELECTIONS[0])]) as (subscriber,):
        try:
            await asyncio.wait_for(subscriber.wait_for('"reset":false'), 10)
        except TimeoutError:
            raise Failure("no pod moves in this fleet; give it more pods") from None


async def run(size: FleetSize, many: int, changes: int) -> None:
    async with simulator(size) as settings, gateway(settings) as server:
        cluster = settings["clusters"][0]
        listing = "query ($c: ID!) { cluster(id: $c) { nodes(first: 5000) { items { id name } } } }"
        nodes = (await server.data(listing, c=cluster["name"]))["cluster"]["nodes"]["items"]
        await server.warm_up({"query": "{ clusterNodes { items { nodeGroup { id } } } }"})
        await _check_churn(server)
        access = KubernetesSettings(**cluster["kubernetes"])
        async with aclosing(connect_cluster("bench", access, max_reply_bytes=2**20)) as api:
            rows = [
                await _measure(server, api, nodes[0]["name"], scenario, changes)
                for scenario in _scenarios(many, [each["id"] for each in nodes])
            ]
    fleet = f"{size.nodes:,} nodes, {size.pods:,} pods, {size.pod_events} pod events a second"
    print_table(
        f"Subscribers: {fleet}",
        ["Subscription", "Sockets", "Median delay", "Worst delay", "Gateway's core", "MB"],
        rows,
    )
    print(
        f"\nA delay runs from before a node is patched at the API server until the last subscriber"
        f" has the change; each row has {changes} changes."
    )


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.subscribers", description=__doc__)
    add = parser.add_argument
    add("--nodes", type=int, default=5000, help="in the fleet (%(default)s)")
    add("--pods", type=int, help=f"in the fleet ({_PODS_PER_NODE} for each node)")
    add("--subscribers", type=int, default=500, help="in the largest rows (%(default)s)")
    add("--changes", type=int, default=20, help="timed in each row (%(default)s)")
    given = parser.parse_args()
    if min(given.subscribers, given.changes) < 1:
        parser.error("--subscribers and --changes should be 1 or more")
    try:
        pods = given.nodes * _PODS_PER_NODE if given.pods is None else given.pods
        size = FleetSize.of(given.nodes, pods=pods, pod_events=50)
    except ValueError as error:
        parser.error(str(error))
    os.sched_setaffinity(0, {LOAD_CORE})
    try:
        asyncio.run(run(size, given.subscribers, given.changes))
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
