"""Works out a node's physical cards from the many ways in which they are advertised."""

import re
from collections.abc import Mapping
from math import ceil

from msgspec.structs import replace

from resolvers.fleet import hami
from resolvers.fleet.gpu import (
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
from resolvers.fleet.gpu_models import gpu_model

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
_MIG_PROFILE = re.compile(r"([1-9])g\.([1-9][0-9]{0,3})gb")
_FOUR_SLICE_MODELS = ("A30", "RTX PRO 6000")
# For products whose name does not give their memory.
_CARD_GIGABYTES = {"A30": 24, "H200": 141, "B200": 180, "RTX PRO 6000": 96}


def gpu_layout(labels: Labels, registration: str | None, capacity: _Capacity) -> GpuLayout | None:
    """None for a node that shows no sign of a GPU."""
    product = next((labels[key] for key in _PRODUCT_LABELS if labels.get(key)), None)
    memory = _number(labels, "nvidia.com/gpu.memory", *_CLOUD_MEMORY_LABELS)
    base = GpuLayout(
        model=product and gpu_model(product),
        product=product,
        memory_per_card=memory and memory * MIB,
        labelled_count=_number(labels, "nvidia.com/gpu.count", *_CLOUD_COUNT_LABELS),
    )
    return (
        (_hami(base, registration, capacity) if registration else None)
        or _mig_mixed(base, labels, capacity)
        or _mig_single(base, labels, capacity)
        or _replicated(base, labels, capacity)
        or _whole(base, capacity)
        or _uncounted(base, labels, capacity)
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


def _slices_per_card(model: str | None) -> int:
    return 4 if model in _FOUR_SLICE_MODELS else 7


def _mig_mixed(base: GpuLayout, labels: Labels, capacity: _Capacity) -> GpuLayout | None:
    weights = {}
    for name, amount in capacity.items():
        # The kubelet keeps the profiles of an earlier partitioning, at zero.
        if amount and name.startswith(MIG_PREFIX) and (profile := _MIG_PROFILE.search(name)):
            replicas = _number(labels, f"{name.removesuffix('.shared')}.replicas") or 1
            weights[name] = int(profile[1]) / _slices_per_card(base.model) / replicas
    if not weights:
        return None
    replicas = _replicas(labels) or 1
    weights |= {name: 1 / replicas for name in (NVIDIA_GPU, SHARED_GPU) if capacity.get(name)}
    at_least = ceil(round(sum(capacity[name] * weight for name, weight in weights.items()), 6))
    return replace(
        base,
        sharing=GpuSharing.MIG,
        card_count=float(max(base.labelled_count or 0, at_least)),
        weights=weights,
        whole_resource=NVIDIA_GPU if weights.get(NVIDIA_GPU) == 1 else None,
    )


def _mig_single(base: GpuLayout, labels: Labels, capacity: _Capacity) -> GpuLayout | None:
    """Here `nvidia.com/gpu` and its count and memory labels all describe slices."""
    card_name, _, partition = (base.product or "").partition("-MIG-")
    profile = _MIG_PROFILE.search(partition or labels.get(f"{_GKE}gpu-partition-size", ""))
    resource = SHARED_GPU if capacity.get(SHARED_GPU) else NVIDIA_GPU
    if profile is None or resource not in capacity:
        return None
    slices, card_slices = int(profile[1]), _slices_per_card(base.model)
    named = re.search(r"([1-9][0-9]{0,3})GB", card_name.upper())
    gigabytes = int(named[1]) if named else _CARD_GIGABYTES.get(base.model or "")
    per_card = card_slices // slices
    if gigabytes:  # A profile with double memory fits four times, not seven.
        per_card = min(per_card, round(gigabytes / int(profile[2])))
    replicas = _replicas(labels) or 1
    labelled = _number(labels, *_CLOUD_COUNT_LABELS)
    cloud_memory = _number(labels, *_CLOUD_MEMORY_LABELS)
    mebibytes = cloud_memory or (gigabytes and gigabytes * 1024)
    return replace(
        base,
        sharing=GpuSharing.MIG,
        memory_per_card=mebibytes and mebibytes * MIB,
        card_count=float(labelled or ceil(capacity[resource] / replicas / max(1, per_card))),
        weights={resource: min(1, slices / card_slices) / replicas},
        labelled_count=labelled,
    )


def _replicated(base: GpuLayout, labels: Labels, capacity: _Capacity) -> GpuLayout | None:
    """Time slicing and MPS advertise each card several times."""
    resource = SHARED_GPU if capacity.get(SHARED_GPU) else NVIDIA_GPU
    advertised = capacity.get(resource, 0)
    strategy = _STRATEGIES.get(labels.get(f"{_GKE}gpu-sharing-strategy", "")) or _STRATEGIES.get(
        labels.get("nvidia.com/gpu.sharing-strategy", "")
    )
    replicas = _replicas(labels) or 1
    if replicas == 1 and base.labelled_count and advertised > base.labelled_count:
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
        card_count=round(sum(capacity[name] * weight for name, weight in weights.items()), 9),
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
    count = round(sum(capacity[name] * weight for name, weight in weights.items()), 9)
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
    if any(name in capacity for name in WHOLE_CARD_RESOURCES):  # its device plugin has stopped
        return replace(base, card_count=0.0)
    return replace(base, problem="its labels name a GPU, but it advertises no GPU resource")
