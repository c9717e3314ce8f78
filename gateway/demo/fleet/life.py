"""What a cluster does by itself: pods come and go, and DaemonSets follow the nodes."""

from collections.abc import Sequence
from contextlib import suppress

from gateway.demo.fleet.cluster import Cluster, Running
from gateway.demo.fleet.plan import Role
from gateway.demo.fleet.population import TAKES_JOBS, daemons
from gateway.demo.fleet.rooms import Room
from gateway.demo.fleet.workloads import Workload
from gateway.demo.kubernetes.fitting import amounts, is_ready
from gateway.demo.objects import Json, timestamp

# Jobs are few, but theirs are the changes that move GPU figures.
_JOB_SHARE = 0.4
_PLACES_TRIED = 4


class Life:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._store = cluster.store
        self._random = cluster.random
        self._nodes: Sequence[Json] = ()
        self._reservations: Sequence[Json] = ()
        self._names = set(cluster.rooms)
        self._open: set[Room] = set()
        self._for_jobs: list[Room] = []
        self._for_services: list[Room] = []

    def follow_writes(self) -> None:
        if (nodes := self._store.objects("nodes")) is not self._nodes:
            self._nodes = nodes
            self._follow_nodes({node["metadata"]["name"]: node for node in nodes})
        if (reservations := self._store.objects("reservations")) is not self._reservations:
            self._reservations = reservations
            self._follow_reservations()

    def replace_a_pod(self, now: str) -> None:
        """Two watch events: one pod ends, and another starts wherever there is room."""
        jobs, services = self._cluster.jobs, self._cluster.services
        is_job = not services or (bool(jobs) and self._random.random() < _JOB_SHARE)
        if not (pods := jobs if is_job else services):
            return
        at = self._random.randrange(len(pods))
        if successor := self._succeed(pods[at], is_job, now):
            pods[at] = successor
        else:
            del pods[at]

    def _succeed(self, pod: Running, is_job: bool, now: str) -> Running | None:
        if pod.room not in self._open and pod.room.name in self._names:
            return pod  # nothing could take its place there
        try:
            self._cluster.stop(pod)
        except KeyError:
            return None
        rooms = self._for_jobs if is_job else self._for_services
        for room in self._random.choices(rooms, k=_PLACES_TRIED if rooms else 0):
            workload = self._random.choice(room.machine.jobs) if is_job else pod.workload
            if successor := self._cluster.start(workload, room, now):
                return successor
        return self._cluster.start(pod.workload, pod.room, now)

    def _follow_nodes(self, nodes: dict[str, Json]) -> None:
        for name in self._names - nodes.keys():
            for pod in self._store.entries_on(name):
                self._store.delete("pods", pod.name, pod.namespace)
        for name in sorted(nodes.keys() - self._names):
            for daemon in _daemons_for(nodes[name]):
                self._cluster.bind(daemon, name, timestamp())
        self._names = set(nodes)
        usable = [room for name, room in self._cluster.rooms.items() if _is_usable(nodes.get(name))]
        self._open = set(usable)
        self._for_services = [room for room in usable if room.role is not Role.STRANDED]
        self._for_jobs = [room for room in usable if room.role in TAKES_JOBS and room.machine.jobs]

    def _follow_reservations(self) -> None:
        rooms = self._cluster.rooms
        for room in rooms.values():
            room.held.clear()
        for reservation in self._reservations:
            status = reservation.get("status") or {}
            if status.get("phase") in ("Available", "Waiting"):
                # It may be on a newer node, or hold an amount that nobody can read.
                with suppress(KeyError, ValueError):
                    held = amounts(status["allocatable"]) - amounts(status.get("allocated"))
                    rooms[status["nodeName"]].held += held


def _daemons_for(node: Json) -> Sequence[Workload]:
    """None for a node that the provider did not make: whoever put it there decides what it runs."""
    if not str(node.get("spec", {}).get("providerID")).startswith("sim://"):
        return ()
    return daemons(has_gpus=any("/" in resource for resource in node["status"]["capacity"]))


def _is_usable(node: Json | None) -> bool:
    return node is not None and is_ready(node) and not node.get("spec", {}).get("unschedulable")
