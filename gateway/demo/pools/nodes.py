"""Kubernetes nodes as the pool backend sees and prints them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gateway.demo.objects import Json
from resolvers.model.quantity import ONE, parse_quantity

_REGISTER = "hami.io/node-nvidia-register"
_ALLOCATED = "hami.io/vgpu-devices-allocated"
_WHOLE_CARD_PERCENT = 100


class Card(NamedTuple):
    uuid: str
    slots: int
    memory_mib: int
    core_percent: int
    model: str


class Share(NamedTuple):
    memory_mib: int
    core_percent: int


class BackendNode:
    def __init__(self, node: Json) -> None:
        self._node = node
        metadata, status = node["metadata"], node.get("status", {})
        capacity = status.get("capacity", {})
        self.name: str = metadata["name"]
        self.offered: bool = metadata.get("labels", {}).get("gpu") == "on"
        addresses = status.get("addresses", ())
        self.ip: str = next((a["address"] for a in addresses if a["type"] == "InternalIP"), "")
        self.cores = _whole(capacity, "cpu")
        self.memory = _whole(capacity, "memory")
        self.allocatable_memory = _whole(status.get("allocatable", {}), "memory")
        self.disk = _whole(capacity, "ephemeral-storage")
        self.cards = _cards(metadata.get("annotations", {}).get(_REGISTER, ""))

    def as_available(self) -> Json:
        card_memory = self.cards[0].memory_mib * 2**20 if self.cards else 0
        names = {"nodeName": self.name, "nodeIp": self.ip}
        return names | {"gpuMemory": str(card_memory)} | _sizes([self])

    def as_detail(self, row_id: int, pods: Iterable[Json]) -> Json:
        conditions = self._node.get("status", {}).get("conditions", ())
        created = self._node["metadata"].get("creationTimestamp", "")
        return {
            "nodeId": str(row_id),
            "uid": self._node["metadata"].get("uid", ""),
            "name": self.name,
            "ip": self.ip,
            "isSchedulable": not self._node.get("spec", {}).get("unschedulable"),
            "isReady": any((c["type"], c["status"]) == ("Ready", "True") for c in conditions),
            "creationTimestamp": created.replace("T", " ").removesuffix("Z"),
            "cpuCores": str(self.cores),
            "totalMemory": str(self.memory),
            "diskSize": str(self.disk),
            **self._gpu_figures(pods),
            **self._system(),
        }

    def _gpu_figures(self, pods: Iterable[Json]) -> Json:
        by_card = _shares_by_card(pods) if self.cards else {}
        shares = [share for card in self.cards for share in by_card.get(card.uuid, ())]
        return {
            "cardCnt": len(self.cards),
            "type": list(dict.fromkeys(card.model for card in self.cards)),
            "vgpuTotal": sum(card.slots for card in self.cards),
            "vgpuUsed": len(shares),
            "coreTotal": sum(card.core_percent for card in self.cards),
            "coreUsed": sum(share.core_percent or _WHOLE_CARD_PERCENT for share in shares),
            "memoryTotal": sum(card.memory_mib for card in self.cards),
            "memoryUsed": sum(share.memory_mib for share in shares),
        }

    def _system(self) -> Json:
        info = self._node.get("status", {}).get("nodeInfo", {})
        copied = ("osImage", "kernelVersion", "containerRuntimeVersion", "kubeletVersion")
        return {key: info.get(key, "") for key in (*copied, "kubeProxyVersion")} | {
            "operatingSystem": info.get("operatingSystem", "").capitalize(),
            "architecture": info.get("architecture", "").upper(),
        }


def pool_sums(nodes: Sequence[BackendNode]) -> Json:
    return _sizes(nodes) | {"availableMemory": str(sum(n.allocatable_memory for n in nodes))}


def _sizes(nodes: Sequence[BackendNode]) -> Json:
    return {
        "cpuCores": str(sum(node.cores for node in nodes)),
        "gpuNum": str(sum(len(node.cards) for node in nodes)),
        "totalMemory": str(sum(node.memory for node in nodes)),
        "diskSize": str(sum(node.disk for node in nodes)),
    }


def _whole(amounts: Json, resource: str) -> int:
    return parse_quantity(amounts.get(resource, 0)) // ONE


def _cards(registration: str) -> list[Card]:
    # The backend predates the JSON form that HAMi writes from 2.8, and finds no cards in it.
    if registration.startswith("["):
        return []
    records = (record.split(",") for record in registration.split(":") if record)
    return [Card(r[0], int(r[1]), int(r[2]), int(r[3]), r[4]) for r in records]


def _shares_by_card(pods: Iterable[Json]) -> dict[str, list[Share]]:
    shares = defaultdict(list)
    for pod in pods:
        if pod.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            continue
        text = pod["metadata"].get("annotations", {}).get(_ALLOCATED, "")
        for record in filter(None, text.replace(";", ":").split(":")):
            uuid, _, memory, cores = record.split(",")[:4]
            shares[uuid.partition("[")[0]].append(Share(int(memory), int(cores)))
    return shares
