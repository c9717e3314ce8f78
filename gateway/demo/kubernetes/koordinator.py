"""Koordinator's part in a reservation's life: it finds a node, and ends it when time is up."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from gateway.demo import objects
from gateway.demo.kubernetes.fitting import amounts, free_on, obstacles, pod_request
from gateway.demo.kubernetes.store import ObjectStore
from gateway.demo.objects import Json
from resolvers.core.duration import SECOND, parse_duration
from resolvers.model.quantity import format_quantity

_TICK_SECONDS = 0.5
_RETRY_SECONDS = 3.0


class Koordinator:
    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._retry_at: dict[str, float] = {}

    async def run(self) -> None:
        changed = asyncio.Event()
        watchers = self._store.collections["reservations"].watchers
        watchers.add(changed)
        try:
            while True:
                self.reconcile()
                changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_TICK_SECONDS):
                        await changed.wait()
        finally:
            watchers.discard(changed)

    def reconcile(self) -> None:
        for reservation in self._store.objects("reservations"):
            # The API server stores what the scheduler cannot decode; it then stays as it is.
            with suppress(ValueError, TypeError, LookupError, AttributeError):
                if status := self._next_status(reservation):
                    self._store.put(reservation | {"status": status})

    def _next_status(self, reservation: Json) -> Json | None:
        status = reservation.get("status") or {}
        phase = status.get("phase") or "Pending"
        spec, created = reservation["spec"], reservation["metadata"]["creationTimestamp"]
        end = _end(created, spec["ttl"], spec.get("expires"))
        if phase == "Pending":
            return self._schedule(reservation)
        if phase == "Available" and (
            time.time() >= end or self._store.get("nodes", status["nodeName"]) is None
        ):
            return status | objects.reservation_status("Failed", status["nodeName"], {})
        return None

    def _schedule(self, reservation: Json) -> Json | None:
        pod, uid = reservation["spec"]["template"]["spec"], reservation["metadata"]["uid"]
        if pod.get("schedulerName") != objects.KOORDINATOR_SCHEDULER:
            return None
        if time.monotonic() < self._retry_at.get(uid, 0):
            return None
        request, reasons = pod_request(pod), Counter[str]()
        for name, problems in self._judge_nodes(reservation, pod, request):
            if not problems:
                self._retry_at.pop(uid, None)
                held = {
                    resource: format_quantity(amount, binary=resource == "memory")
                    for resource, amount in request.items()
                }
                return objects.reservation_status("Available", name, held)
            reasons.update(problems)
        self._retry_at[uid] = time.monotonic() + _RETRY_SECONDS
        return self._refusal(reservation, reasons)

    def _refusal(self, reservation: Json, reasons: Counter[str]) -> Json | None:
        counts = ", ".join(f"{count} {reason}" for reason, count in sorted(reasons.items()))
        message = f"0/{len(self._store.objects('nodes'))} nodes are available: {counts}."
        said = (reservation.get("status") or {}).get("conditions", [])
        repeated = any(condition.get("message") == message for condition in said)
        return None if repeated else objects.pending_status(message)

    def _judge_nodes(
        self, reservation: Json, pod: Json, request: Counter[str]
    ) -> Iterator[tuple[str, list[str]]]:
        holders: dict[str, list[Json]] = {}
        for other in self._store.objects("reservations"):
            if (other.get("status") or {}).get("phase") in ("Available", "Waiting"):
                holders.setdefault(other["status"]["nodeName"], []).append(other)
        for node in self._store.objects("nodes"):
            name = node["metadata"]["name"]
            problems = obstacles(node, pod)[:1]
            yield (
                name,
                problems or self._shortages(node, holders.get(name, []), reservation, request),
            )

    def _shortages(
        self, node: Json, holders: list[Json], reservation: Json, request: Counter[str]
    ) -> list[str]:
        has_policy = "allocatePolicy" in reservation["spec"]
        if any(("allocatePolicy" in other["spec"]) != has_policy for other in holders):
            return ["node(s) reservation allocate policy conflict"]
        free = free_on(node, self._store.entries_on(node["metadata"]["name"]))
        for other in holders:
            status = other["status"]
            free.subtract(amounts(status.get("allocatable")) - amounts(status.get("allocated")))
        return [f"Insufficient {name}" for name, amount in request.items() if amount > free[name]]


@lru_cache(maxsize=8192)
def _end(created: str, ttl: str, expires: str | None) -> float:
    """A ttl of zero never ends, whatever `expires` says; otherwise the earlier one counts."""
    lifetime = parse_duration(ttl) / SECOND
    if not lifetime:
        return math.inf
    fixed = datetime.fromisoformat(expires).timestamp() if expires else math.inf
    return min(datetime.fromisoformat(created).timestamp() + lifetime, fixed)
