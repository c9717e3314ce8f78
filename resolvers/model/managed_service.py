"""Tells a cloud's managed Kubernetes from a cluster that only runs on its machines."""

from resolvers.model.node import Node

_LABELS = {
    "eks.amazonaws.com/nodegroup": "EKS",
    "eks.amazonaws.com/compute-type": "EKS",
    "alpha.eksctl.io/cluster-name": "EKS",
    "cloud.google.com/gke-nodepool": "GKE",
    "kubernetes.azure.com/cluster": "AKS",
}


def managed_service(node: Node) -> str | None:
    if labelled := next((name for key, name in _LABELS.items() if key in node.labels), None):
        return labelled
    provider, version = (node.provider_id or "").lower(), node.system.kubelet_version or ""
    # The same builds of the kubelet also run on premises, under other control planes.
    if "-eks-" in version and provider.startswith(("aws:", "eks-hybrid:")):
        return "EKS"
    if "-gke." in version and provider.startswith("gce:"):
        return "GKE"
    return "AKS" if provider.startswith("azure:") and "/resourcegroups/mc_" in provider else None
