"""PersistentVolumeClaims."""

from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.wire import Metadata, Wire
from resolvers.model.source import SourceKind
from resolvers.model.storage import VolumeClaim


class _Spec(Wire):
    volume_name: str | None = None
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] | None = None


class _Status(Wire):
    phase: str | None = None


class _PersistentVolumeClaim(Wire):
    metadata: Metadata
    spec: _Spec | None = None
    status: _Status | None = None


def _read(_cluster_id: str, _key: str, wire: _PersistentVolumeClaim) -> VolumeClaim:
    metadata, spec, phase = wire.metadata, wire.spec or _Spec(), wire.status and wire.status.phase
    problem = "has lost its volume" if phase == "Lost" else None
    return VolumeClaim(
        metadata.namespace or "default",
        metadata.name,
        # A claim may name a volume that it has not been given.
        None if phase == "Pending" else spec.volume_name or None,
        spec.storage_class_name or None,
        spec.access_modes or (),
        "is being deleted" if metadata.deletion_timestamp else problem,
    )


VOLUME_CLAIMS = Kind(
    name="PersistentVolumeClaim",
    plural="persistentvolumeclaims",
    versions={"v1": Version(_PersistentVolumeClaim, _read)},
    record_type=VolumeClaim,
    namespaced=True,
    source=SourceKind.KUBERNETES,
    optional=True,
    adds="exact placement of pods with volumes",
    empty_unless_saved=False,
)
