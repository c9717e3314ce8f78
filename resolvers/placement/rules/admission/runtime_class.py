"""A RuntimeClass adds its overhead, node selector and tolerations to the pods that name it."""

from msgspec.structs import replace

from resolvers.model.admission import RuntimeClass
from resolvers.model.selector import Selector
from resolvers.placement.blocker import listed
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import Demand, PodSet
from resolvers.placement.rules.admission.verdict import (
    Verdict,
    is_admitted_in,
    is_created,
)
from resolvers.placement.rules.rule import Check, Rule


def _applies(pods: PodSet, cluster: ClusterState) -> bool:
    return is_created(pods) and not is_admitted_in(pods.demand, cluster)


def _admit(pods: PodSet, cluster: ClusterState) -> PodSet:
    demand, name = pods.demand, pods.demand.constraints.runtime_class
    if not (name and _applies(pods, cluster)):
        return pods
    if (own := (cluster.records(RuntimeClass) or {}).get(name)) is None:
        return pods
    given = demand.constraints.node_selector.requirements
    added = Selector.equal_to(own.node_selector).requirements
    # The pod's own values stay, so that a conflict can still be found.
    selector = Selector((*given, *(r for r in added if all(r.key != g.key for g in given))))
    demand = replace(demand, constraints=replace(demand.constraints, node_selector=selector))
    if demand.resources and not demand.resources.overhead:
        demand = demand.with_resources(replace(demand.resources, overhead=own.overhead))
    return replace(pods, demand=demand.tolerating(own.tolerations))


def _prepare(pods: PodSet, cluster: ClusterState) -> Check | None:
    if not _applies(pods, cluster):
        return None
    resources = pods.demand.resources
    if (name := pods.demand.constraints.runtime_class) is None:
        message = "It sets an overhead, which only a RuntimeClass may. Remove it."
        return Verdict().refuse("overhead", message) if resources and resources.overhead else None
    if (classes := cluster.records(RuntimeClass)) is None:
        return Verdict(f"RuntimeClass {name}, which could not be read")
    if name not in classes:
        others = f", or use one of {listed(classes)}" if classes else ""
        return Verdict().refuse(name, f"RuntimeClass {name} does not exist. Create it{others}.")
    return _verdict(pods.demand, classes[name])


def _verdict(demand: Demand, own: RuntimeClass) -> Verdict:
    verdict, name = Verdict(), own.name
    for each in demand.constraints.node_selector.requirements:
        if (value := own.node_selector.get(each.key)) is not None and value not in each.values:
            message = f"RuntimeClass {name} needs {each.key}={value}, and the pod selects {each}."
            verdict.refuse(name, f"{message} Remove that selector.")
    if demand.resources is None and own.overhead:
        verdict.notes.append(f"whether RuntimeClass {name} has the same overhead in this cluster")
    elif demand.resources and demand.resources.overhead != own.overhead:
        verdict.refuse(name, f"Its overhead is not that of RuntimeClass {name}. Remove it.")
    return verdict


RUNTIME_CLASS = Rule(_prepare, ("runtimeClassName",), admit=_admit)
