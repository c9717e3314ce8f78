"""One generated cluster: its nodes, and the starting and stopping of pods on them."""

import random
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import msgspec

from gateway.demo import objects
from gateway.demo.fleet.node_state import NodeState
from gateway.demo.fleet.plan import (
    CHILDREN,
    CONFIGURED,
    TRAINING,
    ClusterPlan,
    Quotas,
    Role,
    Series,
)
from gateway.demo.fleet.workloads import Workload
from gateway.demo.kubernetes import ObjectStore
from gateway.demo.kubernetes.entries import Replica
from gateway.demo.objects import Json, Labels

_READINESS = {Role.NOT_READY: False, Role.UNREACHABLE: None}
_TAINTS = {Role.NOT_READY: "not-ready", Role.UNREACHABLE: "unreachable"}


class RunningPod(NamedTuple):
    name: str
    workload: Workload
    node: NodeState
    cards: Sequence[int]


class Cluster:
    def __init__(self, plan: ClusterPlan, store: ObjectStore, quotas: Quotas, seed: int) -> None:
        self.plan = plan
        self.store = store
        self.random = random.Random(f"{seed}/{plan.name}")
        self.series: dict[Series, list[NodeState]] = {}
        self.nodes: dict[str, NodeState] = {}
        # The pods that come and go.
        self.jobs: list[RunningPod] = []
        self.services: list[RunningPod] = []
        self._pod_quota = quotas.pods[plan]
        self._serial = self.random.getrandbits(24)
        for each in plan.series:
            self.series[each] = [self._add_node(each, at) for at in range(quotas.nodes[each])]

    @property
    def pods_wanted(self) -> int:
        return self._pod_quota - len(self.store.collections["pods"].entries)

    def node_objects(self, nodes: Sequence[NodeState]) -> list[Json]:
        return [found for node in nodes if (found := self.store.get("nodes", node.name))]

    def put(self, given: Json, age: timedelta) -> Json:
        """Stores it as made that long ago, under a uid that is the same in every run."""
        uid = objects.stable_uid(self.plan.name, given["kind"], given["metadata"]["name"])
        origin = {"uid": uid, "creationTimestamp": ago(age)}
        return self.store.put(given | {"metadata": given["metadata"] | origin})

    def start(
        self, workload: Workload, node: NodeState, created: str, annotations: Labels | None = None
    ) -> RunningPod | None:
        """None when it does not fit."""
        if (cards := node.fit(workload)) is None:
            return None
        node.take(workload, cards)
        annotations = node.hami_annotation(workload, cards) if cards else annotations
        return RunningPod(
            self.bind(workload, node.name, created, annotations), workload, node, cards
        )

    def bind(
        self, workload: Workload, node_name: str, created: str, annotations: Labels | None = None
    ) -> str:
        name, digits = self.pod_name(workload), f"{self.random.getrandbits(128):032x}"
        uid = f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
        text = msgspec.json.encode(annotations) if annotations else b"{}"
        self.store.put_entry("pods", Replica(workload.form, name, uid, node_name, created, text))
        return name

    def stop(self, pod: RunningPod) -> None:
        """Raises KeyError if someone else has deleted it."""
        pod.node.release(pod.workload, pod.cards)
        self.store.delete("pods", pod.name, pod.workload.namespace)

    def pod_name(self, workload: Workload) -> str:
        # An odd step visits every suffix before it repeats one.
        self._serial = (self._serial + 0x9E3779B) % 16**7
        return f"{workload.name}-{self._serial:07x}"

    def _add_node(self, series: Series, index: int) -> NodeState:
        machine, role, zones = series.machine, series.role(index), self.plan.zones
        network = (*CONFIGURED, *CHILDREN, TRAINING).index(self.plan) + 1
        subnet, host = divmod(len(self.nodes), 240)
        manifest = machine.node(
            f"{machine.name}-{index + 1:03}",
            zones[index % len(zones)],
            f"10.{network}.{subnet}.{host + 10}",
            ready=_READINESS.get(role, True),
            failed_card=role is Role.FAILED_CARD,
        )
        _mark_unusable(manifest["spec"], role)
        _add_warning(manifest, role)
        self.put(manifest, timedelta(hours=self.random.randrange(24 * 10, 24 * 200)))
        node = self.nodes[manifest["metadata"]["name"]] = NodeState(manifest, machine, role)
        return node


def ago(age: timedelta) -> str:
    return objects.timestamp(datetime.now(UTC) - age)


def _add_warning(node: Json, role: Role) -> None:
    if role is Role.REPORTS_FAULT:
        fault = objects.condition("GpuMemWatch", True, "GpuMemWatchIsNotHealthy", "ECC errors")
        node["status"]["conditions"].append(fault)
    if role is Role.LEAVING:
        node["spec"].setdefault("taints", []).append(
            objects.taint("ToBeDeletedByClusterAutoscaler")
        )


def _mark_unusable(spec: Json, role: Role) -> None:
    if role is Role.CORDONED:
        spec["unschedulable"] = True
    if role in _TAINTS:
        spec.setdefault("taints", []).append(objects.taint(f"node.kubernetes.io/{_TAINTS[role]}"))
