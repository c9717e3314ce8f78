"""The ways of handing out GPUs. To add one, write its Scheme and list it here."""

from collections.abc import Mapping
from itertools import filterfalse

from msgspec.structs import replace

from resolvers.capacity.gpu.amd_partitions import AmdPartitions
from resolvers.capacity.gpu.device_plugin import DevicePlugin
from resolvers.capacity.gpu.dra import Dra
from resolvers.capacity.gpu.evidence import not_counted
from resolvers.capacity.gpu.hami import Hami, HamiAmd
from resolvers.capacity.gpu.koordinator import Koordinator
from resolvers.capacity.gpu.labels import (
    labelled_layout,
)
from resolvers.capacity.gpu.mig import Mig
from resolvers.capacity.gpu.scheme import NodeFacts, Scheme
from resolvers.capacity.gpu.time_slicing import TimeSlicing
from resolvers.capacity.gpu.units import WHOLE_CARDS, cards_by_weight, kai_cards
from resolvers.capacity.gpu.unrecognised import Unrecognised
from resolvers.capacity.gpu.vgpu import Vgpu
from resolvers.core.sharing import shared_cache
from resolvers.model.gpu import (
    KOORDINATOR_PERCENTS,
    KOORDINATOR_SHARED,
    WHOLE_CARD_RESOURCES,
    Allocator,
    CardShare,
    GpuAllocation,
    GpuLayout,
    is_gpu_resource,
)
from resolvers.model.gpu_models import nominal_gibibytes

SCHEMES: dict[str, Scheme] = {
    each.name: each
    for each in (
        Hami(),
        HamiAmd(),
        Mig(),
        Vgpu(),
        AmdPartitions(),
        TimeSlicing(),
        DevicePlugin(),
        Koordinator(),
        Dra(),
    )
}

_UNRECOGNISED = Unrecognised()
_SIZED_ANYWHERE = {*WHOLE_CARD_RESOURCES, *KOORDINATOR_PERCENTS, KOORDINATOR_SHARED}
# Far beyond any machine, and small enough for a fleet's sum to be a GraphQL Int.
_MOST_CARDS = 10_000
_GIB = 2**30


def scheme_of(layout: GpuLayout) -> Scheme:
    return SCHEMES.get(layout.scheme, _UNRECOGNISED)


def names_cards(resource: str) -> bool:
    """Whether a pod that asks for it asks for accelerators, on whichever node."""
    return is_gpu_resource(resource) or any(resource in each.resources for each in SCHEMES.values())


@shared_cache(maxsize=1024)
def card_resources(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(filter(names_cards, names))


def gpu_layout(node: NodeFacts) -> GpuLayout | None:
    """None for a node that shows no sign of a GPU."""
    base = labelled_layout(node.labels)
    claims = _claims(node, base)
    if (layout := claims[0] if claims else _UNRECOGNISED.recognise(node, base)) is None:
        return None
    if len(claims) > 1:
        layout = not_counted(base, f"both {' and '.join(e.scheme for e in claims)} hand them out")
    elif (layout.card_count or 0) > _MOST_CARDS:
        layout = not_counted(base, "it advertises more cards than any machine holds")
    elif unlisted := next(filterfalse(names_cards, layout.weights), None):
        layout = not_counted(base, f"the scheme {layout.scheme} does not list {unlisted}")
    if layout.card_count or any(n and is_gpu_resource(name) for name, n in node.capacity.items()):
        layout = replace(layout, allocation=GpuAllocation.DEVICE_PLUGIN)
    return with_nominal_memory(layout)


def with_nominal_memory(layout: GpuLayout) -> GpuLayout:
    if layout.memory_per_card or layout.cards_differ:
        return layout
    if size := nominal_gibibytes(layout.product or ""):
        return replace(layout, memory_per_card=size * _GIB)
    return layout


def _claims(node: NodeFacts, base: GpuLayout) -> list[GpuLayout]:
    found = {s: layout for s in SCHEMES.values() if (layout := s.recognise(node, base))}
    overridden = {name for scheme in found for name in scheme.overrides}
    return [replace(each, scheme=s.name) for s, each in found.items() if s.name not in overridden]


def cards_requested(
    amounts: Mapping[str, int], layout: GpuLayout | None, shares: tuple[CardShare, ...] = ()
) -> float | None:
    """Physical cards that a request takes on a node, or with no layout, on any node."""
    whole, names = layout and layout.whole_resource, card_resources(tuple(amounts))
    asked = {name: n for name, n in amounts.items() if n and (name in names or name == whole)}
    if not asked and not shares:
        return 0.0
    if layout is None and shares and shares[0].allocator is Allocator.KAI:
        return kai_cards(shares, None)
    if layout is None:
        # Any other name may make it a share, whose size depends on the node.
        is_sized = asked.keys() <= _SIZED_ANYWHERE
        return cards_by_weight(asked, WHOLE_CARDS, None) if is_sized else None
    return None if layout.card_count is None else scheme_of(layout).charge(layout, asked, shares)
