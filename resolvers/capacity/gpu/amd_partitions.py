"""AMD's compute partitions, which are recognised but not counted."""

from msgspec.structs import replace

from resolvers.capacity.gpu.scheme import NodeFacts, Scheme
from resolvers.model.gpu import GpuLayout

_AMD_PARTITION_LABELS = ("amd.com/compute-memory-partition", "amd.com/gpu.compute-memory-partition")


class AmdPartitions(Scheme):
    name = "AMD partitions"
    overrides = ("device plugin", "Koordinator")

    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        """`amd.com/gpu` then counts partitions, and how many a card has differs by model."""
        mode = next(filter(None, map(node.labels.get, _AMD_PARTITION_LABELS)), "spx")
        has_cards = any(n and name.startswith("amd.com/") for name, n in node.capacity.items())
        if mode.lower().startswith("spx") or not has_cards:
            return None
        return replace(base, memory_per_card=None, problem=f"its cards are partitioned as {mode}")
