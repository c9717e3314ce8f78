"""The objects beside a workload that are created with it, and bear on its pods."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from resolvers.kubernetes.kinds import KINDS
from resolvers.kubernetes.kinds.kind import Kind
from resolvers.kubernetes.manifests.field import Field
from resolvers.kubernetes.manifests.objects import Object
from resolvers.model.storage import VolumeClaim

_CLAIMS = ("PersistentVolumeClaim", "ResourceClaim", "ResourceClaimTemplate")
_OTHERS = "DeviceClass LimitRange Namespace PriorityClass ResourceQuota RuntimeClass"
_KINDS = {(k.group, k.name): k for k in KINDS if k.name in (*_CLAIMS, *_OTHERS.split())}


def namespace_of(metadata: Field, default: str) -> str:
    return metadata["namespace"].name() if metadata["namespace"].text() else default


def brought_records(objects: Sequence[Object], namespace: str) -> Mapping[type, Mapping[str, Any]]:
    brought: dict[type, dict[str, Any]] = {}
    for each in objects:
        kind = _KINDS.get((each.group, each.kind))
        if kind and (not kind.namespaced or namespace_of(each.metadata, namespace) == namespace):
            record = _record(kind, each, namespace)
            brought.setdefault(kind.record_type, {})[kind.key_of(record)] = record
    return brought


def channel_templates(objects: Sequence[Object], namespace: str) -> set[str]:
    """The ResourceClaimTemplates that NVIDIA's driver makes for the ComputeDomains."""
    return {
        each.root["spec"]["channel"]["resourceClaimTemplate"]["name"].name()
        for each in objects
        if (each.group, each.kind) == ("resource.nvidia.com", "ComputeDomain")
        and namespace_of(each.metadata, namespace) == namespace
    }


def _record(kind: Kind[Any], found: Object, namespace: str) -> Any:
    if (version := kind.versions.get(found.version)) is None:
        raise found.root["apiVersion"].error(f"should have the version {kind.preferred_version}")
    name, spec = found.metadata["name"].name(), found.root["spec"]
    if kind.name in _CLAIMS:
        spec.required()
    metadata: dict[str, Any] = {"name": name, "namespace": namespace}
    if kind.name == "Namespace":
        metadata["labels"] = found.metadata["labels"].labels()
    body = found.root.without_nulls() | {"metadata": metadata}
    body.pop("status", None)  # The API server would drop it.
    try:
        wire = version.decode(msgspec.json.encode(body))
        record: Any = version.read("", kind.key("", namespace, name), wire)
    except ValueError as error:
        raise found.root.explain(error) from None
    if problem := getattr(record, "problem", None):
        raise (spec["spec"] or spec).explain(ValueError(problem))
    return replace(record, exists=False) if isinstance(record, VolumeClaim) else record
