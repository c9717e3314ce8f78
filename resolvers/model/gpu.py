"""How a node hands out its GPUs, and how many cards a request comes to."""

import re
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache

from msgspec import Struct

MIB = 2**20
# GraphQL's. A count that no real node reaches is shown as this, rather than failing its field.
LARGEST_INT = 2**31 - 1
NVIDIA_GPU = "nvidia.com/gpu"
WHOLE_CARD_RESOURCES = (NVIDIA_GPU, "amd.com/gpu")
SHARED_GPU = "nvidia.com/gpu.shared"
MIG_PREFIX = "nvidia.com/mig-"

# HAMi reads these per card. No node advertises them.
HAMI_MEMORY = "nvidia.com/gpumem"
HAMI_MEMORY_PERCENT = "nvidia.com/gpumem-percentage"
HAMI_CORES = "nvidia.com/gpucores"
HAMI_RESOURCES = frozenset({HAMI_MEMORY, HAMI_MEMORY_PERCENT, HAMI_CORES, "nvidia.com/priority"})

# Koordinator offers the same cards again under these names; 100 is one card.
KOORDINATOR_GPU = "koordinator.sh/gpu"
KOORDINATOR_CORE = "koordinator.sh/gpu-core"
KOORDINATOR_RATIO = "koordinator.sh/gpu-memory-ratio"
KOORDINATOR_MEMORY = "koordinator.sh/gpu-memory"
KOORDINATOR_SHARED = "koordinator.sh/gpu.shared"
KOORDINATOR_PERCENTS = (KOORDINATOR_CORE, KOORDINATOR_RATIO, KOORDINATOR_GPU)

_WHOLE_CARDS = dict.fromkeys(WHOLE_CARD_RESOURCES, 1.0)
_SIZED_ANYWHERE = {*WHOLE_CARD_RESOURCES, *KOORDINATOR_PERCENTS, KOORDINATOR_SHARED}
# People name the networks between GPUs after them, and the name becomes a resource's.
_NETWORK = re.compile(r"^networking\.|rdma|gpudirect|sriov[-_]?net|[-_/]nic")


@lru_cache(maxsize=1024)
def is_gpu_resource(name: str) -> bool:
    if _NETWORK.search(name):
        return False
    return "gpu" in name or name.startswith(MIG_PREFIX) or name.endswith("/vcuda-core")


class GpuSharing(Enum):
    NONE = "NONE"
    HAMI = "HAMI"
    TIME_SLICING = "TIME_SLICING"
    MPS = "MPS"
    MIG = "MIG"


class GpuCard(Struct, frozen=True, gc=False):
    uuid: str
    healthy: bool
    shares_total: int
    memory_total: int
    core_percent_total: int
    shares_used: int = 0
    memory_used: int = 0
    core_percent_used: int = 0

    def fraction(self, memory: int, cores: int) -> float:
        """The part of this card that so much memory and compute take: the larger, at most 1."""
        by_memory = memory / self.memory_total if self.memory_total else 0.0
        by_cores = cores / self.core_percent_total if self.core_percent_total else 0.0
        return min(1.0, max(by_memory, by_cores))

    @property
    def used(self) -> float:
        if self.shares_used and self.shares_used >= self.shares_total:
            return 1.0
        return self.fraction(self.memory_used, self.core_percent_used)


class CardShare(Struct, frozen=True, gc=False):
    """What HAMi gave one container on one card."""

    uuid: str
    memory: int
    core_percent: int


class GpuLayout(Struct, frozen=True, gc=False):
    """What a node's labels, annotations and capacity say of its GPUs."""

    sharing: GpuSharing = GpuSharing.NONE
    model: str | None = None
    product: str | None = None
    memory_per_card: int | None = None
    # Physical cards behind status.capacity. None when they cannot be counted, see `problem`.
    card_count: float | None = None
    # The part of a card that one unit of each advertised resource is.
    weights: dict[str, float] = {}
    # The resource to ask for to get a whole card, if there is one.
    whole_resource: str | None = None
    hami_cards: tuple[GpuCard, ...] = ()
    # Cards that the labels promise; more than `card_count` when some have dropped off the bus.
    labelled_count: int | None = None
    problem: str | None = None

    @property
    def hands_out_whole_cards(self) -> bool:
        return self.sharing is GpuSharing.NONE and self.whole_resource in WHOLE_CARD_RESOURCES

    def counts(self, resource: str) -> bool:
        """Whether what pods take under this name shows in the node's cards."""
        if self.hami_cards:
            return resource == NVIDIA_GPU or resource in HAMI_RESOURCES
        known = resource in self.weights or resource in WHOLE_CARD_RESOURCES
        return known or resource.startswith(KOORDINATOR_GPU)


class GpuResource(Struct, frozen=True, gc=False):
    name: str
    allocatable: int
    requested: int


class NodeGpu(Struct, frozen=True, gc=False):
    model: str | None
    product: str | None
    sharing: GpuSharing
    memory_per_card: int | None
    resources: tuple[GpuResource, ...] | None
    cards: tuple[GpuCard, ...] | None


def cards_requested(
    amounts: Mapping[str, int], layout: GpuLayout | None, shares: tuple[CardShare, ...] = ()
) -> float | None:
    """Physical cards that a request takes on a node, or with no layout, on any node."""
    asked = {name: amount for name, amount in amounts.items() if amount and is_gpu_resource(name)}
    if not asked and not shares:
        return 0.0
    if layout is None:
        # Any other name may make it a share, whose size depends on the node.
        return _by_weight(asked, _WHOLE_CARDS, None) if asked.keys() <= _SIZED_ANYWHERE else None
    if layout.hami_cards:
        return _hami_cards(asked, layout.hami_cards, shares)
    if layout.card_count is None:
        return None
    weights = _WHOLE_CARDS | layout.weights
    return _by_weight(asked, weights, layout.memory_per_card) or None


def _by_weight(
    asked: Mapping[str, int], weights: Mapping[str, float], card_memory: int | None
) -> float:
    """Koordinator's names and the vendor's describe the same cards, so the largest counts."""
    by_percent = max([asked.get(name, 0) for name in KOORDINATOR_PERCENTS]) / 100
    by_memory = asked.get(KOORDINATOR_MEMORY, 0) / card_memory if card_memory else 0.0
    by_units = [
        amount * weights.get(name, 0.0)
        for name, amount in asked.items()
        if name not in KOORDINATOR_PERCENTS
    ]
    return max(by_percent, by_memory, sum(by_units))


def _hami_cards(
    asked: Mapping[str, int], cards: tuple[GpuCard, ...], shares: tuple[CardShare, ...]
) -> float:
    if shares:
        by_uuid = {card.uuid: card for card in cards}
        return sum(
            by_uuid.get(share.uuid, cards[0]).fraction(share.memory, share.core_percent)
            for share in shares
        )
    memory = hami_memory(asked, cards[0])
    return asked.get(NVIDIA_GPU, 0) * cards[0].fraction(memory, asked.get(HAMI_CORES, 0))


def hami_memory(amounts: Mapping[str, int], card: GpuCard) -> int:
    """Bytes that a request takes on each of its cards. Naming none takes the whole card's."""
    if mebibytes := amounts.get(HAMI_MEMORY):
        return mebibytes * MIB
    return card.memory_total * (amounts.get(HAMI_MEMORY_PERCENT) or 100) // 100
