"""Ours alone: the first sync, memory, watch events and stalls, at full size and at a tenth."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench import wrk
from bench.churn import Churn
from bench.heavy import heavy_queries
from bench.options import MOST_GROWTH, Options, describe
from bench.processes import Failure, Json, Server, gateway, until
from bench.tables import at_least, at_most, print_table, progress
from gateway.demo import FleetSize
from gateway.demo.standalone import generate

_SYNC_SECONDS, _MEGABYTES, _EVENTS_A_SECOND, _STALL_MS = 20, 400, 5_000, 100
_BACKLOG = 20_000
_BEHIND_SECONDS = 1
# A small fleet has some of its pods in child clusters.
_LEAST_SYNCED = 0.8
_COUNTS = "{ clusterNodes(first: 5000) { items { id } } pods(first: 0) { totalCount } }"


@dataclass
class Figures:
    sync_seconds: float
    progress_lines: int
    synced_megabytes: float
    events_a_second: float
    behind_seconds: float
    relist_seconds: float
    # By what the gateway was doing, in milliseconds.
    stalls: dict[str, float]
    relisted_megabytes: float
    peak_megabytes: float


async def run(options: Options) -> None:
    full, tenth = [await _measure(size, options) for size in (options.full, options.tenth)]
    sizes = [describe(options.full), describe(options.tenth)]

    def growing(name: str, part: str, target: int | None = None) -> list[object]:
        large, small = getattr(full, part), getattr(tenth, part)
        judged = at_most(large, target) if target else large
        return [name, judged, small, at_most(large / small, MOST_GROWTH, "×")]

    print_table(
        "The mirror",
        ["Measure", *sizes, "Growth"],
        [
            growing("From start to ready, s", "sync_seconds", _SYNC_SECONDS),
            ["Lines of progress logged", full.progress_lines, tenth.progress_lines, ""],
            growing("Relist, s", "relist_seconds"),
            growing("Resident when ready, MB", "synced_megabytes", _MEGABYTES),
            growing("Peak through events and a relist, MB", "relisted_megabytes", _MEGABYTES),
            growing("Peak through the heaviest queries too, MB", "peak_megabytes", _MEGABYTES),
            [
                "Watch events a second, from a backlog",
                at_least(full.events_a_second, _EVENTS_A_SECOND),
                tenth.events_a_second,
                "",
            ],
            [
                f"Behind a stream of {_EVENTS_A_SECOND:,} events a second, s",
                at_most(full.behind_seconds, _BEHIND_SECONDS),
                tenth.behind_seconds,
                "",
            ],
        ],
    )
    print_table(
        "Longest wait of another request, ms",
        ["During", *sizes],
        ([name, at_most(ms, _STALL_MS), tenth.stalls[name]] for name, ms in full.stalls.items()),
    )


async def _measure(size: FleetSize, options: Options) -> Figures:
    progress(f"the mirror of {describe(size)}")
    # The simulators run in this process, since it has to tell them when to send and expire.
    upstreams = generate(size, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        async with upstreams.running(Path(folder)):
            started = time.perf_counter()
            async with gateway(upstreams.settings) as ours:
                sync_seconds = time.perf_counter() - started
                churn = Churn(upstreams.kubernetes, ours)
                return await _exercise(ours, churn, size, sync_seconds, options)


async def _exercise(
    ours: Server, churn: Churn, size: FleetSize, sync_seconds: float, options: Options
) -> Figures:
    synced, progress_lines = ours.megabytes(), ours.log().count("listed ")
    ids = await _node_ids(ours, size)
    rate = await churn.backlog(_BACKLOG)
    behind = await churn.stream(_EVENTS_A_SECOND, 2 * options.seconds)
    stall, relist_seconds = await wrk.longest_wait(ours, churn.relist)
    stalls, relisted = {"a relist of every cluster": stall}, ours.megabytes("VmHWM")
    for name, body in heavy_queries(ids).items():
        stalls[name] = await _stall(ours, body)
    peak = ours.megabytes("VmHWM")
    return Figures(
        sync_seconds, progress_lines, synced, rate, behind, relist_seconds, stalls, relisted, peak
    )


async def _node_ids(ours: Server, size: FleetSize) -> list[str]:
    found = await ours.data(_COUNTS)
    # Ready means only that no source is loading, and one that failed would make a quick sync.
    if (pods := found["pods"]["totalCount"]) < size.pods * _LEAST_SYNCED:
        raise Failure(f"the gateway was ready with {pods:,} of {size.pods:,} pods")
    return [node["id"] for node in found["clusterNodes"]["items"]]


async def _stall(ours: Server, body: Json) -> float:
    """Of the first time that the gateway sees the query, with nothing compiled or fetched."""
    await until(ours.is_idle)
    errors = await ours.errors_sent()
    # The answer is not decoded here, which would take the core from wrk and the simulators.
    longest, _ = await wrk.longest_wait(ours, lambda: ours.client.post("/graphql", json=body))
    if await ours.errors_sent() != errors:
        await ours.post(body)
        raise Failure(f"{body['query'][:80]!r} was answered with errors")
    return longest
