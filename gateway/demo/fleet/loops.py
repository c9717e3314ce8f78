"""The background loops that keep the fleet changing: pod churn and Clusternet heartbeats."""

import asyncio
import random
import time
from collections.abc import Sequence

from gateway.demo.fleet.churn import Churn
from gateway.demo.fleet.cluster import Cluster
from gateway.demo.fleet.heartbeats import HEARTBEAT_SECONDS, report
from gateway.demo.fleet.plan import SILENT_CHILD
from gateway.demo.kubernetes import ObjectStore
from gateway.demo.objects import timestamp

_TICK_SECONDS = 0.05
# A process that was suspended or starved does not make up for more lost time than this.
_LONGEST_TICK_SECONDS = 1.0
_EVENTS_PER_REPLACEMENT = 2


async def move_pods(clusters: Sequence[Cluster], events_per_second: int, seed: int) -> None:
    churns, rng = [Churn(cluster) for cluster in clusters], random.Random(seed)
    weights = [len(cluster.jobs) + len(cluster.services) for cluster in clusters]
    rate = events_per_second / _EVENTS_PER_REPLACEMENT if any(weights) else 0
    due, last = 0.0, time.monotonic()
    while True:
        for churn in churns:
            churn.follow_writes()
        now = time.monotonic()
        count, due = divmod(due + rate * min(now - last, _LONGEST_TICK_SECONDS), 1)
        last, created = now, timestamp()
        for churn in rng.choices(churns, weights, k=int(count)) if count else ():
            churn.replace_a_pod(created)
        await asyncio.sleep(_TICK_SECONDS)


async def send_heartbeats(hub: ObjectStore, members: Sequence[Cluster]) -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        for member in members:
            if member.plan is not SILENT_CHILD:
                hub.put(report(member, HEARTBEAT_SECONDS))
