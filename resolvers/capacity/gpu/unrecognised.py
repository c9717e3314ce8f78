"""Nodes that show signs of an accelerator, and that no scheme claims."""

from msgspec.structs import replace

from resolvers.capacity.gpu.labels import names_a_gpu
from resolvers.capacity.gpu.scheme import NodeFacts, Scheme
from resolvers.model.gpu import WHOLE_CARD_RESOURCES, GpuLayout, is_gpu_resource


class Unrecognised(Scheme):
    name = ""

    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        labels, capacity = node.labels, node.capacity
        if foreign := sorted(name for name in capacity if capacity[name] and is_gpu_resource(name)):
            return replace(base, problem=f"it advertises them as {', '.join(foreign)}")
        if not (base.labelled_count or names_a_gpu(labels)):
            return None
        has_stopped = any(name in capacity for name in WHOLE_CARD_RESOURCES)
        if has_stopped and base.labelled_count:
            return replace(base, card_count=0.0)
        return replace(base, problem="its labels name a GPU, but it advertises no GPU resource")
