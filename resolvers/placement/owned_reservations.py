"""The room that pods find in the reservations that they own."""

from collections.abc import Sequence

from resolvers.capacity.gpu.scheme import IDLE_CARDS, ONE_BY_CARD
from resolvers.capacity.gpu.schemes import scheme_of
from resolvers.model.gpu import GpuRequest
from resolvers.model.metadata import blocking_taints
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.model.reservation import AllocatePolicy, Reservation, ReservationPhase
from resolvers.model.resources import Amounts
from resolvers.model.taints import CORDON
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.request import Demand, PodSet

_IGNORED = "scheduling.koordinator.sh/reservation-ignored"


def ignores_reservations(demand: Demand) -> bool:
    return (demand.labels or {}).get(_IGNORED) == "true"


def owned_on(node: Node, demand: Demand) -> list[Reservation]:
    if demand.labels is None or ignores_reservations(demand):
        return []
    return [each for each in node.reservations or () if _owns(demand, each, node)]


def reserve_pods(pods: PodSet, cluster: ClusterState) -> list[Pod]:
    """The reservations that Koordinator counts as pods when it places these."""
    if not sees_reserve_pods(pods, cluster):
        return []
    nodes = (node for node in cluster.nodes.values() if node.reservations)
    return [pod for node in nodes for pod in reserve_pods_on(node, pods)]


def sees_reserve_pods(pods: PodSet, cluster: ClusterState) -> bool:
    is_koordinators = pods.demand.constraints.scheduler_name == cluster.koordinator_scheduler
    return pods.are_reservations or (is_koordinators and not ignores_reservations(pods.demand))


def reserve_pods_on(node: Node, pods: PodSet) -> list[Pod]:
    return [
        Pod(
            id=each.id,
            cluster_id=each.cluster_id,
            namespace=each.reserve_pod.namespace,
            name=f"{each.name} (a reservation)",
            phase="Running",
            created_at=each.created_at,
            node_name=node.name,
            amounts={},
            labels=each.reserve_pod.labels,
            constraints=each.reserve_pod.constraints,
        )
        for each in node.reservations or ()
        if each.holds_capacity and (pods.are_reservations or not _owns(pods.demand, each, node))
    ]


def replicas_in(
    owned: Sequence[Reservation], node: Node, gpu: GpuRequest, need: Amounts, room: Amounts
) -> tuple[int, int]:
    """How many draw on the reservations, and how many more fit beside them.

    `room` is what the node has for anyone, and is used up.
    """
    drawn = sum(_draw(each, need, _holding(node, each, gpu), room) for each in owned)
    return drawn, max(0, _count(need, room))


def ended_by(node: Node, demands: Sequence[Demand]) -> list[Reservation]:
    """Those that end with their first pod, which one of these could be."""
    once = (each for each in node.reservations or () if each.allocate_once)
    return [each for each in once if any(_owns(demand, each, node) for demand in demands)]


def reservation_for(
    node: Node, demand: Demand, gpu: GpuRequest, need: Amounts
) -> Reservation | None:
    """The one that the next replica draws on."""
    room = {**(node.headroom or {}), IDLE_CARDS: node.idle_cards}
    if ONE_BY_CARD in need and node.gpu_layout:
        room[ONE_BY_CARD] = scheme_of(node.gpu_layout).replicas_by_card(node, gpu)
    for each in owned_on(node, demand):
        if _draw(each, need, _holding(node, each, gpu), dict(room)):
            return each
    return None


def _owns(demand: Demand, reservation: Reservation, node: Node) -> bool:
    is_used_up = reservation.allocate_once and not reservation.idle
    if reservation.phase is not ReservationPhase.AVAILABLE or is_used_up:
        return False
    known_by = demand.namespace, demand.labels or {}, demand.owner, demand.name
    if not any(one.admits(*known_by) for one in reservation.owners):
        return False
    is_closed = reservation.unschedulable or reservation.terminating
    if (affinity := demand.reservation_affinity) is None:
        # Koordinator looks at a reservation's taints only for pods with an affinity.
        return not is_closed
    if affinity.name:
        return affinity.name == reservation.name
    if blocking_taints((*reservation.taints, *[CORDON] * is_closed), affinity.tolerations):
        return False
    seen, terms = node.labels | reservation.labels, affinity.terms
    is_near = terms is None or any(term.matches(reservation.name, seen) for term in terms)
    return is_near and affinity.is_readable and affinity.selector.matches(seen)


def _count(need: Amounts, room: Amounts) -> int:
    get = room.get
    return min([get(name, 0) // amount for name, amount in need.items()])


def _holding(node: Node, reservation: Reservation, gpu: GpuRequest) -> Amounts:
    """What its owners can still draw."""
    kept = reservation.inner_reserve
    held = {name: max(0, n - kept.get(name, 0)) for name, n in node.held[reservation.uid].items()}
    layout = node.gpu_layout
    return scheme_of(layout).drawable(node, reservation.uid, held, gpu) if layout else held


def _draw(reservation: Reservation, need: Amounts, held: Amounts, room: Amounts) -> int:
    """Places the replicas that take something from this reservation, and updates `room`."""
    if reservation.allocate_policy is AllocatePolicy.RESTRICTED:
        reach = room | held
    else:
        reach = {name: room.get(name, 0) + held.get(name, 0) for name in need}
    drawing = max(-(-held.get(name, 0) // amount) for name, amount in need.items())
    count = max(0, min(_count(need, reach), drawing, 1 if reservation.allocate_once else drawing))
    for name, amount in need.items() if count else ():
        unused = held.get(name, 0) - count * amount
        # Its first pod ends such a reservation, and what is left of it returns to the node.
        room[name] = room.get(name, 0) + (unused if reservation.allocate_once else min(0, unused))
    return count
