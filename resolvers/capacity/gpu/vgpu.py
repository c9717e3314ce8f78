"""NVIDIA's vGPUs: a hypervisor gives the node parts of cards, which it advertises as cards."""

from msgspec.structs import replace

from resolvers.capacity.gpu.evidence import not_counted
from resolvers.capacity.gpu.scheme import NodeFacts, Scheme
from resolvers.capacity.gpu.time_slicing import TimeSlicing
from resolvers.model.gpu import MIB, NVIDIA_GPU, SHARED_GPU, GpuLayout
from resolvers.model.gpu_models import hardware_of, nominal_gibibytes, vgpu_gibibytes
from resolvers.model.resources import Amounts


class Vgpu(Scheme):
    name = "vGPU"
    overrides = ("time slicing", "device plugin", "Koordinator")

    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        product, units = base.product or "", node.capacity.get(NVIDIA_GPU, 0)
        if not (is_part_of_a_card(product) and (units or node.capacity.get(SHARED_GPU))):
            return None
        own, whole = vgpu_gibibytes(product), _card_gibibytes(product)
        if not (own and whole):
            return not_counted(base, f"they are {product} vGPUs, of a card whose size is unknown")
        # Its memory is rightly less than a card's, so that is kept from the checks.
        shared = TimeSlicing().recognise(node, replace(base, memory_per_card=None))
        layout = shared or replace(base, card_count=float(units), weights={NVIDIA_GPU: 1.0})
        layout = replace(layout, memory_per_card=base.memory_per_card or own * 1024 * MIB)
        return layout if layout.card_count is None else _scaled(layout, own / whole)

    def idle_cards(
        self, layout: GpuLayout, offered: Amounts, requests: list[Amounts], sizes: list[float]
    ) -> int:
        return 0


def is_part_of_a_card(product: str) -> bool:
    """A vGPU, unless it is known to have all of its card."""
    own, whole = vgpu_gibibytes(product), _card_gibibytes(product)
    return own is not None and (whole is None or own < whole)


def _card_gibibytes(product: str) -> int | None:
    """The smallest size of a model has no mark in the names of its vGPUs."""
    sizes = [each.gibibytes for each in hardware_of(product)]
    return nominal_gibibytes(product) or min(sizes, default=None)


def _scaled(layout: GpuLayout, part: float) -> GpuLayout:
    return replace(
        layout,
        card_count=round((layout.card_count or 0) * part, 12),
        weights={name: weight * part for name, weight in layout.weights.items()},
        whole_resource=None,
        labelled_count=layout.labelled_count and layout.labelled_count * part,
    )
