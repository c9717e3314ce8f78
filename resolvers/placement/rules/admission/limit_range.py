"""A namespace's LimitRanges fill in requests and limits, and bound them."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from resolvers.model.admission import Bounds, LimitRange
from resolvers.model.pod_resources import ContainerResources, Exact, PodResources
from resolvers.model.quantity import ONE
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.admission.verdict import (
    Verdict,
    is_created,
    shown,
    with_gpus,
)
from resolvers.placement.rules.rule import Check, Rule


def _ranges(pods: PodSet, cluster: ClusterState) -> list[LimitRange]:
    ranges = (cluster.records(LimitRange) or {}).values()
    own = (each for each in ranges if each.namespace == pods.demand.namespace)
    return sorted(own, key=attrgetter("name"))


def _admit(pods: PodSet, cluster: ClusterState) -> PodSet:
    resources = pods.demand.resources
    if not (is_created(pods) and resources and (ranges := _ranges(pods, cluster))):
        return pods
    containers = tuple(_with_defaults(each, ranges) for each in resources.containers)
    demand = pods.demand.with_resources(replace(resources, containers=containers))
    return replace(pods, demand=demand)


def _with_defaults(own: ContainerResources, ranges: Sequence[LimitRange]) -> ContainerResources:
    """Where ranges disagree it takes the least that is valid, so that the count is the highest."""
    offered = _values(each.default_requests for each in ranges)
    requests = {**{name: min(values) for name, values in offered.items()}, **own.requests}
    limits = {
        name: min((n for n in values if n >= requests.get(name, 0)), default=max(values))
        for name, values in _values(each.default_limits for each in ranges).items()
    }
    return replace(own, requests=requests, limits={**limits, **own.limits})


def _values(defaults: Iterable[Exact]) -> dict[str, set[int]]:
    values: dict[str, set[int]] = {}
    for each in defaults:
        for name, amount in each.items():
            values.setdefault(name, set()).add(amount)
    return values


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    demand = pods.demand
    if not is_created(pods) or demand.admitted_in == (cluster.id, demand.namespace):
        return None
    if cluster.records(LimitRange) is None:
        return Verdict(f"the LimitRanges of {demand.namespace}, which could not be read")
    if not (ranges := _ranges(pods, cluster)):
        return None
    verdict = Verdict()
    if demand.resources is None:
        verdict.unchecked.append(f"the LimitRanges of {demand.namespace}, for a pod from elsewhere")
    elif _defaults_disagree(demand.resources, ranges):
        verdict.unchecked.append(f"which LimitRange of {demand.namespace} gives the defaults")
    else:
        ways = with_gpus(demand, cluster)
        for each in ranges:
            problems = [next(_problems(each, resources), None) for resources in ways]
            if all(problems):
                message = f"LimitRange {each.name} refuses it: {problems[0]}. Change either one."
                verdict.refuse(each.name, message)
            elif any(problems):
                verdict.unchecked.append(f"LimitRange {each.name}, unless gpuResource is given")
    return verdict


def _defaults_disagree(resources: PodResources, ranges: Sequence[LimitRange]) -> bool:
    """The API server applies ranges in no fixed order, and the first default wins."""
    return any(
        len(values) > 1 and getattr(container, side).get(name) in values
        for side in ("requests", "limits")
        for name, values in _values(getattr(each, f"default_{side}") for each in ranges).items()
        for container in resources.containers
    )


def _problems(limit_range: LimitRange, pod: PodResources) -> Iterator[str]:
    for each in pod.containers:
        yield from _outside(limit_range.container, each.path, each.requests, each.limits)
    yield from _outside(limit_range.pod, "the pod", pod.total_requests(), pod.total_limits())


def _outside(bounds: Bounds, who: str, requests: Exact, limits: Exact) -> Iterator[str]:
    def has(name: str) -> str:
        request = (
            f"a request of {shown(name, requests[name])}" if name in requests else "no request"
        )
        limit = f"a limit of {shown(name, limits[name])}" if name in limits else "no limit"
        return f"{who} has {request} and {limit}"

    for name, least in bounds.least.items():
        if name not in requests or min(requests[name], limits.get(name, least)) < least:
            yield f"the minimum of {name} is {shown(name, least)}, and {has(name)}"
    for name, most in bounds.most.items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > most:
            yield f"the maximum of {name} is {shown(name, most)}, and {has(name)}"
    for name, ratio in bounds.ratio.items():
        request, limit = requests.get(name), limits.get(name)
        if not (request and limit) or limit * ONE > ratio * request:
            yield f"a limit of {name} may be {ratio / ONE:g} times its request, and {has(name)}"


LIMIT_RANGE = Rule(_prepare, admit=_admit)
