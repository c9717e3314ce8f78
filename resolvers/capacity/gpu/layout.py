"""Works out a node's physical cards from the many ways in which they are advertised."""

import re
from collections.abc import Mapping
from math import ceil

from msgspec.structs import replace

from resolvers.capacity.gpu import hami_annotations as hami
from resolvers.model.gpu import (
    KOORDINATOR_MEMORY,
    KOORDINATOR_PERCENTS,
    MIB,
    MIG_PREFIX,
    NVIDIA_GPU,
    SHARED_GPU,
    WHOLE_CARD_RESOURCES,
    GpuLayout,
    GpuSharing,
    is_gpu_resource,
)
from resolvers.model.gpu_models import gpu_model, nominal_gibibytes

Labels = Mapping[str, str]
_Capacity = Mapping[str, int]

_GKE = "cloud.google.com/gke-"
_EKS = ("karpenter.k8s.aws/instance-gpu-", "eks.amazonaws.com/instance-gpu-")
_PRODUCT_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    f"{_GKE}accelerator",
    *(f"{prefix}name" for prefix in _EKS),
    "k8s.amazonaws.com/accelerator",
)
_CLOUD_COUNT_LABELS = (f"{_GKE}accelerator-count", *(f"{prefix}count" for prefix in _EKS))
_CLOUD_MEMORY_LABELS = tuple(f"{prefix}memory" for prefix in _EKS)
_STRATEGIES = {
    "time-slicing": GpuSharing.TIME_SLICING,
    "time-sharing": GpuSharing.TIME_SLICING,
    "mps": GpuSharing.MPS,
}
_AMD_PARTITION_LABELS = ("amd.com/compute-memory-partition", "amd.com/gpu.compute-memory-partition")
# As in 3g.40gb, or 1c.3g.40gb for one of the compute instances that it is split into.
_MIG_PROFILE = re.compile(r"(?:(?P<compute>[1-9])c\.)?(?P<slices>[1-9])g\.(?P<gb>[1-9]\d{0,3})gb")
_FOUR_SLICE_MODELS = ("A30", "RTX PRO 6000")
# Far beyond any machine, and small enough for a fleet's sum to be a GraphQL Int.
_MOST_CARDS = 10_000
_GIB = 2**30


def gpu_layout(labels: Labels, registration: str | None, capacity: _Capacity) -> GpuLayout | None:
    """None for a node that shows no sign of a GPU."""
    base = _labelled(labels)
    layout = (
        (_hami(base, registration, capacity) if registration else None)
        or _mig_mixed(base, labels, capacity)
        or _mig_single(base, labels, capacity)
        or _amd_partitioned(base, labels)
        or _replicated(base, labels, capacity)
        or _whole(base, capacity)
        or _uncounted(base, labels, capacity)
    )
    if layout is None:
        return None
    if (layout.card_count or 0) > _MOST_CARDS:
        return replace(base, problem="it advertises more cards than any machine holds")
    if layout.memory_per_card is None and (size := nominal_gibibytes(layout.product or "")):
        return replace(layout, memory_per_card=size * _GIB)
    return layout


def _labelled(labels: Labels) -> GpuLayout:
    product = next((labels[key] for key in _PRODUCT_LABELS if labels.get(key)), None)
    mebibytes = _number(labels, "nvidia.com/gpu.memory", *_CLOUD_MEMORY_LABELS)
    if amd := re.fullmatch(r"([1-9][0-9]{0,3})G", labels.get("amd.com/gpu.vram", "")):
        mebibytes = mebibytes or int(amd[1]) * 1024
    return GpuLayout(
        model=product and gpu_model(product),
        product=product,
        memory_per_card=mebibytes and mebibytes * MIB,
        labelled_count=_number(labels, "nvidia.com/gpu.count", *_CLOUD_COUNT_LABELS),
    )


def _number(labels: Labels, *keys: str) -> int | None:
    """The first of these labels that holds a positive number."""
    values = (labels.get(key, "") for key in keys)
    return next((int(text) for text in values if re.fullmatch(r"[1-9][0-9]{0,8}", text)), None)


def _replicas(labels: Labels) -> int | None:
    return _number(labels, f"{_GKE}max-shared-clients-per-gpu", "nvidia.com/gpu.replicas")


def _hami(base: GpuLayout, registration: str, capacity: _Capacity) -> GpuLayout | None:
    try:
        cards, registered_as = hami.parse_registration(registration)
    except ValueError as error:
        problem = f"its {hami.REGISTRATION} annotation cannot be read ({error})"
        return replace(base, sharing=GpuSharing.HAMI, problem=problem)
    # The annotation outlives HAMi. A node that is back on the stock plugin has one unit a card.
    slots = sum(card.shares_total for card in cards)
    if not cards or capacity.get(NVIDIA_GPU) == len(cards) < slots:
        return None
    product = base.product or registered_as
    return replace(
        base,
        sharing=GpuSharing.HAMI,
        model=product and gpu_model(product),
        product=product,
        memory_per_card=base.memory_per_card or cards[0].memory_total or None,
        card_count=float(len(cards)),
        whole_resource=NVIDIA_GPU,
        hami_cards=cards,
    )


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


def _mig_mixed(base: GpuLayout, labels: Labels, capacity: _Capacity) -> GpuLayout | None:
    weights, fewest_cards = {}, []
    for name, amount in capacity.items():
        # The kubelet keeps the profiles of an earlier partitioning, at zero.
        if amount and name.startswith(MIG_PREFIX) and (profile := _MIG_PROFILE.search(name)):
            replicas = _number(labels, f"{name.removesuffix('.shared')}.replicas") or 1
            part, per_card = _mig_size(profile, base)
            weights[name] = part / replicas
            fewest_cards.append(amount / replicas / per_card)
    if not weights:
        return None
    partitioned = ceil(max(_cards_in(capacity, weights), *fewest_cards))
    replicas = _replicas(labels) or 1
    unpartitioned = {name: 1 / replicas for name in (NVIDIA_GPU, SHARED_GPU) if capacity.get(name)}
    at_least = partitioned + ceil(_cards_in(capacity, unpartitioned))
    weights |= unpartitioned
    labelled = base.labelled_count or 0
    return replace(
        base,
        sharing=GpuSharing.MIG,
        card_count=float(labelled if labelled >= _cards_in(capacity, weights) else at_least),
        weights=weights,
        whole_resource=NVIDIA_GPU if unpartitioned.get(NVIDIA_GPU) == 1 else None,
    )


def _cards_in(capacity: _Capacity, weights: Mapping[str, float]) -> float:
    return round(sum(capacity[name] * weight for name, weight in weights.items()), 9)


def _mig_single(base: GpuLayout, labels: Labels, capacity: _Capacity) -> GpuLayout | None:
    """Here `nvidia.com/gpu` and its count and memory labels all describe slices."""
    partition = (base.product or "").partition("-MIG-")[2]
    profile = _MIG_PROFILE.search(partition or labels.get(f"{_GKE}gpu-partition-size", ""))
    resource = SHARED_GPU if capacity.get(SHARED_GPU) else NVIDIA_GPU
    if profile is None or resource not in capacity:
        return None
    (part, per_card), replicas = _mig_size(profile, base), _replicas(labels) or 1
    advertised = ceil(capacity[resource] / replicas / per_card)
    by_cloud = _number(labels, *_CLOUD_COUNT_LABELS)
    mebibytes = _number(labels, *_CLOUD_MEMORY_LABELS)
    return replace(
        base,
        sharing=GpuSharing.MIG,
        memory_per_card=mebibytes and mebibytes * MIB,
        card_count=float(advertised and (by_cloud or advertised)),
        weights={resource: part / replicas},
        labelled_count=by_cloud or ceil((base.labelled_count or 0) / per_card) or None,
    )


def _amd_partitioned(base: GpuLayout, labels: Labels) -> GpuLayout | None:
    """`amd.com/gpu` then counts partitions, and how many a card has differs by model."""
    mode = next(filter(None, map(labels.get, _AMD_PARTITION_LABELS)), "spx")
    if mode.lower().startswith("spx"):
        return None
    return replace(base, memory_per_card=None, problem=f"its cards are partitioned as {mode}")


def _replicated(base: GpuLayout, labels: Labels, capacity: _Capacity) -> GpuLayout | None:
    """Time slicing and MPS advertise each card several times."""
    resource = SHARED_GPU if capacity.get(SHARED_GPU) else NVIDIA_GPU
    advertised = capacity.get(resource, 0)
    strategy = _STRATEGIES.get(labels.get(f"{_GKE}gpu-sharing-strategy", "")) or _STRATEGIES.get(
        labels.get("nvidia.com/gpu.sharing-strategy", "")
    )
    replicas = _replicas(labels) or 1
    # Less than twice the count is no sharing: the label misses a card, or a second model.
    if replicas == 1 and base.labelled_count and advertised >= 2 * base.labelled_count:
        replicas = ceil(advertised / base.labelled_count)
    announced = strategy or resource == SHARED_GPU or (base.product or "").endswith("-SHARED")
    if not advertised or (replicas == 1 and not announced):
        return None
    shared = replace(base, sharing=strategy or GpuSharing.TIME_SLICING)
    if replicas == 1 and not base.labelled_count:
        return replace(shared, problem="its cards are shared, and no label says how many times")
    weights = {resource: 1 / replicas}
    if resource == SHARED_GPU and capacity.get(NVIDIA_GPU):
        weights[NVIDIA_GPU] = 1.0
    return replace(
        shared,
        card_count=_cards_in(capacity, weights),
        weights=weights,
        whole_resource=NVIDIA_GPU if weights.get(NVIDIA_GPU) == 1 else None,
    )


def _whole(base: GpuLayout, capacity: _Capacity) -> GpuLayout | None:
    weights = {name: 1.0 for name in WHOLE_CARD_RESOURCES if capacity.get(name)}
    if not weights:
        percent = next((name for name in KOORDINATOR_PERCENTS if capacity.get(name)), None)
        weights = {percent: 0.01} if percent else {}
    if not weights:
        return None
    count = _cards_in(capacity, weights)
    pooled_memory = int(capacity.get(KOORDINATOR_MEMORY, 0) // count)
    return replace(
        base,
        memory_per_card=base.memory_per_card or pooled_memory or None,
        card_count=count,
        weights=weights,
        whole_resource=next(iter(weights)),
    )


def _uncounted(base: GpuLayout, labels: Labels, capacity: _Capacity) -> GpuLayout | None:
    if foreign := sorted(name for name in capacity if capacity[name] and is_gpu_resource(name)):
        return replace(base, problem=f"it advertises them as {', '.join(foreign)}")
    present = (
        base.product
        or base.labelled_count
        or labels.get("nvidia.com/gpu.present") == "true"
        or "nvidia" in (labels.get("kubernetes.azure.com/accelerator"), labels.get("accelerator"))
    )
    if not present:
        return None
    has_stopped = any(name in capacity for name in WHOLE_CARD_RESOURCES)
    if has_stopped and base.labelled_count:
        return replace(base, card_count=0.0)
    return replace(base, problem="its labels name a GPU, but it advertises no GPU resource")
