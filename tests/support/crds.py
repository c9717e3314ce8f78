"""The CRDs of Koordinator and Clusternet: the real ones where at hand, else minimal ones."""

import yaml

from tests.support.shared_data import SHARED_DATA

_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
# The defaults and rules that the gateway has to reckon with.
_RESERVATION_SPEC = _ANYTHING | {
    "required": ["template", "owners"],
    "properties": {
        "template": _ANYTHING,
        "owners": {"type": "array", "minItems": 1, "items": _ANYTHING},
        "ttl": {"type": "string", "default": "24h"},
        "allocateOnce": {"type": "boolean", "default": True},
        "allocatePolicy": {"type": "string", "enum": ["Aligned", "Restricted"]},
    },
}


def reservation_crd() -> dict:
    return _real("koordinator-reservation-crd.yaml") or _minimal(
        "scheduling.koordinator.sh", "v1alpha1", "Reservation", "Cluster", _RESERVATION_SPEC
    )


def managed_cluster_crd() -> dict:
    return _real("clusters.clusternet.io_managedclusters.yaml") or _minimal(
        "clusters.clusternet.io", "v1beta1", "ManagedCluster", "Namespaced", _ANYTHING
    )


def _real(name: str) -> dict | None:
    path = SHARED_DATA / "specs" / name
    if not path.exists():
        return None
    crd = next(filter(None, yaml.safe_load_all(path.read_bytes())))
    return {key: value for key, value in crd.items() if key != "status"}


def _minimal(group: str, version: str, kind: str, scope: str, spec: dict) -> dict:
    plural = f"{kind.lower()}s"
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": _ANYTHING | {"properties": {"spec": spec}}},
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
