"""Nodes whose cards only Koordinator advertises, as 100 units each."""

from resolvers.capacity.gpu.device_plugin import unshared_layout
from resolvers.capacity.gpu.scheme import NodeFacts, Scheme
from resolvers.model.gpu import KOORDINATOR_PERCENTS, GpuLayout


class Koordinator(Scheme):
    name = "Koordinator"

    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        percent = next((name for name in KOORDINATOR_PERCENTS if node.capacity.get(name)), None)
        return unshared_layout(base, node.capacity, {percent: 0.01}) if percent else None
