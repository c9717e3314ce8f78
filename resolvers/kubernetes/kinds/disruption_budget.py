"""PodDisruptionBudgets."""

from resolvers.kubernetes.kinds.kind import Kind, Version
from resolvers.kubernetes.kinds.selectors import WireLabelSelector, read_selector
from resolvers.kubernetes.kinds.wire import Metadata, Wire
from resolvers.model.disruption_budget import DisruptionBudget
from resolvers.model.source import SourceKind


class _Spec(Wire):
    selector: WireLabelSelector | None = None
    unhealthy_pod_eviction_policy: str | None = None


class _Status(Wire):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0


class _PodDisruptionBudget(Wire):
    metadata: Metadata
    spec: _Spec | None = None
    status: _Status | None = None


def _read(_cluster_id: str, _key: str, wire: _PodDisruptionBudget) -> DisruptionBudget:
    metadata, spec, status = wire.metadata, wire.spec or _Spec(), wire.status or _Status()
    return DisruptionBudget(
        metadata.namespace or "default",
        metadata.name,
        read_selector(spec.selector),
        status.disruptions_allowed,
        status.current_healthy,
        status.desired_healthy,
        always_evicts_unhealthy=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        is_stale=wire.status is None or status.observed_generation < metadata.generation,
    )


DISRUPTION_BUDGETS = Kind(
    name="PodDisruptionBudget",
    plural="poddisruptionbudgets",
    group="policy",
    versions={"v1": Version(_PodDisruptionBudget, _read)},
    record_type=DisruptionBudget,
    namespaced=True,
    source=SourceKind.KUBERNETES,
    optional=True,
    adds="whether a drain would be blocked",
    empty_unless_saved=False,
)
