"""What the eviction API would answer for a pod now."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from resolvers.model.disruption_budget import DisruptionBudget
from resolvers.model.pod import Pod
from resolvers.placement.blocker import counted, listed


class Eviction(NamedTuple):
    # The one budget that covers the pod.
    budget: DisruptionBudget | None = None
    # Whether it takes one of the evictions that the budget allows.
    is_counted: bool = False
    refusal: str | None = None


class Budgets:
    def __init__(self, budgets: Iterable[DisruptionBudget]) -> None:
        self._by_namespace: dict[str, list[DisruptionBudget]] = defaultdict(list)
        for each in budgets:
            self._by_namespace[each.namespace].append(each)

    def eviction_of(self, pod: Pod) -> Eviction:
        near = self._by_namespace.get(pod.namespace, ())
        covering = [each for each in near if each.selector and each.selector.matches(pod.labels)]
        budget = covering[0] if len(covering) == 1 else None
        if not covering or is_exempt(pod):
            return Eviction(budget)
        if budget is None:
            return Eviction(
                refusal=f"The disruption budgets {listed(each.name for each in covering)} all cover"
                " it, and Kubernetes evicts no pod that has more than one. Narrow their selectors."
            )
        is_met = budget.healthy >= budget.desired_healthy > 0
        if not pod.ready and (budget.always_evicts_unhealthy or is_met):
            return Eviction(budget)
        return Eviction(budget, True, _refusal(budget, pod))


def is_exempt(pod: Pod) -> bool:
    """Whether no budget can protect it."""
    return pod.terminating or pod.phase == "Pending"


def _refusal(budget: DisruptionBudget, pod: Pod) -> str | None:
    if budget.is_stale:
        return (
            f"The disruption budget {budget.name} allows no eviction until its controller has seen"
            " its latest change. Ask again shortly."
        )
    if budget.allowed > 0:
        return None
    remedy = (
        "Add replicas, or relax the budget."
        if pod.ready
        else "This pod is not ready; unhealthyPodEvictionPolicy: AlwaysAllow would let it go."
    )
    return (
        f"The disruption budget {budget.name} allows no eviction: it needs"
        f" {counted(budget.desired_healthy, 'healthy pod')} and has {budget.healthy:,}. {remedy}"
    )
