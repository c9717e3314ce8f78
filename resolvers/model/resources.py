"""Amounts of resources, and their sums."""

from collections.abc import Iterable, Mapping, Sequence
from math import fsum

from msgspec import Struct

from resolvers.model.gpu import LARGEST_INT

# By resource name, in the scheduler's count: millicores for CPU, else bytes or units.
# They are shared between records, so nothing changes one in place.
Amounts = dict[str, int]

# One node's fraction of a card keeps enough digits for thirds to add up to a whole in a sum.
NODE_GPU_DIGITS = 12
SUM_GPU_DIGITS = 6


def add_amounts(parts: Iterable[Mapping[str, int]]) -> Amounts:
    total: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total.get(name, 0) + amount
    return total


def subtract_amounts(amounts: Mapping[str, int], taken: Mapping[str, int]) -> Amounts:
    """Never below zero, and only for the resources that `amounts` names."""
    return {name: max(0, amount - taken.get(name, 0)) for name, amount in amounts.items()}


def shown_amount(name: str, amount: int) -> float:
    """As kubectl shows it, which differs from the scheduler's count only for CPU."""
    return amount / 1000 if name == "cpu" else float(amount)


def add_gpus(parts: Sequence[float | None]) -> float | None:
    """Skips the parts that cannot be told. None when nothing else holds a card."""
    total = round(fsum(filter(None, parts)), SUM_GPU_DIGITS)
    return None if not total and None in parts else total


class ResourceAmount(Struct, frozen=True, gc=False):
    name: str
    amount: float


class Resources(Struct, frozen=True, gc=False):
    amounts: Amounts
    # Physical cards. None when it cannot be told.
    gpu: float | None
    # Copies from `amounts`, so that the executor reads them as plain attributes.
    cpu: float
    memory: int
    ephemeral_storage: int
    pods: int

    @classmethod
    def of(cls, amounts: Amounts, gpu: float | None) -> "Resources":
        get = amounts.get
        cores, storage = get("cpu", 0) / 1000, get("ephemeral-storage", 0)
        if (pods := get("pods", 0)) > LARGEST_INT:  # A simulated node offers a million slots.
            pods = LARGEST_INT
        return cls(amounts, gpu, cores, get("memory", 0), storage, pods)

    def amount(self, name: str) -> float:
        return shown_amount(name, self.amounts.get(name, 0))

    @property
    def all(self) -> list[ResourceAmount]:
        return [ResourceAmount(name, self.amount(name)) for name in sorted(self.amounts)]


NO_RESOURCES = Resources.of({}, 0.0)


class CpuMemory(Struct, frozen=True, gc=False):
    cpu: float | None = None
    memory: int | None = None


class Capacity(Struct, frozen=True, gc=False):
    """Per resource, total + overcommitted = requested + reserved + free + unavailable."""

    total: Resources
    allocatable: Resources
    requested: Resources | None = None
    reserved: Resources | None = None
    free: Resources | None = None
    unavailable: Resources | None = None
    overcommitted: Resources | None = None
    free_whole_gpus: int | None = None
    uncounted_gpu_nodes: int = 0
    # Its resources' names, and all its figures as `totals` packs them.
    names: tuple[str, ...] = ()
    packed: int = 0

    @classmethod
    def of(
        cls,
        names: tuple[str, ...],
        parts: Sequence[Sequence[int]],
        gpus: Sequence[float | None],
        free_whole_gpus: int | None,
        uncounted_gpu_nodes: int,
        packed: int,
    ) -> "Capacity":
        """`parts` and `gpus` follow the order of the fields: the first two, or all seven."""
        resources = [
            Resources.of(dict(zip(names, part, strict=True)), gpu)
            for part, gpu in zip(parts, gpus, strict=True)
        ]
        return cls(
            *resources,  # type: ignore[arg-type,misc]
            free_whole_gpus=free_whole_gpus,
            uncounted_gpu_nodes=uncounted_gpu_nodes,
            names=names,
            packed=packed,
        )
