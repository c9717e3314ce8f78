"""A pod gets its priority and preemption policy from its PriorityClass, or the default one."""

from operator import attrgetter

from msgspec.structs import replace

from resolvers.model.admission import PriorityClass
from resolvers.placement.blocker import listed
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import Demand, PodSet
from resolvers.placement.rules.admission.verdict import (
    Verdict,
    is_admitted_in,
    is_created,
)
from resolvers.placement.rules.rule import Check, Rule

_NO_CLASS = PriorityClass("", 0)


def _applies(pods: PodSet, cluster: ClusterState) -> bool:
    return is_created(pods) and not is_admitted_in(pods.demand, cluster)


def _class_of(demand: Demand, cluster: ClusterState) -> PriorityClass | None:
    if (classes := cluster.records(PriorityClass)) is None:
        return None
    if name := demand.constraints.priority_class:
        return classes.get(name)
    defaults = (each for each in classes.values() if each.is_default)
    return min(defaults, key=attrgetter("value"), default=_NO_CLASS)


def _conflict(demand: Demand, own: PriorityClass) -> str | None:
    """The field that the manifest sets otherwise. On an existing pod, admission set them."""
    given = demand.constraints
    if demand.admitted_in:
        return None
    if "priority" in given.fields and given.priority != own.value:
        return "priority"
    if "preemptionPolicy" in given.fields and given.may_preempt != own.may_preempt:
        return "preemptionPolicy"
    return None


def _admit(pods: PodSet, cluster: ClusterState) -> PodSet:
    own = _class_of(pods.demand, cluster) if _applies(pods, cluster) else None
    if own is None or _conflict(pods.demand, own):
        return pods
    constraints = replace(
        pods.demand.constraints,
        priority=own.value,
        priority_class=own.name or None,
        may_preempt=own.may_preempt,
    )
    return replace(pods, demand=replace(pods.demand, constraints=constraints))


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    if not _applies(pods, cluster):
        return None
    name = pods.demand.constraints.priority_class
    if (classes := cluster.records(PriorityClass)) is None:
        return Verdict(f"PriorityClass {name}, which could not be read") if name else None
    if (own := _class_of(pods.demand, cluster)) is None:
        others = f", or use one of {listed(classes)}" if classes else ""
        return Verdict().refuse(name, f"PriorityClass {name} does not exist. Create it{others}.")
    if field := _conflict(pods.demand, own):
        message = f"Its {field} is not the one that its PriorityClass gives. Remove it."
        return Verdict().refuse(own.name or field, message)
    return None


PRIORITY_CLASS = Rule(_prepare, admit=_admit)
