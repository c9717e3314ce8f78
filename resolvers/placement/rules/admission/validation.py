"""The API server refuses requests that contradict their limits, once defaults are filled in."""

from collections.abc import Iterator

from resolvers.model.pod_resources import Exact, PodResources, is_extended
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import PodSet
from resolvers.placement.rules.admission.verdict import (
    Verdict,
    is_created,
    shown,
)
from resolvers.placement.rules.rule import Check, Rule


def _prepare(pods: PodSet, _: ClusterState) -> Check | None:
    if not is_created(pods) or (resources := pods.demand.resources) is None:
        return None
    for name, problem in _problems(resources):
        return Verdict().refuse(name, f"The API server refuses it: {problem}.")
    return None


def _problems(pod: PodResources) -> Iterator[tuple[str, str]]:
    for each in pod.containers:
        for name, request in each.requests.items():
            is_fixed = is_extended(name) or name.startswith("hugepages-")
            if is_fixed and each.limits.get(name) != request:
                yield name, f"{each.path} needs a limit of {name} that equals its request"
        limit = "its limit, or the namespace's default limit,"
        yield from _above(f"the request of {each.path}", each.requests, limit, each.limits)
        yield from _above(f"the limit of {each.path}", each.limits, "the pod's", pod.limits)
    summed = PodResources(pod.containers).total_requests()
    yield from _above("the containers' request", summed, "the pod's", pod.requests)
    yield from _above("the pod's request", pod.requests, "its limit", pod.limits)


def _above(what: str, amounts: Exact, bound: str, bounds: Exact) -> Iterator[tuple[str, str]]:
    for name, amount in amounts.items():
        if amount > bounds.get(name, amount):
            found, most = shown(name, amount), shown(name, bounds[name])
            yield name, f"{what} for {name} is {found}, and {bound} is only {most}"


VALIDATION = Rule(_prepare)
