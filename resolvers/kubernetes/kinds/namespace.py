"""Namespaces."""

from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.wire import Metadata, Wire
from resolvers.model.namespace import NAME_LABEL, Namespace
from resolvers.model.source import SourceKind


class _Namespace(Wire):
    metadata: Metadata


def _read(_cluster_id: str, name: str, wire: _Namespace) -> Namespace:
    # The API server adds this label, which a file written by hand may lack.
    labels = (wire.metadata.labels or {}) | {NAME_LABEL: name}
    return Namespace(name, labels, wire.metadata.deletion_timestamp is not None)


NAMESPACES = Kind(
    name="Namespace",
    plural="namespaces",
    versions={"v1": Version(_Namespace, _read)},
    record_type=Namespace,
    namespaced=False,
    source=SourceKind.KUBERNETES,
    optional=True,
    adds="pod affinity that selects namespaces by label",
    empty_unless_saved=False,
)
