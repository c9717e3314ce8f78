"""Changes pods in the simulated API servers, and tells when a gateway has seen the changes."""

import asyncio
import time
from collections.abc import Mapping
from random import Random

from bench.processes import Failure, Server, until
from gateway.demo.kubernetes import ObjectStore
from gateway.demo.kubernetes.entries import Entry

_PODS = "query($keys: [_Any!]!) { _entities(representations: $keys) { __typename } }"
_TICK_SECONDS = 0.02


class Churn:
    def __init__(self, clusters: Mapping[str, ObjectStore], gateway: Server) -> None:
        self._clusters, self._gateway = clusters, gateway
        self._random = Random(0)
        self._running = {
            name: [
                pod for pod in store.collections["pods"].entries.values() if pod.phase == "Running"
            ]
            for name, store in clusters.items()
        }
        # Each kind of change ends with the deletion of these pods, one in each cluster.
        self._markers: list[tuple[str, Entry]] = []

    async def backlog(self, events: int) -> float:
        """Events a second, of so many that are all waiting at once."""
        await self._choose_markers()
        # Nothing is sent until this task lets the simulators run.
        self._replace_pods(events // 2)
        self._delete_markers()
        return events / await self._seconds_until_seen()

    async def stream(self, rate: int, seconds: int) -> float:
        """How many seconds the gateway is behind at the end of a steady stream of events."""
        await self._choose_markers()
        started, replaced, total = time.perf_counter(), 0, rate * seconds // 2
        while replaced < total:
            await asyncio.sleep(_TICK_SECONDS)
            due = min(total, int((time.perf_counter() - started) * rate / 2))
            self._replace_pods(due - replaced)
            replaced = due
        self._delete_markers()
        await self._seconds_until_seen()
        return time.perf_counter() - started - seconds

    async def relist(self) -> float:
        """Seconds from expiring every watch until new lists show that the markers are gone."""
        await self._choose_markers()
        self._delete_markers()
        for store in self._clusters.values():
            store.expire_watches()
        return await self._seconds_until_seen(interval=0.1)

    def _replace_pods(self, count: int) -> None:
        """Two events each: a pod is deleted, and one like it is added."""
        weights = [len(pods) for pods in self._running.values()]
        for name in self._random.choices(list(self._running), weights, k=count):
            pod = self._random.choice(self._running[name])
            self._clusters[name].delete("pods", pod.name, pod.namespace)
            self._clusters[name].put_entry("pods", pod)

    async def _choose_markers(self) -> None:
        self._markers = [(name, pods.pop()) for name, pods in self._running.items()]
        if not all(await self._markers_shown()):
            raise Failure("the gateway lacks a running pod")

    def _delete_markers(self) -> None:
        for name, pod in self._markers:
            self._clusters[name].delete("pods", pod.name, pod.namespace)

    async def _markers_shown(self) -> list[object]:
        keys = [
            {"__typename": "ClusterPod", "id": f"pod:{name}/{pod.namespace}/{pod.name}"}
            for name, pod in self._markers
        ]
        body = {"query": _PODS, "variables": {"keys": keys}}
        # During a relist its sources are STALE, which is no failure.
        answer = (await self._gateway.client.post("/graphql", json=body)).json()
        if "errors" in answer:
            raise Failure(f"the gateway cannot show pods: {answer['errors'][0]}")
        return answer["data"]["_entities"]

    async def _seconds_until_seen(self, interval: float = 0.03) -> float:
        async def markers_are_gone() -> bool:
            return not any(await self._markers_shown())

        started = time.perf_counter()
        await until(markers_are_gone, interval)
        return time.perf_counter() - started
