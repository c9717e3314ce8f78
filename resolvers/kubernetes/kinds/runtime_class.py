"""RuntimeClasses."""

from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.wire import (
    Metadata,
    Quantities,
    Wire,
    WireToleration,
    read_exact,
    read_tolerations,
)
from resolvers.model.admission import RuntimeClass
from resolvers.model.source import SourceKind


class _Overhead(Wire):
    pod_fixed: Quantities | None = None


class _Scheduling(Wire):
    node_selector: dict[str, str] | None = None
    tolerations: list[WireToleration] | None = None


class _RuntimeClass(Wire):
    metadata: Metadata
    overhead: _Overhead | None = None
    scheduling: _Scheduling | None = None


def _read(_cluster_id: str, name: str, wire: _RuntimeClass) -> RuntimeClass:
    scheduling = wire.scheduling or _Scheduling()
    return RuntimeClass(
        name,
        read_exact((wire.overhead or _Overhead()).pod_fixed),
        scheduling.node_selector or {},
        read_tolerations(scheduling.tolerations or ()),
    )


RUNTIME_CLASSES = Kind(
    name="RuntimeClass",
    plural="runtimeclasses",
    group="node.k8s.io",
    versions={"v1": Version(_RuntimeClass, _read)},
    record_type=RuntimeClass,
    namespaced=False,
    source=SourceKind.KUBERNETES,
    optional=True,
    adds="the overhead, node selector and tolerations of a pod's runtime",
    empty_unless_saved=False,
)
