"""PriorityClasses."""

from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.wire import Metadata, Wire
from resolvers.model.admission import PriorityClass
from resolvers.model.source import SourceKind


class _PriorityClass(Wire):
    metadata: Metadata
    value: int = 0
    preemption_policy: str | None = None
    global_default: bool | None = None


def _read(_cluster_id: str, name: str, wire: _PriorityClass) -> PriorityClass:
    may_preempt = wire.preemption_policy != "Never"
    return PriorityClass(name, wire.value, may_preempt, bool(wire.global_default))


PRIORITY_CLASSES = Kind(
    name="PriorityClass",
    plural="priorityclasses",
    group="scheduling.k8s.io",
    versions={"v1": Version(_PriorityClass, _read)},
    record_type=PriorityClass,
    namespaced=False,
    source=SourceKind.KUBERNETES,
    optional=True,
    adds="the priority of a pod that does not exist yet",
    empty_unless_saved=False,
)
