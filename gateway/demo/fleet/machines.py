"""The kinds of machine in the fleet, each advertising its GPUs in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec

from gateway.demo import objects
from gateway.demo.fleet import workloads
from gateway.demo.fleet.workloads import AMD_GPU, Workload
from gateway.demo.objects import GPU, Json, Labels

_HAMI_SLOTS = 10


@dataclass(frozen=True, eq=False)
class Machine:
    name: str
    instance_type: str
    cores: int
    memory_gib: int
    hourly_price: float
    jobs: Sequence[Workload] = ()
    labels: Labels = field(default_factory=dict)
    devices: dict[str, int] = field(default_factory=dict)
    taint: str | None = None
    # The form of its HAMi registration.
    hami: Literal["csv", "json"] | None = None
    # The cards that NVIDIA's DRA driver publishes.
    dra_cards: int = 0

    @property
    def has_gpus(self) -> bool:
        return bool(self.labels)

    @property
    def hami_cards(self) -> int:
        return self.devices[GPU] // _HAMI_SLOTS if self.hami else 0

    @property
    def card_mib(self) -> int:
        return int(self.labels["nvidia.com/gpu.memory"])

    def node(
        self, name: str, zone: str, ip: str, *, ready: bool | None = True, failed_card: bool = False
    ) -> Json:
        """It is the last card that fails."""
        lost = (_HAMI_SLOTS if self.hami else 1) if failed_card else 0
        place = {
            "topology.kubernetes.io/zone": zone,
            "node.kubernetes.io/instance-type": self.instance_type,
        }
        return objects.node(
            name,
            cpu=self.cores,
            memory=f"{self.memory_gib}Gi",
            resources=self.devices,
            allocatable={
                "cpu": f"{self.cores * 1000 - 500}m",
                "memory": f"{self.memory_gib - 4}Gi",
                **{resource: count - lost for resource, count in self.devices.items()},
            },
            labels={**place, **self.labels, **({"gpu": "on"} if self.hami else {})},
            annotations=self._registration(name, failed_card),
            taints=[objects.taint(self.taint, "present")] if self.taint else [],
            ready=ready,
            ip=ip,
            provider_id=f"sim://{zone}/{name}",
        )

    def _registration(self, node: str, failed_card: bool) -> Labels:
        if not self.hami:
            return {}
        cards = [
            {
                "id": card_id(node, index),
                "count": _HAMI_SLOTS,
                "devmem": self.card_mib,
                "devcore": 100,
                "type": self.labels["nvidia.com/gpu.product"].replace("-", " ", 1),
                "numa": 0,
                "health": not (failed_card and index == self.hami_cards - 1),
                "index": index,
                "mode": "hami-core",
            }
            for index in range(self.hami_cards)
        ]
        encode = _as_csv if self.hami == "csv" else _as_json
        return {"hami.io/node-nvidia-register": encode(cards)}


def card_id(node: str, index: int) -> str:
    return f"GPU-{objects.stable_uid(node, str(index))}"


def _as_csv(cards: list[Json]) -> str:
    spelled = (card | {"type": f"NVIDIA-{card['type']}"} for card in cards)
    rows = (card | {"health": str(card["health"]).lower()} for card in spelled)
    return "".join(",".join(map(str, row.values())) + ":" for row in rows)


def _as_json(cards: list[Json]) -> str:
    without_zeros = [{key: value for key, value in card.items() if value} for card in cards]
    return msgspec.json.encode(without_zeros).decode()


def _discovered(product: str, count: int, mib: int) -> dict[str, str]:
    """The labels of NVIDIA's GPU feature discovery."""
    facts = {"present": "true", "product": product, "count": count, "memory": mib}
    return {f"nvidia.com/gpu.{key}": str(value) for key, value in facts.items()}


def _whole(name: str, product: str, mib: int, price: float) -> Machine:
    labels = _discovered(product, 8, mib)
    return Machine(name, f"gpu-8x-{name}", 128, 2048, price, workloads.TRAINING, labels, {GPU: 8})


def _hami(
    name: str, product: str, cards: int, mib: int, price: float, form: Literal["csv", "json"]
) -> Machine:
    size = f"gpu-{cards}x-{name}", cards * 12, cards * 96, price
    labels, devices = _discovered(product, cards, mib), {GPU: cards * _HAMI_SLOTS}
    return Machine(name, *size, workloads.HAMI_SHARED, labels, devices, hami=form)


_GKE = "cloud.google.com/gke-"
_KARPENTER = "karpenter.k8s.aws/instance-gpu-"

CPU = Machine("cpu", "general-64", 64, 256, 2.6, workloads.BATCH)
H100 = _whole("h100", "NVIDIA-H100-80GB-HBM3", 81559, 55.0)
H200 = _whole("h200", "NVIDIA-H200", 143771, 63.0)
B200 = _whole("b200", "NVIDIA-B200", 183359, 98.0)
A100 = _hami("a100", "NVIDIA-A100-SXM4-80GB", 8, 81920, 32.0, "csv")
L40S = _hami("l40s", "NVIDIA-L40S", 4, 46068, 10.5, "csv")
V100 = _hami("v100", "Tesla-V100-SXM2-32GB", 8, 32768, 12.0, "csv")
RTX4090 = _hami("rtx4090", "NVIDIA-GeForce-RTX-4090", 4, 24564, 2.8, "json")
A10G = Machine(
    *("a10g", "g5.12xlarge", 48, 192, 5.7, workloads.INFERENCE),
    labels={f"{_KARPENTER}name": "a10g", f"{_KARPENTER}count": "4", f"{_KARPENTER}memory": "24576"},
    devices={GPU: 4},
)
A100_MIG = Machine(
    *("a100-mig", "gpu-4x-a100", 96, 768, 16.0, workloads.MIG_SLICED),
    labels=_discovered("NVIDIA-A100-SXM4-80GB", 4, 81920) | {"nvidia.com/mig.strategy": "mixed"},
    devices={"nvidia.com/mig-1g.10gb": 16, "nvidia.com/mig-3g.40gb": 4},
)
MI300X = Machine(
    *("mi300x", "gpu-8x-mi300x", 128, 2048, 48.0, workloads.AMD_TRAINING),
    labels={"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"},
    devices={AMD_GPU: 8},
    taint=AMD_GPU,
)
# Neither a device plugin nor a DRA driver offers its card.
GH200 = Machine(
    "gh200", "gpu-1x-gh200", 72, 480, 6.5, (), _discovered("NVIDIA-GH200-480GB", 1, 97871)
)
B300 = Machine(
    *("b300", "gpu-8x-b300", 128, 2048, 120.0),
    labels=_discovered("NVIDIA-B300-SXM6-AC", 8, 275040),
    dra_cards=8,
)
B300_WITH_PLUGIN = replace(B300, name="b300-plugin", devices={GPU: 8})
L4 = Machine(
    *("l4", "g2-standard-48", 48, 192, 4.0, workloads.INFERENCE),
    labels={f"{_GKE}accelerator": "nvidia-l4", f"{_GKE}accelerator-count": "4"},
    devices={GPU: 4},
    taint=GPU,
)
T4_SHARED = Machine(
    *("t4", "n1-standard-32", 32, 120, 2.2, workloads.TIME_SLICED),
    labels={
        f"{_GKE}accelerator": "nvidia-tesla-t4",
        f"{_GKE}gpu-sharing-strategy": "time-sharing",
        f"{_GKE}max-shared-clients-per-gpu": "4",
    },
    devices={GPU: 8},
    taint=GPU,
)
