"""GPU resources by name, and records of a node's cards."""

import re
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


class GpuAllocation(Enum):
    DEVICE_PLUGIN = "DEVICE_PLUGIN"
    DRA = "DRA"
    BOTH = "BOTH"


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


class DraTotals(Struct, frozen=True, gc=False):
    """The cards that a node publishes through DRA."""

    # With and without the devices that are tainted or unhealthy.
    advertised: float
    offered: float
    used: float
    free: float
    idle_cards: int


class GpuLayout(Struct, frozen=True, gc=False):
    """What a node's labels, annotations and capacity say of its GPUs."""

    # The name of the scheme that claims the node. Empty if none does, or several.
    scheme: str = ""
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
    # Where the scheme knows them one by one.
    cards: tuple[GpuCard, ...] = ()
    # Cards that the labels promise; more than `card_count` when some have dropped off the bus.
    labelled_count: int | None = None
    problem: str | None = None
    # None where nothing hands its cards out.
    allocation: GpuAllocation | None = None
    dra: DraTotals | None = None

    @property
    def hands_out_whole_cards(self) -> bool:
        return self.sharing is GpuSharing.NONE and self.whole_resource in WHOLE_CARD_RESOURCES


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
    allocation: GpuAllocation | None


class GpuRequest(Struct, frozen=True):
    count: int = 0
    # What `count` is in. None is whole cards, under whatever name a node has for them.
    resource: str | None = None
    # HAMi's per-card settings, by resource name. Empty for whole cards.
    share: dict[str, int] = {}
