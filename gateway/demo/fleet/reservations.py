"""A cluster's Koordinator reservations: one in every phase, then as many active ones as asked."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from gateway.demo import objects
from gateway.demo.fleet import machines
from gateway.demo.fleet.cluster import Cluster, ago
from gateway.demo.fleet.machines import Machine
from gateway.demo.fleet.node_state import NodeState
from gateway.demo.fleet.plan import PROD, Role
from gateway.demo.fleet.workloads import Workload
from gateway.demo.kubeblocks.bodies import CLASS_LABEL
from gateway.demo.kubernetes.fitting import amounts
from gateway.demo.objects import GPU, Amounts, Json

_AGE = timedelta(hours=30)
_SMALL: dict[str, str | int] = {"cpu": 4, "memory": "16Gi"}


@dataclass(frozen=True)
class _Spec:
    name: str
    machine: Machine | None
    requests: Amounts
    phase: str = "Available"
    resource_class: str | None = None
    consumer: Workload | None = None
    ttl: str = "0s"
    # Replaces the reason that it ended for.
    failure: str | None = None


_DATABASE = Workload("databases", "postgresql", "StatefulSet", 3, "12Gi")
_GATEWAY = Workload("serving", "api-gateway", "ReplicaSet", "1500m", "4Gi")
_RELEASE = Workload("llm", "release-eval", "Job", 24, "192Gi", {GPU: 3})
_FOUR_CARDS: Amounts = {"cpu": 32, "memory": "256Gi", GPU: 4}
_EXAMPLES = (
    _Spec("feature-store", machines.A100, _SMALL, resource_class="database", consumer=_DATABASE),
    _Spec("release-eval", machines.H100, _FOUR_CARDS, consumer=_RELEASE, ttl="720h"),
    _Spec("launch-day", machines.A10G, _SMALL | {GPU: 2}, resource_class="business", ttl="72h"),
    _Spec("big-run", machines.H100, {"cpu": 96, "memory": "1024Gi", GPU: 16}, "Pending"),
    _Spec("orders-standby", machines.CPU, _SMALL, "Waiting", resource_class="database"),
    _Spec("nightly-export", machines.CPU, _SMALL, "Succeeded"),
    _Spec("hackathon", machines.H100, _FOUR_CARDS, "Failed", ttl="24h"),
    _Spec("load-test", machines.L40S, _SMALL, "Failed", failure="Unschedulable"),
)
_ACTIVE = (
    _Spec("database", None, _SMALL, resource_class="database", consumer=_DATABASE),
    _Spec("serving", None, _SMALL, resource_class="business", consumer=_GATEWAY),
)


def add_reservations(cluster: Cluster, count: int) -> None:
    working = [node for node in cluster.nodes.values() if node.role is Role.WORKING]
    first_of: dict[Machine | None, NodeState] = {node.machine: node for node in reversed(working)}
    for spec in itertools.islice(_specs(cluster), count):
        node = first_of.get(spec.machine) or cluster.random.choice(working)
        _add(cluster, spec, node)


def _specs(cluster: Cluster) -> Iterator[_Spec]:
    if cluster.plan is PROD:
        yield from _EXAMPLES
    for number, spec in enumerate(itertools.cycle(_ACTIVE), 1):
        yield replace(spec, name=f"{spec.name}-{number:03}")


def _add(cluster: Cluster, spec: _Spec, node: NodeState) -> None:
    holds = spec.phase in ("Available", "Waiting")
    if holds and not node.has(amounts({**spec.requests, "pods": 1})):
        spec, holds = replace(spec, phase="Failed", ttl="24h"), False
    consumer = spec.consumer if holds and cluster.pods_wanted else None
    stored = cluster.put(_reservation(spec, node.name, consumer), _AGE)
    if consumer:
        cluster.start(consumer, node, ago(_AGE / 2), objects.allocated_from(stored))
    if holds:
        node.reserved += amounts(spec.requests) - amounts(consumer.requests if consumer else None)


def _reservation(spec: _Spec, node_name: str, consumer: Workload | None) -> Json:
    reservation = objects.reservation(
        spec.name,
        requests=spec.requests,
        node=node_name,
        phase=spec.phase,
        allocated=consumer.requests if consumer else None,
        labels={CLASS_LABEL: spec.resource_class} if spec.resource_class else None,
        owner_labels={"app": (spec.consumer or spec).name},
        spec={
            "ttl": spec.ttl,
            "allocatePolicy": "Aligned",
            "allocateOnce": spec.phase == "Succeeded",
        },
    )
    conditions = reservation["status"]["conditions"]
    conditions[-1]["reason"] = spec.failure or conditions[-1]["reason"]
    for condition in conditions:
        condition["lastTransitionTime"] = ago(_AGE - timedelta(hours=0 if consumer else 24))
    return reservation
