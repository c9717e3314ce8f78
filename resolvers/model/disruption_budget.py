"""A PodDisruptionBudget, as the eviction API reads it."""

from msgspec import Struct

from resolvers.model.selector import Selector


class DisruptionBudget(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    # None matches no pod, and an empty one every pod of the namespace.
    selector: Selector | None
    allowed: int
    healthy: int
    desired_healthy: int
    always_evicts_unhealthy: bool
    # Its controller has not yet seen its latest spec.
    is_stale: bool
