"""Ours against the stock executor, Apollo Server and Mercurius, on the same requests."""

import json
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from statistics import median

from bench import wrk
from bench.options import Options, describe
from bench.processes import ROOT, Failure, Server, gateway, server, simulator, until
from bench.tables import at_least, figure, print_table, progress
from bench.workloads import Workload, export_nodes, page, workloads

OURS, STOCK, APOLLO, MERCURIUS = "fleetgraph", "stock executor", "Apollo Server", "Mercurius JIT"
RIVALS = (STOCK, APOLLO, MERCURIUS)
# Like the Node servers, ours answer from memory and refresh nothing meanwhile.
_FROM_MEMORY = {"cache": {"ttl": "1h", "max_stale": "2h"}}
# A round lasts long enough for each connection to be answered, with time to spare.
_SPARE = 1.6


@dataclass(frozen=True)
class Checked:
    """What a server's right answers to one workload were like."""

    lengths: set[int]
    seconds_each: float


@dataclass(frozen=True)
class Round:
    load: wrk.Load
    cpu_ms: float
    megabytes: float


Results = dict[tuple[Workload, str], list[Round]]


async def run(options: Options) -> None:
    async with _servers(options) as (servers, ids):
        loads = workloads(ids)
        progress("checking that the answers are equal")
        checked = {workload: await check_answers(servers, workload) for workload in loads}
        results: Results = defaultdict(list)
        for number in range(options.rounds + 1):
            progress(f"round {number} of {options.rounds}" if number else "warming up")
            names = list(servers)
            names = names[number % len(names) :] + names[: number % len(names)]
            for workload, name in ((workload, name) for workload in loads for name in names):
                # CPython has nothing to compile, and this server's rounds are the longest.
                if number or name != STOCK:
                    result = await _round(servers[name], workload, checked[workload][name], options)
                    results[workload, name] += [result] if number else []
    _report(options, loads, results)


@asynccontextmanager
async def _servers(options: Options) -> AsyncIterator[tuple[dict[str, Server], list[str]]]:
    progress(f"starting four servers on {describe(options.full)}")
    async with AsyncExitStack() as stack:
        start = stack.enter_async_context
        settings = await start(simulator(options.full)) | _FROM_MEMORY
        servers = {
            OURS: await start(gateway(settings)),
            STOCK: await start(gateway(settings | {"execution": {"breadth_first": False}})),
        }
        for each in servers.values():
            await each.warm_up(page())
        nodes = await export_nodes(servers[OURS])
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(nodes, file)
            file.flush()
            for name, script in (APOLLO, "apollo.js"), (MERCURIUS, "mercurius.js"):
                servers[name] = await start(
                    server(["node", ROOT / "bench/node" / script, file.name])
                )
        yield servers, [node["id"] for node in nodes]


async def check_answers(servers: dict[str, Server], workload: Workload) -> dict[str, Checked]:
    checked, expected = {}, None
    for name, each in servers.items():
        started = time.perf_counter()
        responses = [await each.post(body) for body in workload.bodies]
        seconds = (time.perf_counter() - started) / len(responses)
        answers = [response.json() for response in responses]
        if answers != (expected := expected or answers):
            raise Failure(f"{name} and {OURS} give different answers for {workload.name}")
        checked[name] = Checked({len(response.content) for response in responses}, seconds)
    return checked


async def _round(each: Server, workload: Workload, checked: Checked, options: Options) -> Round:
    needed = math.ceil(checked.seconds_each * workload.connections * _SPARE)
    cpu_before = each.cpu_seconds()
    load = await wrk.load(
        each,
        workload.bodies,
        seconds=max(options.seconds, needed),
        connections=workload.connections,
        lengths=checked.lengths,
    )
    # The requests that wrk left behind must not run into the next server's round.
    await until(each.is_idle, interval=0)
    cpu_ms = (each.cpu_seconds() - cpu_before) * 1000 / (load.answers + workload.connections)
    return Round(load, cpu_ms, each.megabytes())


def _report(options: Options, loads: list[Workload], results: Results) -> None:
    print_table(
        f"Throughput on one core: {describe(options.full)}, median of {options.rounds} rounds",
        ["Workload", "Server", "Requests/s", "Range", "p50 ms", "p99 ms", "CPU ms", "Resident MB"],
        (
            [workload.name, name, *_summary(results[workload, name])]
            for workload in loads
            for name in (OURS, *RIVALS)
        ),
    )
    print_table(
        "Our throughput over theirs",
        ["Workload", *RIVALS],
        ([workload.name, *_ratios(workload, results)] for workload in loads),
    )


def _summary(rounds: list[Round]) -> list[object]:
    rates = [each.load.rate for each in rounds]
    return [
        median(rates),
        f"{figure(min(rates))}-{figure(max(rates))}",
        median(each.load.p50 for each in rounds),
        median(each.load.p99 for each in rounds),
        median(each.cpu_ms for each in rounds),
        max(each.megabytes for each in rounds),
    ]


def _ratios(workload: Workload, results: Results) -> list[str]:
    ours, *theirs = (
        median(each.load.rate for each in results[workload, name]) for name in (OURS, *RIVALS)
    )
    pairs = zip(theirs, workload.targets, strict=True)
    return [at_least(ours / rate, target, "×") for rate, target in pairs]
