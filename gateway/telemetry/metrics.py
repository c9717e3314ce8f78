"""Prometheus metrics. Every label comes from a fixed set, so none names a cluster or a caller."""

import asyncio
import time
from collections import Counter as Tally
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from resolvers.model.source import Source, SourceState

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 30)
_LAG_INTERVAL = 0.1

_operations = Histogram(
    "fleetgraph_operation_seconds",
    "Time to execute and encode an operation.",
    ["type", "outcome"],
    buckets=_BUCKETS,
)
# Bound once: looking labels up costs more than observing.
operation_seconds = {
    (kind, failed): _operations.labels(kind, "error" if failed else "ok")
    for kind in ("query", "mutation")
    for failed in (False, True)
}
errors = Counter("fleetgraph_errors", "Errors sent to callers.", ["code"])
subscription_events = Counter("fleetgraph_subscription_events", "Events sent to subscribers.")
in_flight = Gauge("fleetgraph_operations_in_flight", "Queries and mutations under way.")
subscriptions = Gauge("fleetgraph_subscriptions", "Open subscriptions.")
unsent_bytes = Gauge(
    "fleetgraph_unsent_bytes", "Memory held by answers that clients have yet to read."
)
connections_closed = Counter(
    "fleetgraph_connections_closed", "Connections closed for exceeding a limit.", ["limit"]
)
_tasks = Gauge("fleetgraph_tasks", "Asyncio tasks that have not ended.")
_loop_lag = Histogram(
    "fleetgraph_event_loop_lag_seconds", "How late a timer fired.", buckets=_BUCKETS
)


async def watch_loop_lag() -> None:
    while True:
        due = time.perf_counter() + _LAG_INTERVAL
        await asyncio.sleep(_LAG_INTERVAL)
        _loop_lag.observe(max(0.0, time.perf_counter() - due))


def exposition(sources: Sequence[Source]) -> bytes:
    _tasks.set(len(asyncio.all_tasks()))
    return generate_latest(REGISTRY) + generate_latest(_Sources(sources))


class _Sources(Collector):
    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = GaugeMetricFamily(
            "fleetgraph_sources", "Sources in each state.", labels=["kind", "state"]
        )
        ages = GaugeMetricFamily(
            "fleetgraph_source_age_seconds", "Age of the oldest data of a kind.", labels=["kind"]
        )
        for kind in dict.fromkeys(source.kind for source in self._sources):
            sources = [source for source in self._sources if source.kind is kind]
            tally = Tally(source.state for source in sources)
            for state in SourceState:
                counts.add_metric([kind.value.lower(), state.value.lower()], tally[state])
            if times := [source.observed_at for source in sources if source.observed_at]:
                age = datetime.now(UTC) - min(times)
                ages.add_metric([kind.value.lower()], age.total_seconds())
        yield from (counts, ages)
