"""Which quotas count a pod, and what it takes of them."""

from resolvers.model.admission import PriorityClass, ResourceQuota
from resolvers.model.pod_resources import Exact, PodResources, is_extended
from resolvers.model.quantity import ONE, to_billionths
from resolvers.model.resources import add_amounts
from resolvers.model.selector import Requirement
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import Demand
from resolvers.placement.rules.admission.verdict import (
    gpu_requests,
    is_admitted_in,
    with_gpus,
)

_COMPUTE = ("cpu", "memory")
_STANDARD = (*_COMPUTE, "ephemeral-storage")


def usages(demand: Demand, cluster: ClusterState) -> list[Exact]:
    """Of one pod, under a quota's names; one for each way of naming its GPUs."""
    if demand.resources:
        return [_usage(*_totals(each)) for each in with_gpus(demand, cluster)]
    requests = {name: to_billionths(name, n) for name, n in demand.amounts.items()}
    return [
        _usage({**requests, **gpus}, demand.limits or {}) for gpus in gpu_requests(demand, cluster)
    ]


def _totals(pod: PodResources) -> tuple[Exact, Exact]:
    return add_amounts([pod.total_requests(), pod.overhead]), pod.limits_with_overhead()


def _usage(requests: Exact, limits: Exact) -> Exact:
    usage = {"pods": ONE, "count/pods": ONE}
    for name, amount in requests.items():
        if name in _STANDARD or name.startswith("hugepages-"):
            usage[name] = usage[f"requests.{name}"] = amount
        elif is_extended(name):
            usage[f"requests.{name}"] = amount
    return usage | {f"limits.{name}": limits[name] for name in _STANDARD if name in limits}


def required(quota: ResourceQuota) -> list[str]:
    """Those of its names for which every container must give a figure."""
    return [
        n for n in quota.hard if n.removeprefix("requests.").removeprefix("limits.") in _COMPUTE
    ]


def first_without(pod: PodResources, name: str) -> str | None:
    """The container that gives no figure for one of these."""
    if pod.requests or pod.limits:
        return None
    side, _, resource = name.rpartition(".")
    lacking = (c for c in pod.containers if resource not in getattr(c, side or "requests"))
    return next((each.path for each in lacking), None)


def in_scope(scope: Requirement, demand: Demand, cluster: ClusterState) -> bool | None:
    """None if we cannot tell."""
    given = demand.constraints
    match scope.key:
        case "Terminating" | "NotTerminating":
            return demand.has_deadline == (scope.key == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return _is_best_effort(demand) == (scope.key == "BestEffort")
        case "PriorityClass" if given.priority_class:
            return scope.matches({scope.key: given.priority_class})
        case "PriorityClass":
            is_known = is_admitted_in(demand, cluster) or cluster.records(PriorityClass) is not None
            return scope.matches({}) if is_known else None
        case "CrossNamespacePodAffinity":
            terms = (*given.pod_affinity, *given.pod_anti_affinity)
            if any(each.namespaces or each.namespace_selector is not None for each in terms):
                return True
            # Preferred terms count too, and are not kept.
            return None if "affinity" in given.fields else False
        case "VolumeAttributesClass":
            return False
    return None


def _is_best_effort(demand: Demand) -> bool:
    pod = demand.resources
    sides = (pod.total_requests(), pod.total_limits()) if pod else (demand.amounts, demand.limits)
    return not any(side.get(name) for side in sides if side for name in _COMPUTE)
