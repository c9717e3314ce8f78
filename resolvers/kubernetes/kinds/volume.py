"""PersistentVolumes."""

from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.selectors import WireNodeSelector, read_node_affinity
from resolvers.kubernetes.kinds.wire import Metadata, Wire
from resolvers.model.source import SourceKind
from resolvers.model.storage import ZONE_LABELS, Volume


class _Affinity(Wire):
    required: WireNodeSelector | None = None


class _Spec(Wire):
    node_affinity: _Affinity | None = None


class _PersistentVolume(Wire):
    metadata: Metadata
    spec: _Spec | None = None


def _read(_cluster_id: str, name: str, wire: _PersistentVolume) -> Volume:
    affinity, labels = wire.spec and wire.spec.node_affinity, wire.metadata.labels or {}
    zones = [(key, tuple(labels[key].split("__"))) for key in ZONE_LABELS if labels.get(key)]
    return Volume(name, read_node_affinity(affinity.required if affinity else None), tuple(zones))


VOLUMES = Kind(
    name="PersistentVolume",
    plural="persistentvolumes",
    versions={"v1": Version(_PersistentVolume, _read)},
    record_type=Volume,
    namespaced=False,
    source=SourceKind.KUBERNETES,
    optional=True,
    adds="exact placement of pods with volumes",
    empty_unless_saved=False,
)
