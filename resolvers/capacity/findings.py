"""Where upstreams disagree, and where capacity is paid for but unusable."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from enum import Enum
from typing import Any

from msgspec import Struct

from resolvers.capacity.accounting import is_idle, on_node
from resolvers.capacity.gpu.scheme import cards_offered
from resolvers.model.group_members import Members
from resolvers.model.ids import make_id
from resolvers.model.managed_cluster import ManagedCluster
from resolvers.model.node import Node
from resolvers.model.node_group import Instance, InstanceState, NodeGroup
from resolvers.model.pool import Pool, PoolList
from resolvers.model.reservation import Reservation, ReservationPhase

# With less than this beside them, cards cannot be put to work.
_LEAST_BESIDE_CARDS = {"cpu": 1000, "memory": 2**30, "pods": 1}
_RESOURCE_WORDS = {"cpu": "CPU is", "memory": "memory is", "pods": "pod slots are"}
# Koordinator answers within seconds.
_LONGEST_WAIT = timedelta(minutes=5)
_MOST_NAMES = 10


class FindingKind(Enum):
    GPUS_ON_UNUSABLE_NODE = "GPUS_ON_UNUSABLE_NODE"
    GPUS_UNHEALTHY = "GPUS_UNHEALTHY"
    GPUS_STRANDED = "GPUS_STRANDED"
    GPUS_NOT_COUNTED = "GPUS_NOT_COUNTED"
    POOL_MEMBER_MISSING = "POOL_MEMBER_MISSING"
    NODE_IN_SEVERAL_POOLS = "NODE_IN_SEVERAL_POOLS"
    INSTANCE_FAILED = "INSTANCE_FAILED"
    INSTANCE_NOT_REGISTERED = "INSTANCE_NOT_REGISTERED"
    RESERVATION_STUCK = "RESERVATION_STUCK"
    RESERVATION_IDLE = "RESERVATION_IDLE"
    HEARTBEAT_OVERDUE = "HEARTBEAT_OVERDUE"
    MALFORMED_RECORD = "MALFORMED_RECORD"


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    kind: FindingKind
    message: str
    # For a Bacalhau orchestrator, its name.
    cluster_id: str
    gpus: float | None = None
    node: Node | None = None
    pool: Pool | None = None
    reservation: Reservation | None = None
    node_group: NodeGroup | None = None
    managed_cluster: ManagedCluster | None = None


# Its kind, the cards affected, and its message.
_Trouble = tuple[FindingKind, float | None, str]


def _finding(kind: FindingKind, scope: str, subject: str, message: str, **about: Any) -> Finding:
    finding_id = make_id("finding", scope, f"{kind.name}/{subject}")
    return Finding(id=finding_id, kind=kind, message=message, cluster_id=scope, **about)


def _cards(count: float) -> str:
    return "1 card" if count == 1 else f"{round(count, 2):g} cards"


def of_nodes(nodes: Iterable[Node]) -> Iterator[Finding]:
    for node in nodes:
        if node.gpu_layout or node.claims_devices:
            for kind, gpus, message in _gpu_troubles(node):
                yield _finding(kind, node.cluster_id, node.id, message, gpus=gpus, node=node)


def _gpu_troubles(node: Node) -> Iterator[_Trouble]:
    if reason := _why_uncounted(node):
        yield (
            FindingKind.GPUS_NOT_COUNTED,
            None,
            f"GPUs on {node.name} are not counted: {reason}."
            " Check its device plugin or driver, and do not rely on its GPU figures.",
        )
    if not node.usable:
        yield from _unusable(node)
    if node.ready and (failed := _failed_cards(node)):
        yield (
            FindingKind.GPUS_UNHEALTHY,
            failed,
            f"{node.name} has {_cards(failed)} that it does not offer. Look for Xid errors in its"
            " kernel log and check its device plugin; reset or replace what has failed.",
        )
    yield from _stranded(node)


def _why_uncounted(node: Node) -> str | None:
    layout = node.gpu_layout
    if layout and layout.problem:
        return layout.problem
    if layout is None or node.claims_devices:
        return "its pods claim devices through dynamic resource allocation"
    for each in (node.gpu and node.gpu.resources) or ():
        if each.requested and not layout.counts(each.name):
            return f"its pods also take them as {each.name}"
    return None


def _unusable(node: Node) -> Iterator[_Trouble]:
    capacity = node.capacity
    if node.ready:
        cause, hint = "cordoned", "Uncordon it when its maintenance is over, or remove it."
        busy = capacity.requested and capacity.requested.gpu
        idle = round((capacity.allocatable.gpu or 0) - (busy or 0), 6)
    else:
        cause, hint = "not ready", "Check its kubelet and network, or replace it."
        idle = capacity.total.gpu or (node.gpu_layout and node.gpu_layout.labelled_count) or 0
    if idle > 0:
        message = f"{node.name} is {cause}, which puts {_cards(idle)} out of use. {hint}"
        yield FindingKind.GPUS_ON_UNUSABLE_NODE, idle, message


def _failed_cards(node: Node) -> float:
    layout = node.gpu_layout
    if layout is None or layout.card_count is None:
        return 0.0
    # Not `card_count` under MIG, where a part of a card may be left out of every slice.
    registered = layout.card_count if layout.hami_cards else cards_offered(layout, node.total)
    vanished = max(0, (layout.labelled_count or 0) - layout.card_count)
    return round(max(0, registered - cards_offered(layout, node.allocatable)) + vanished, 6)


def _stranded(node: Node) -> Iterator[_Trouble]:
    free = node.capacity.free
    if free is None or not free.gpu:
        return
    for name, least in _LEAST_BESIDE_CARDS.items():
        if free.amounts.get(name, 0) < least:
            yield (
                FindingKind.GPUS_STRANDED,
                free.gpu,
                f"{node.name} has {_cards(free.gpu)} free, but its {_RESOURCE_WORDS[name]} used"
                " up. Move pods that need no GPU elsewhere, or lower their requests.",
            )
            return


def of_pools(pools: PoolList, nodes: Mapping[str, Node] | None) -> Iterator[Finding]:
    for pool in pools.pools:
        gone = [name for name in pool.member_names if nodes is not None and name not in nodes]
        parts = [f"{_some_of(gone)} not in Kubernetes"] if gone else []
        parts += [f"{pool.hidden_count} that the backend no longer lists"] * bool(pool.hidden_count)
        if parts:
            message = (
                f"Pool {pool.name} has missing members: {'; '.join(parts)}. Bring the nodes back"
                " with their gpu=on label, or drop them with poolSetNodes."
            )
            kind = FindingKind.POOL_MEMBER_MISSING
            yield _finding(kind, pool.cluster_id, pool.id, message, pool=pool)
    for name, among in pools.by_node.items():
        if len(among) > 1:
            yield _in_several(name, among, (nodes or {}).get(name))


def _some_of(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _in_several(name: str, pools: tuple[Pool, ...], node: Node | None) -> Finding:
    scope = pools[0].cluster_id
    message = (
        f"{name} is in the pools {', '.join(pool.name for pool in pools)}, and each of them counts"
        " it in full. Keep it in one with poolRemoveNodes."
    )
    subject, gpus = make_id("node", scope, name), node and node.capacity.total.gpu
    return _finding(
        FindingKind.NODE_IN_SEVERAL_POOLS, scope, subject, message, gpus=gpus, node=node
    )


def of_instances(
    group: NodeGroup, instances: Iterable[Instance], members: Members | None
) -> Iterator[Finding]:
    """Without `members`, it cannot be told which instances have no node."""
    for each in instances:
        is_up = each.state in (InstanceState.RUNNING, InstanceState.UNKNOWN)
        if error := each.error:
            kind = FindingKind.INSTANCE_FAILED
            hint = (
                "Raise the quota, or scale a group in another zone or of another type."
                if error.out_of_resources
                else "Check the group's launch settings with the cloud provider."
            )
            problem = f"failed with {': '.join(filter(None, (error.code, error.message)))}"
        elif members and is_up and (group.name, each.provider_id) not in members.node_by_instance:
            kind, problem = FindingKind.INSTANCE_NOT_REGISTERED, "is up, but is no Kubernetes node"
            hint = "Unless it is still starting, check its kubelet and providerID, or delete it."
        else:
            continue
        message = f"Instance {each.provider_id} of {group.name} {problem.rstrip('.')}. {hint}"
        subject = f"{group.id}/{each.provider_id}"
        yield _finding(kind, group.cluster_id, subject, message, node_group=group)


def of_reservations(
    reservations: Iterable[Reservation], nodes: Mapping[str, Node], now: datetime
) -> Iterator[Finding]:
    for each in reservations:
        node = nodes.get(each.node_name or each.requested_node_name or "")
        if message := _why_stuck(each, now):
            kind, held = FindingKind.RESERVATION_STUCK, each.requests
        elif is_idle(each, node):
            kind, held = FindingKind.RESERVATION_IDLE, each.allocatable or each.requests
            message = (
                f"Reservation {each.name} holds capacity that no pod uses. Check that its owners"
                " match your pods and that those use Koordinator's scheduler, or delete it."
            )
        else:
            continue
        gpus = on_node(held.amounts, node).gpu
        yield _finding(
            kind, each.cluster_id, each.id, message, gpus=gpus, node=node, reservation=each
        )


def _why_stuck(reservation: Reservation, now: datetime) -> str | None:
    name, refusal = reservation.name, reservation.message
    is_pending = reservation.phase is ReservationPhase.PENDING
    if is_pending and refusal:
        return (
            f"Reservation {name} cannot be placed: {refusal.rstrip('.')}."
            " Make room, or replace it with a smaller one."
        )
    if now - reservation.created_at <= _LONGEST_WAIT:
        return None
    if is_pending:
        return (
            f"No scheduler has placed reservation {name}. Check that Koordinator runs, under the"
            " schedulerName in the reservation's template."
        )
    if reservation.phase is ReservationPhase.WAITING:
        return (
            f"Reservation {name} waits for pods on its node to end. Move them, or replace it with"
            " one on another node."
        )
    return None


def of_children(children: Iterable[ManagedCluster]) -> Iterator[Finding]:
    for child in children:
        if child.heartbeat_overdue:
            last = child.last_observed_at
            since = f"since {last:%Y-%m-%d %H:%M %Z}" if last else "at all"
            message = (
                f"{child.name} has not reported to its hub {since}. Check its clusternet-agent and"
                " its route to the hub, or delete its ManagedCluster."
            )
            kind = FindingKind.HEARTBEAT_OVERDUE
            yield _finding(kind, child.cluster_id, child.id, message, managed_cluster=child)


def malformed(scope: str, source_id: str, problems: Iterable[str]) -> Iterator[Finding]:
    """Such a record may have no name, so the id is made from what is wrong with it."""
    seen: Counter[int] = Counter()
    for problem in sorted(problems):
        digest = zlib.crc32(problem.encode(errors="replace"))
        seen[digest] += 1
        message = (
            f"A record from {source_id} was left out: {problem.rstrip('.')}."
            " Correct or remove it there."
        )
        subject = f"{source_id}/{digest:08x}-{seen[digest]}"
        yield _finding(FindingKind.MALFORMED_RECORD, scope, subject, message)
