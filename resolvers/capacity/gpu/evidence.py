"""Checks of a count against the node's labels, for schemes that only divide up a resource."""

from msgspec.structs import replace

from resolvers.capacity.gpu.labels import CLOUD_COUNT_LABELS, Labels, number
from resolvers.model.gpu import MIB, GpuLayout
from resolvers.model.gpu_hardware import PARTIAL_CARD_INSTANCE_TYPES
from resolvers.model.gpu_models import hardware_of, nominal_gibibytes, vgpu_gibibytes

# Partitions and vGPUs have at most half of a card's memory, and drivers keep far less than that.
_LEAST_OF_NOMINAL = 0.7


def checked(layout: GpuLayout, labels: Labels) -> GpuLayout:
    """As it is, or with no count where the labels contradict it."""
    problem = (
        _more_than_labelled(layout, labels)
        or _less_than_a_card(layout)
        or _on_part_of_a_card(layout, labels)
    )
    return not_counted(layout, problem) if problem else layout


def not_counted(layout: GpuLayout, problem: str) -> GpuLayout:
    return replace(layout, card_count=None, weights={}, whole_resource=None, problem=problem)


def _more_than_labelled(layout: GpuLayout, labels: Labels) -> str | None:
    cards, labelled = layout.card_count or 0, layout.labelled_count
    # GPU feature discovery counts only one of a machine's models, so it may miss a few cards.
    if labelled and cards >= 2 * labelled:
        return f"its resources make {cards:g} cards, but its labels say {labelled:g}"
    if (by_cloud := number(labels, *CLOUD_COUNT_LABELS)) and cards > by_cloud:
        return f"its resources make {cards:g} cards, but its cloud's label says {by_cloud}"
    return None


def _on_part_of_a_card(layout: GpuLayout, labels: Labels) -> str | None:
    """A vGPU's name, where a label gives it, says how large the part is."""
    machine = labels.get("node.kubernetes.io/instance-type", "")
    if PARTIAL_CARD_INSTANCE_TYPES.fullmatch(machine) and not vgpu_gibibytes(layout.product or ""):
        return f"a {machine} has only part of a card, and no label names that vGPU"
    return None


def _less_than_a_card(layout: GpuLayout) -> str | None:
    product, memory = layout.product or "", layout.memory_per_card
    sizes = [each.gibibytes for each in hardware_of(product)]
    least = min(sizes) if sizes else nominal_gibibytes(product)
    if memory and least and memory < _LEAST_OF_NOMINAL * least * 1024 * MIB:
        return (
            f"each has {memory // MIB} MiB and a whole {layout.model} has {least} GiB, so they may"
            " be partitions or vGPUs"
        )
    return None
