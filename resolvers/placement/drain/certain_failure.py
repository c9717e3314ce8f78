"""Proofs that some replacement finds no room, in whatever order pods are evicted and bound."""

from collections.abc import Generator, Mapping, Sequence

from msgspec.structs import replace

from resolvers.capacity.accounting import compute_capacity
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.drain.replacements import Group, attracting, spread_among
from resolvers.placement.engine import Placement
from resolvers.placement.owned_reservations import ended_by
from resolvers.placement.rules.rule import UNLIMITED


def with_reservations_ended(cluster: ClusterState, groups: Sequence[Group]) -> ClusterState:
    """A replacement may end a reservation, and leave the rest of it to the others."""
    demands, freed = [group.demand for group in groups], []
    for node in cluster.nodes.values():
        if node.held and (ended := ended_by(node, demands)):
            kept = tuple(each for each in node.reservations or () if each not in ended)
            freed.append(compute_capacity(node, node.pods, kept))
    return cluster.with_nodes(freed) if freed else cluster


def at_best(
    group: Group,
    alone: Placement,
    cluster: ClusterState,
    nodes: Sequence[Node],
    evicted: Sequence[Pod],
) -> Placement:
    """Without the rules that evicted pods, or their replacements, might satisfy for a while."""
    constraints = own = group.demand.constraints
    if any(pod is not group.pods[0] for pod in attracting(group, evicted)):
        constraints = replace(constraints, pod_affinity=())
    if counted := [pod for pod in spread_among(group, evicted) if pod is not group.pods[0]]:
        # If the emptiest domain has no room, the last replacement fails wherever the others went.
        is_closed = not alone.max_replicas and len(own.spread) == 1 and constraints is own
        is_closed &= cluster is alone.cluster_state
        if not (is_closed and {p.id for p in counted} <= {p.id for p in group.pods}):
            constraints = replace(constraints, spread=())
    if constraints is own and cluster is alone.cluster_state:
        return alone
    pods = replace(group.pod_set, demand=replace(group.demand, constraints=constraints))
    return Placement(cluster, pods, [cluster.nodes[node.name] for node in nodes])


def short_resource(
    groups: Sequence[Group], nodes: Mapping[str, Node]
) -> Generator[None, None, str | None]:
    """One of which the pods that ask for the most need more than their nodes have together."""
    requests = {group: group.requests for group in groups if group.reach is not None}
    for name in sorted({name for each in requests.values() for name in each}):
        asking = [(each[name], group) for group, each in requests.items() if each.get(name)]
        rooms: dict[str, int] = {}
        count = total = 0
        for size, group in sorted(asking, key=lambda pair: -pair[0]):
            yield
            rooms |= {n: _most(nodes[n], name) for n in (group.reach or set()) - rooms.keys()}
            pods = sum(not pod.terminating for pod in group.pods)
            count, total = count + pods, total + size * pods
            if total > sum(rooms.values()) or count > sum(n // size for n in rooms.values()):
                return name
    return None


def _most(node: Node, name: str) -> int:
    if node.devices and "/" in name:  # A DRA driver may serve it.
        return UNLIMITED
    held = sum(each.get(name, 0) for each in node.held.values())
    return max(0, (node.headroom or {}).get(name, 0)) + held
