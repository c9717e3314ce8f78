"""A vendor's device plugin, which advertises one unit for each card."""

from msgspec.structs import replace

from resolvers.capacity.gpu.scheme import NodeFacts, Scheme
from resolvers.capacity.gpu.units import cards_in
from resolvers.model.gpu import KOORDINATOR_MEMORY, WHOLE_CARD_RESOURCES, GpuLayout
from resolvers.model.resources import Amounts


class DevicePlugin(Scheme):
    name = "device plugin"
    overrides = ("Koordinator",)

    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        weights = {name: 1.0 for name in WHOLE_CARD_RESOURCES if node.capacity.get(name)}
        return unshared_layout(base, node.capacity, weights) if weights else None


def unshared_layout(base: GpuLayout, capacity: Amounts, weights: dict[str, float]) -> GpuLayout:
    count = cards_in(capacity, weights)
    pooled_memory = int(capacity.get(KOORDINATOR_MEMORY, 0) // count)
    return replace(
        base,
        memory_per_card=base.memory_per_card or pooled_memory or None,
        card_count=count,
        weights=weights,
        whole_resource=next(iter(weights)),
    )
