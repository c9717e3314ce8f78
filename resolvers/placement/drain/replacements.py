"""The pods that controllers make for evicted ones, and the cluster that they find."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from resolvers.capacity.accounting import compute_capacity
from resolvers.capacity.gpu.schemes import names_cards
from resolvers.model.constraints import PodTerm
from resolvers.model.devices import PodClaim
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.selector import Selector
from resolvers.model.taints import CORDON
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import Demand, PodSet, demand_like
from resolvers.placement.rules import RULES

# Stands for devices that are asked for in any other way than by a count.
PARTS = "(claims, shares or chosen cards)"


@dataclass(eq=False)
class Group:
    """Evicted pods whose replacements are alike."""

    demand: Demand
    pods: list[Pod] = field(default_factory=list)
    # A superset of the names of the nodes that they can get. None where not all were tried.
    reach: set[str] | None = None

    @property
    def pod_set(self) -> PodSet:
        return PodSet(self.demand, len(self.pods))

    @cached_property
    def devices(self) -> set[str]:
        """The GPU resources that it asks for."""
        demand = self.demand
        if demand.claims or demand.cards or demand.gpu.share or demand.gpu.parts:
            return {PARTS}
        return set(filter(names_cards, self.requests))

    @cached_property
    def shared_claims(self) -> set[tuple[str | None, str]]:
        demand = self.demand
        return {(demand.namespace, each.claim_name) for each in demand.claims if each.claim_name}

    @cached_property
    def requests(self) -> dict[str, int]:
        gpu = self.demand.gpu
        return self.demand.amounts | ({gpu.resource: gpu.count} if gpu.resource else {})


def grouped(pods: Iterable[Pod]) -> list[Group]:
    by_owner: dict[object, list[Group]] = defaultdict(list)
    for pod in pods:
        demand = _replacement(pod)
        near = by_owner[pod.namespace, pod.owner, frozenset(pod.labels.items())]
        if (group := next((each for each in near if each.demand == demand), None)) is None:
            near.append(group := Group(demand))
        group.pods.append(pod)
    return [group for near in by_owner.values() for group in near]


def _replacement(pod: Pod) -> Demand:
    # Claims from templates are made anew, as is the scheduler's own for plain requests.
    claims = tuple(
        PodClaim(None, each.template_name) if each.template_name else each
        for each in pod.claims
        if not each.resources
    )
    return replace(demand_like(pod), claims=claims)


def drained(cluster: ClusterState, nodes: Sequence[Node], evicted: Sequence[Pod]) -> ClusterState:
    """With the nodes cordoned and the pods gone."""
    gone = {pod.id for pod in evicted}
    cluster = cluster.with_nodes(
        compute_capacity(
            replace(node, schedulable=False, taints=(*node.taints, CORDON)),
            tuple(pod for pod in node.pods or () if pod.id not in gone),
            node.reservations,
        )
        for node in nodes
    )
    for rule in RULES:
        cluster = rule.release(cluster, evicted) if rule.release else cluster
    return cluster


def may_match(term: PodTerm, own_namespace: str | None, pod: Pod) -> bool:
    """Any namespace selector is taken to match."""
    namespaces = term.namespaces or (own_namespace,)
    is_covered = term.namespace_selector is not None or pod.namespace in namespaces
    return is_covered and selects(term.selector, pod)


def selects(selector: Selector | None, pod: Pod) -> bool:
    return selector is not None and selector.matches(pod.labels)


def spread_among(group: Group, pods: Iterable[Pod]) -> list[Pod]:
    """Those that count in its topology spread."""
    spread, namespace = group.demand.constraints.spread, group.demand.namespace
    near = (pod for pod in pods if pod.namespace == namespace) if spread else ()
    return [pod for pod in near if any(selects(each.selector, pod) for each in spread)]


def attracting(group: Group, pods: Iterable[Pod]) -> list[Pod]:
    """Those that may satisfy its pod affinity."""
    terms, namespace = group.demand.constraints.pod_affinity, group.demand.namespace
    return [p for p in pods if all(may_match(t, namespace, p) for t in terms)] if terms else []
