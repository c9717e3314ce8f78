"""A cluster's Koordinator reservations: one in every phase, then as many standing ones as asked."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from gateway.demo import objects
from gateway.demo.fleet import machines
from gateway.demo.fleet.cluster import Cluster, ago
from gateway.demo.fleet.machines import Machine
from gateway.demo.fleet.plan import PROD, Role
from gateway.demo.fleet.rooms import Room
from gateway.demo.fleet.workloads import Workload
from gateway.demo.kubeblocks.bodies import CLASS_LABEL
from gateway.demo.kubernetes.fitting import amounts
from gateway.demo.objects import GPU, Amounts, Json

_AGE = timedelta(hours=30)
_SMALL: dict[str, str | int] = {"cpu": 4, "memory": "16Gi"}


@dataclass(frozen=True)
class _Booking:
    name: str
    machine: Machine | None
    requests: Amounts
    phase: str = "Available"
    resource_class: str | None = None
    user: Workload | None = None
    ttl: str = "0s"
    # Replaces the reason that it ended for.
    failure: str | None = None


_DATABASE = Workload("databases", "postgresql", "StatefulSet", 3, "12Gi")
_GATEWAY = Workload("serving", "api-gateway", "ReplicaSet", "1500m", "4Gi")
_RELEASE = Workload("llm", "release-eval", "Job", 24, "192Gi", {GPU: 3})
_FOUR_CARDS: Amounts = {"cpu": 32, "memory": "256Gi", GPU: 4}
_SHOWCASE = (
    _Booking("feature-store", machines.A100, _SMALL, resource_class="database", user=_DATABASE),
    _Booking("release-eval", machines.H100, _FOUR_CARDS, user=_RELEASE, ttl="720h"),
    _Booking("launch-day", machines.A10G, _SMALL | {GPU: 2}, resource_class="business", ttl="72h"),
    _Booking("big-run", machines.H100, {"cpu": 96, "memory": "1024Gi", GPU: 16}, "Pending"),
    _Booking("orders-standby", machines.CPU, _SMALL, "Waiting", resource_class="database"),
    _Booking("nightly-export", machines.CPU, _SMALL, "Succeeded"),
    _Booking("hackathon", machines.H100, _FOUR_CARDS, "Failed", ttl="24h"),
    _Booking("load-test", machines.L40S, _SMALL, "Failed", failure="Unschedulable"),
)
_STANDING = (
    _Booking("database", None, _SMALL, resource_class="database", user=_DATABASE),
    _Booking("serving", None, _SMALL, resource_class="business", user=_GATEWAY),
)


def add_reservations(cluster: Cluster, count: int) -> None:
    working = [room for room in cluster.rooms.values() if room.role is Role.WORKING]
    first_of: dict[Machine | None, Room] = {room.machine: room for room in reversed(working)}
    for booking in itertools.islice(_bookings(cluster), count):
        room = first_of.get(booking.machine) or cluster.random.choice(working)
        _book(cluster, booking, room)


def _bookings(cluster: Cluster) -> Iterator[_Booking]:
    if cluster.plan is PROD:
        yield from _SHOWCASE
    for number, booking in enumerate(itertools.cycle(_STANDING), 1):
        yield replace(booking, name=f"{booking.name}-{number:03}")


def _book(cluster: Cluster, booking: _Booking, room: Room) -> None:
    holds = booking.phase in ("Available", "Waiting")
    if holds and not room.has(amounts({**booking.requests, "pods": 1})):
        booking, holds = replace(booking, phase="Failed", ttl="24h"), False
    user = booking.user if holds and cluster.pods_wanted else None
    stored = cluster.put(_reservation(booking, room.name, user), _AGE)
    if user:
        cluster.start(user, room, ago(_AGE / 2), objects.allocated_from(stored))
    if holds:
        room.held += amounts(booking.requests) - amounts(user.requests if user else None)


def _reservation(booking: _Booking, node: str, user: Workload | None) -> Json:
    reservation = objects.reservation(
        booking.name,
        requests=booking.requests,
        node=node,
        phase=booking.phase,
        allocated=user.requests if user else None,
        labels={CLASS_LABEL: booking.resource_class} if booking.resource_class else None,
        owner_labels={"app": (booking.user or booking).name},
        spec={
            "ttl": booking.ttl,
            "allocatePolicy": "Aligned",
            "allocateOnce": booking.phase == "Succeeded",
        },
    )
    conditions = reservation["status"]["conditions"]
    conditions[-1]["reason"] = booking.failure or conditions[-1]["reason"]
    for condition in conditions:
        condition["lastTransitionTime"] = ago(_AGE - timedelta(hours=0 if user else 24))
    return reservation
