"""What a node's labels say of its GPUs, whichever scheme hands them out."""

import re
from collections.abc import Mapping

from resolvers.model.gpu import MIB, GpuLayout
from resolvers.model.gpu_models import gpu_model

Labels = Mapping[str, str]

GKE = "cloud.google.com/gke-"
_EKS = ("karpenter.k8s.aws/instance-", "eks.amazonaws.com/instance-")
_AKS = "karpenter.azure.com/sku-"
_COREWEAVE = "gpu.nvidia.com/"
# What a driver reports comes first, then what a cloud sets, then what people set.
_PRODUCT_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "beta.amd.com/gpu.product-name",
    "node.koordinator.sh/gpu-model",
    "aliyun.accelerator/nvidia_name",
    f"{GKE}accelerator",
    *(f"{prefix}gpu-name" for prefix in _EKS),
    f"{_AKS}gpu-name",
    f"{_COREWEAVE}class",
    f"{_COREWEAVE}model",
    "nebius.com/gpu-name",
    "doks.digitalocean.com/gpu-model",
    "k8s.amazonaws.com/accelerator",
    "skypilot.co/accelerator",
)
# These name accelerators that are no GPUs.
_ACCELERATOR_LABELS = (f"{GKE}tpu-accelerator", *(f"{prefix}accelerator-name" for prefix in _EKS))
CLOUD_COUNT_LABELS = (
    f"{GKE}accelerator-count",
    *(f"{prefix}gpu-count" for prefix in _EKS),
    f"{_AKS}gpu-count",
    f"{_COREWEAVE}count",
)
CLOUD_MEMORY_LABELS = tuple(f"{prefix}gpu-memory" for prefix in _EKS)
# People put these in the labels above. A p3.2xlarge has no "P3", nor an a2-highgpu-1g an A2.
_INSTANCE_TYPE = re.compile(r"\.(?:[0-9]*x?large|metal)|^[a-z][0-9]x?-(?:[a-z]+gpu|standard)-")
# And these, on the nodes that have no accelerator.
_NO_PRODUCT = ("none", "false", "cpu")


def labelled_layout(labels: Labels) -> GpuLayout:
    product = next((each for each in _products(labels) if not _INSTANCE_TYPE.search(each)), None)
    return GpuLayout(
        model=product and gpu_model(product),
        product=product,
        memory_per_card=_memory(labels),
        labelled_count=number(labels, "nvidia.com/gpu.count", *CLOUD_COUNT_LABELS),
    )


def _products(labels: Labels) -> list[str]:
    values = filter(None, map(labels.get, (*_PRODUCT_LABELS, *_ACCELERATOR_LABELS)))
    return [each for each in values if each.lower() not in _NO_PRODUCT]


def _memory(labels: Labels) -> int | None:
    if mebibytes := number(labels, "nvidia.com/gpu.memory", *CLOUD_MEMORY_LABELS):
        return mebibytes * MIB
    if amd := re.fullmatch(r"([1-9][0-9]{0,3})G", labels.get("amd.com/gpu.vram", "")):
        return int(amd[1]) * 1024 * MIB
    # In thousands of MiB, rounded down: 81 for an H100.
    thousands = number(labels, f"{_COREWEAVE}vram")
    return thousands and thousands * 1000 * MIB


def names_a_gpu(labels: Labels) -> bool:
    return (
        bool(_products(labels))
        or labels.get("nvidia.com/gpu.present") == "true"
        or labels.get("feature.node.kubernetes.io/amd-gpu") == "true"
        or labels.get("kubernetes.azure.com/accelerator") in ("nvidia", "amd")
        or labels.get("accelerator", "").startswith("nvidia")
    )


def number(labels: Labels, *keys: str) -> int | None:
    """The first of these labels that holds a positive number."""
    values = (labels.get(key, "") for key in keys)
    return next((int(text) for text in values if re.fullmatch(r"[1-9][0-9]{0,8}", text)), None)


def replicas_of(labels: Labels) -> int | None:
    return number(labels, f"{GKE}max-shared-clients-per-gpu", "nvidia.com/gpu.replicas")
