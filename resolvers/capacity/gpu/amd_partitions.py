"""AMD's compute partitions, which are recognised but not counted."""

import re

from msgspec.structs import replace

from resolvers.capacity.gpu.scheme import NodeFacts, Scheme
from resolvers.model.gpu import GpuLayout

_AMD_PARTITION_LABELS = ("amd.com/compute-memory-partition", "amd.com/gpu.compute-memory-partition")
# With its `mixed` naming, the device plugin advertises each mode under its own name.
_PARTITIONS = re.compile(r"amd\.com/([a-rt-z]px_nps[0-9])")


class AmdPartitions(Scheme):
    name = "AMD partitions"
    overrides = ("HAMi for AMD", "device plugin", "Koordinator")

    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        """`amd.com/gpu` then counts partitions, and how many a card has differs by model."""
        mode = next(filter(None, map(node.labels.get, _AMD_PARTITION_LABELS)), "spx")
        named = (_PARTITIONS.fullmatch(name) for name, n in sorted(node.capacity.items()) if n)
        mode = next((each[1] for each in named if each), mode)
        has_cards = any(n and name.startswith("amd.com/") for name, n in node.capacity.items())
        if mode.lower().startswith("spx") or not has_cards:
            return None
        return replace(base, memory_per_card=None, problem=f"its cards are partitioned as {mode}")
