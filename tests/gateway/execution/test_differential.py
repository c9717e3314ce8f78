"""Both executors on the real schema, again and again while the simulated fleet changes."""

import os
from collections import Counter
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product
from random import Random
from time import time

import graphql
import pytest
import time_machine

from gateway.demo import FleetSize
from gateway.execution import RowStore
from gateway.operations.errors import root_cause
from resolvers.core.caller import Caller, Grant, Role
from resolvers.core.errors import FleetError
from resolvers.queries import reports
from resolvers.runtime.context import Context
from resolvers.subscriptions import topics
from resolvers.subscriptions.diff import Difference
from resolvers.upstreams.pools.backend import PoolBackend
from schema import build_schema
from tests.support.demo import plain_upstreams
from tests.support.differential import (
    FaultInjector,
    answer,
    assert_executors_agree,
    executable,
    vary_thresholds,
)
from tests.support.fleet_samples import input_samples
from tests.support.gateway import eventually, running_gateway
from tests.support.operations import OperationWriter

OPERATIONS = int(os.environ.get("DIFFERENTIAL_OPERATIONS", "135"))
FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))

# The simulators that are down from the start.
OUTAGES = [
    [],
    ["prod/pools", "research/autoscaler", "inference/kubernetes", "prod/kubeblocks"],
    ["prod/kubernetes", "research/pools", "edge/bacalhau"],
]
FAULT_RATES = [0, 0.01, 0.03, 0.1]
EVERYWHERE = Caller("everywhere", (Grant(Role.VIEWER),))
ONE_CLUSTER = Caller("one cluster", (Grant(Role.VIEWER, frozenset(["research"])),))
ONE_TEAM = Caller("one team", (Grant(Role.VIEWER, None, frozenset(["training"])),))
CALLERS = [EVERYWHERE, EVERYWHERE, ONE_CLUSTER, ONE_TEAM]
# So many operations are written, and then all are run again after each change of the fleet.
GROUP, ROUNDS = 15, 4
# Nothing is fetched or watched anew between two runs of one operation.
STILL = {"cache": {"ttl": "1h", "max_stale": "2h"}, "mirror": {"watch_timeout": "2h"}}
# The stock executor would need most of a second for more.
MOST_VALUES = 4000
TOPICS = {
    "nodeChanges": topics.nodes,
    "poolChanges": topics.pools,
    "reservationChanges": topics.reservations,
    "capacity": partial(reports.capacity, group_by=()),
}


@asynccontextmanager
async def fleet_without(outages):
    async with plain_upstreams(FleetSize.of(30, pods=240)) as upstreams:
        async with running_gateway(upstreams.settings) as healthy:
            samples = await input_samples(healthy)
        # A bookmark or a new watch would move `observedAt` between two runs of one operation.
        for api_server in upstreams.kubernetes.values():
            api_server.bookmark_seconds = api_server.proxy_watch_seconds = 7200
        for name in outages:
            await upstreams.simulators[name].stop()
        async with running_gateway(upstreams.settings | STILL) as gateway:
            yield gateway.fleet, upstreams, samples


async def event_of(topic, context, random):
    found = await TOPICS[topic](context)
    if not isinstance(found, topics.RecordList):
        return found
    changed = [record for record in found.records if random.random() < 0.5]
    removed = [record.id for record in found.records if record not in changed]
    return Difference(not removed, changed, removed, context.degraded_sources)


def is_our_fault(error):
    """Whether a caller would get INTERNAL_SERVER_ERROR."""
    about_input = any(isinstance(node, graphql.ValueNode) for node in error.nodes or ())
    return not about_input and not isinstance(root_cause(error), FleetError)


class Trial:
    """One operation, whose stored rows outlast its runs."""

    def __init__(self, schema, fleet, faults, seed):
        self.schema, self.fleet, self.faults, self.seed = schema, fleet, faults, seed
        self.random = Random(seed)
        self.usual_caller, self.rate = self.random.choice(CALLERS), self.random.choice(FAULT_RATES)
        self.store = RowStore(self.random.choice([2**24, 2**24, 2**24, 20_000]))
        self.text = self.variables = self.document = self.operation = self.topic = None

    async def write(self, samples):
        """One of a bearable size."""
        while True:
            depth = self.random.choice([3, 3, 4, 5])
            writer = OperationWriter(self.schema._schema, self.random, samples, depth)
            self.topic = self.random.choice(list(TOPICS)) if self.random.random() < 0.12 else None
            written = writer.subscription(self.topic) if self.topic else writer.query()
            self.text, self.variables = written
            self.document = graphql.parse(self.text)
            assert graphql.validate(self.schema._schema, self.document) == []
            self.operation = executable(self.schema, self.document)
            if "LIMIT_EXCEEDED" not in (await self.rehearse(EVERYWHERE))[2]:
                return

    async def rehearse(self, caller):
        """With no fault injected, it must meet no internal error."""
        self.faults.seed, self.faults.rate = self.seed, 0
        context = Context(self.fleet, caller, "differential")
        event = self.topic and await event_of(self.topic, context, Random(self.seed))
        result = await answer(
            self.operation, context, self.variables, event, max_values=MOST_VALUES
        )
        codes = {error.extensions.get("code") for error in result.errors or ()}
        for error in filter(is_our_fault, () if "LIMIT_EXCEEDED" in codes else result.errors or ()):
            raise AssertionError(f"an internal error at {error.path}") from error
        return event, context.degraded_sources, codes

    async def run(self, number):
        caller = self.random.choice(CALLERS) if number == 1 else self.usual_caller
        while True:
            event, degraded, codes = await self.rehearse(caller)
            state, stored = self.fleet_state(), self.store.size
            self.faults.rate, self.faults.round = self.rate, number
            new_context = partial(self.new_context, caller, degraded)
            again = {"root": event, "operation": self.operation, "store": self.store}
            try:
                met = await assert_executors_agree(
                    self.schema, self.document, self.variables, new_context, **again
                )
            except AssertionError:
                if self.fleet_state() == state:
                    raise
            else:
                kinds = {"entities": "_entities" in self.text, "events": bool(event)}
                return met + Counter(codes, stored=bool(stored), **kinds)

    def fleet_state(self):
        """A new `observedAt` alone is no change of version."""
        return self.fleet.changes.version, [mirror.snapshot for mirror in self.fleet.mirrors]

    def new_context(self, caller, degraded):
        """A failing source is worded by the first call to meet it, and executors differ in that."""
        context = Context(self.fleet, caller, "differential")
        for source in degraded:
            context.note(source)
        return context


class Disturbances:
    def __init__(self, fleet, upstreams, outages, clock, random):
        self.fleet, self.upstreams, self.clock, self.random = fleet, upstreams, clock, random
        self.live = [name for name in upstreams.kubernetes if f"{name}/kubernetes" not in outages]
        self.backends = [name for name in upstreams.pools if f"{name}/pools" not in outages]
        self.stopped = set()

    async def next(self):
        # Three weeks of silence make a child overdue.
        self.clock.shift(timedelta(days=self.random.choice([0, 0, 22])))
        for name in self.backends:
            await self.change_pools(name)
        for name in self.live:
            await self.change_objects(name)

    async def change_pools(self, name):
        backend = self.upstreams.pools[name]
        nodes = [
            each["metadata"]["name"] for each in self.upstreams.kubernetes[name].objects("nodes")
        ]
        if len(backend.stored()) < 12:
            backend.add_pool(f"pool-{self.random.random()}", self.random.sample(nodes, 2))
        if name in self.stopped:
            self.stopped.remove(name)
            await backend.start()
        elif self.random.random() < 0.3:
            self.stopped.add(name)
            await backend.stop()
        await self.fleet.clusters[name].upstream(PoolBackend).pools.invalidate()

    async def change_objects(self, name):
        store, mirror = self.upstreams.kubernetes[name], self.fleet.clusters[name].mirror
        for pod in self.random.sample(list(store.objects("pods")), 6):
            pod["metadata"]["labels"] = {"round": str(self.random.randrange(10**9))}
            pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": self.amount()}}
            store.put(pod)
        for child in store.objects("managedclusters") if name == "prod" else ():
            if self.random.random() < 0.3:
                child["status"]["lastObservedTime"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
                store.put(child)
        node, mark = self.random.choice(store.objects("nodes")), self.amount()
        node["metadata"]["labels"]["round"] = mark
        node["spec"]["unschedulable"] = self.random.random() < 0.3
        store.put(node)
        seen = node["metadata"]["name"]
        await eventually(lambda: mirror.snapshot.nodes[seen].labels.get("round") == mark)

    def amount(self):
        return f"{self.random.randrange(1, 900)}m"


@pytest.mark.parametrize("number", range(len(OUTAGES)))
async def test_generated_operations_get_the_same_answers(number, monkeypatch, abandoned_resolvers):
    seeds = [s for s in range(FIRST_SEED, FIRST_SEED + OPERATIONS) if s % len(OUTAGES) == number]
    schema, met = build_schema(), Counter()
    async with fleet_without(OUTAGES[number]) as (fleet, upstreams, samples):
        faults = FaultInjector(schema, monkeypatch)
        with time_machine.travel(time()) as clock:
            disturbances = Disturbances(fleet, upstreams, OUTAGES[number], clock, Random(number))
            for start in range(0, len(seeds), GROUP):
                trials = [Trial(schema, fleet, faults, seed) for seed in seeds[start:][:GROUP]]
                for round_number, trial in product(range(ROUNDS), trials):
                    if trial is trials[0]:
                        await disturbances.next()
                    try:
                        if not round_number:
                            await trial.write(samples)
                        vary_thresholds(monkeypatch, trial.random)
                        met += await trial.run(round_number)
                    except Exception as failure:
                        about = f"{trial.text}\n{trial.variables}"
                        failure.add_note(f"DIFFERENTIAL_SEED={trial.seed}\n{about}")
                        raise
    kinds = ["sound", "failed", "propagated", "large", "entities", "events", "stored"]
    kinds += ["BAD_USER_INPUT", *["UPSTREAM_UNAVAILABLE"] * bool(OUTAGES[number])]
    assert min(met[kind] for kind in kinds) >= OPERATIONS // 60, met
