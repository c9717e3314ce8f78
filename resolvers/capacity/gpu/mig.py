"""NVIDIA's MIG, which partitions cards into slices, by its `mixed` and `single` strategies."""

import re
from math import ceil

from msgspec.structs import replace

from resolvers.capacity.gpu.labels import (
    CLOUD_COUNT_LABELS,
    CLOUD_MEMORY_LABELS,
    GKE,
    Labels,
    number,
    replicas_of,
)
from resolvers.capacity.gpu.scheme import NodeFacts, Scheme, unused_cards
from resolvers.capacity.gpu.units import cards_in
from resolvers.model.gpu import (
    MIB,
    MIG_PREFIX,
    NVIDIA_GPU,
    SHARED_GPU,
    GpuLayout,
    GpuSharing,
)
from resolvers.model.gpu_models import nominal_gibibytes
from resolvers.model.resources import Amounts

# As in 3g.40gb, or 1c.3g.40gb for one of the compute instances that it is split into.
_MIG_PROFILE = re.compile(r"(?:(?P<compute>[1-9])c\.)?(?P<slices>[1-9])g\.(?P<gb>[1-9]\d{0,3})gb")
_FOUR_SLICE_MODELS = ("A30", "RTX PRO 6000")


class Mig(Scheme):
    name = "MIG"
    overrides = ("time slicing", "device plugin", "Koordinator")

    def recognise(self, node: NodeFacts, base: GpuLayout) -> GpuLayout | None:
        labels, capacity = node.labels, node.capacity
        return _mig_mixed(base, labels, capacity) or _mig_single(base, labels, capacity)

    def idle_cards(
        self, layout: GpuLayout, offered: Amounts, requests: list[Amounts], sizes: list[float]
    ) -> int:
        """A card that is partitioned is not whole, even when nothing runs on it."""
        whole = layout.whole_resource
        return unused_cards(layout, whole, offered, requests) if whole else 0


def _mig_size(profile: re.Match[str], card: GpuLayout) -> tuple[float, int]:
    """The part of a card that one unit of this profile is, and how many a card holds."""
    card_slices = 4 if card.model in _FOUR_SLICE_MODELS else 7
    slices = int(profile["slices"])
    compute = min(slices, int(profile["compute"] or slices))
    instances = card_slices // slices
    if gibibytes := nominal_gibibytes(card.product or ""):
        # A profile with double memory fits four times, not seven.
        instances = min(instances, round(gibibytes / int(profile["gb"])))
    return min(1, compute / card_slices), max(1, instances) * (slices // compute)


def _mig_mixed(base: GpuLayout, labels: Labels, capacity: Amounts) -> GpuLayout | None:
    weights, fewest_cards = {}, []
    for name, amount in capacity.items():
        # The kubelet keeps the profiles of an earlier partitioning, at zero.
        if amount and name.startswith(MIG_PREFIX) and (profile := _MIG_PROFILE.search(name)):
            replicas = number(labels, f"{name.removesuffix('.shared')}.replicas") or 1
            part, per_card = _mig_size(profile, base)
            weights[name] = part / replicas
            fewest_cards.append(amount / replicas / per_card)
    if not weights:
        return None
    partitioned = ceil(max(cards_in(capacity, weights), *fewest_cards))
    replicas = replicas_of(labels) or 1
    unpartitioned = {name: 1 / replicas for name in (NVIDIA_GPU, SHARED_GPU) if capacity.get(name)}
    at_least = partitioned + ceil(cards_in(capacity, unpartitioned))
    weights |= unpartitioned
    labelled = base.labelled_count or 0
    return replace(
        base,
        sharing=GpuSharing.MIG,
        card_count=float(labelled if labelled >= cards_in(capacity, weights) else at_least),
        weights=weights,
        whole_resource=NVIDIA_GPU if unpartitioned.get(NVIDIA_GPU) == 1 else None,
    )


def _mig_single(base: GpuLayout, labels: Labels, capacity: Amounts) -> GpuLayout | None:
    """Here `nvidia.com/gpu` and its count and memory labels all describe slices."""
    partition = (base.product or "").partition("-MIG-")[2]
    profile = _MIG_PROFILE.search(partition or labels.get(f"{GKE}gpu-partition-size", ""))
    resource = SHARED_GPU if capacity.get(SHARED_GPU) else NVIDIA_GPU
    if profile is None or resource not in capacity:
        return None
    (part, per_card), replicas = _mig_size(profile, base), replicas_of(labels) or 1
    advertised = ceil(capacity[resource] / replicas / per_card)
    by_cloud = number(labels, *CLOUD_COUNT_LABELS)
    mebibytes = number(labels, *CLOUD_MEMORY_LABELS)
    return replace(
        base,
        sharing=GpuSharing.MIG,
        memory_per_card=mebibytes and mebibytes * MIB,
        card_count=float(advertised and (by_cloud or advertised)),
        weights={resource: part / replicas},
        labelled_count=by_cloud or ceil((base.labelled_count or 0) / per_card) or None,
    )
