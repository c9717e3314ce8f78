"""A Kubernetes API server, with Koordinator's reservations and Clusternet's socket proxy."""

from gateway.demo.kubernetes.simulator import ChildCluster, KubernetesSimulator
from gateway.demo.kubernetes.store import ObjectStore

__all__ = ["ChildCluster", "KubernetesSimulator", "ObjectStore"]
