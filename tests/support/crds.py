"""The CRDs of Koordinator and Clusternet: the real ones where at hand, else permissive ones."""

import yaml

from tests.support.shared_data import SHARED_DATA


def reservation_crd() -> dict:
    return _real("koordinator-reservation-crd.yaml") or _minimal(
        "scheduling.koordinator.sh", "v1alpha1", "Reservation", "Cluster"
    )


def managed_cluster_crd() -> dict:
    return _real("clusters.clusternet.io_managedclusters.yaml") or _minimal(
        "clusters.clusternet.io", "v1beta1", "ManagedCluster", "Namespaced"
    )


def _real(name: str) -> dict | None:
    path = SHARED_DATA / "specs" / name
    if not path.exists():
        return None
    crd = next(filter(None, yaml.safe_load_all(path.read_bytes())))
    return {key: value for key, value in crd.items() if key != "status"}


def _minimal(group: str, version: str, kind: str, scope: str) -> dict:
    plural = f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": anything},
        "subresources": {"status": {}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": scope,
            "versions": [served],
        },
    }
