"""What is free on each node, so that no simulated pod is bound where it would not fit."""

from collections import Counter
from collections.abc import Mapping, Sequence

from gateway.demo.fleet.machines import Machine, card_id
from gateway.demo.fleet.plan import Role
from gateway.demo.fleet.workloads import Workload
from gateway.demo.kubernetes.fitting import amounts
from gateway.demo.objects import GPU, Json


class NodeState:
    def __init__(self, node: Json, machine: Machine, role: Role) -> None:
        self.name: str = node["metadata"]["name"]
        self.machine = machine
        self.role = role
        # Allocatable less the pods' requests. Reservations hold `reserved` of it.
        self.unrequested = amounts(node["status"]["allocatable"])
        self.reserved = Counter[str]()
        healthy = range(machine.hami_cards - (role is Role.FAILED_CARD))
        self._card_ids = [card_id(self.name, index) for index in healthy]
        self._card_percent = [100 for _ in healthy]

    def has(self, wanted: Mapping[str, int]) -> bool:
        return all(
            self.unrequested[name] - self.reserved[name] >= size for name, size in wanted.items()
        )

    def fit(self, workload: Workload) -> Sequence[int] | None:
        """The HAMi cards that it would take, if any. None when it does not fit."""
        if not self.has(workload.footprint):
            return None
        if not (share := _share(workload)):
            return ()
        count = int(workload.devices[GPU])
        cards = [index for index, free in enumerate(self._card_percent) if free >= share]
        return cards[:count] if len(cards) >= count else None

    def take(self, workload: Workload, cards: Sequence[int], times: int = 1) -> None:
        for name, size in workload.footprint.items():
            self.unrequested[name] -= size * times
        for index in cards:
            self._card_percent[index] -= _share(workload) * times

    def release(self, workload: Workload, cards: Sequence[int]) -> None:
        self.take(workload, cards, -1)

    def hami_annotation(self, workload: Workload, cards: Sequence[int]) -> dict[str, str]:
        mib = self.machine.card_mib * workload.card_memory // 100
        shares = (f"{self._card_ids[index]},NVIDIA,{mib},{workload.card_cores}:" for index in cards)
        return {"hami.io/vgpu-devices-allocated": f"{''.join(shares)};"}


def _share(workload: Workload) -> int:
    return max(workload.card_memory, workload.card_cores)
