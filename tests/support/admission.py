"""The objects that admission reads."""

import msgspec

from gateway.demo.objects import node
from resolvers.kubernetes.kinds import KINDS
from resolvers.kubernetes.kinds.node import template_node
from resolvers.placement.cluster_state import ClusterState

NODE = template_node("c", node("n", cpu=999, memory="9Ti", gpus=999, labels={"runtime": "kata"}))


def _object(version, kind, name, namespace=None, **rest):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}


def limit_range(namespace, *limits, name="bounds"):
    return _object("v1", "LimitRange", name, namespace, spec={"limits": list(limits)})


def quota(namespace, hard, used=None, name="budget", **spec):
    """Without `used`, the quota controller has not seen it yet."""
    status = {} if used is None else {"hard": hard, "used": used}
    return _object(
        "v1", "ResourceQuota", name, namespace, spec={"hard": hard, **spec}, status=status
    )


def runtime_class(name, overhead=None, **scheduling):
    more = {"overhead": {"podFixed": overhead}} if overhead else {}
    more |= {"scheduling": scheduling} if scheduling else {}
    return _object("node.k8s.io/v1", "RuntimeClass", name, handler="runc", **more)


def priority_class(name, value, **more):
    return _object("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **more)


def namespace(name, terminating=False):
    made = _object("v1", "Namespace", name)
    made["metadata"] |= {"deletionTimestamp": "2025-01-01T00:00:00Z"} if terminating else {}
    return made


def record_of(kind, stored):
    version = kind.versions["v1"]
    return version.read(
        "c", stored["metadata"]["name"], version.decode(msgspec.json.encode(stored))
    )


def cluster_with(objects):
    records = {kind.record_type: {} for kind in KINDS}
    for each in objects:
        kind = next(kind for kind in KINDS if kind.name == each["kind"])
        record = record_of(kind, each)
        records[kind.record_type][kind.key_of(record)] = record
    return ClusterState(
        id="c", nodes={"n": NODE}, mirrored=records.get, tolerates_extended_resources=True
    )
