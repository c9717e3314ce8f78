"""What a node's labels say of its GPUs, whichever scheme hands them out."""

import re
from collections.abc import Mapping

from resolvers.model.gpu import (
    MIB,
    GpuLayout,
)
from resolvers.model.gpu_models import gpu_model

Labels = Mapping[str, str]

GKE = "cloud.google.com/gke-"
_EKS = ("karpenter.k8s.aws/instance-gpu-", "eks.amazonaws.com/instance-gpu-")
_PRODUCT_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    f"{GKE}accelerator",
    *(f"{prefix}name" for prefix in _EKS),
    "k8s.amazonaws.com/accelerator",
)
CLOUD_COUNT_LABELS = (f"{GKE}accelerator-count", *(f"{prefix}count" for prefix in _EKS))
CLOUD_MEMORY_LABELS = tuple(f"{prefix}memory" for prefix in _EKS)


def labelled_layout(labels: Labels) -> GpuLayout:
    product = next((labels[key] for key in _PRODUCT_LABELS if labels.get(key)), None)
    mebibytes = number(labels, "nvidia.com/gpu.memory", *CLOUD_MEMORY_LABELS)
    if amd := re.fullmatch(r"([1-9][0-9]{0,3})G", labels.get("amd.com/gpu.vram", "")):
        mebibytes = mebibytes or int(amd[1]) * 1024
    return GpuLayout(
        model=product and gpu_model(product),
        product=product,
        memory_per_card=mebibytes and mebibytes * MIB,
        labelled_count=number(labels, "nvidia.com/gpu.count", *CLOUD_COUNT_LABELS),
    )


def number(labels: Labels, *keys: str) -> int | None:
    """The first of these labels that holds a positive number."""
    values = (labels.get(key, "") for key in keys)
    return next((int(text) for text in values if re.fullmatch(r"[1-9][0-9]{0,8}", text)), None)


def replicas_of(labels: Labels) -> int | None:
    return number(labels, f"{GKE}max-shared-clients-per-gpu", "nvidia.com/gpu.replicas")
