"""Each pod's fate under `kubectl drain`, and whether the drain is safe."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from resolvers.model.disruption_budget import DisruptionBudget
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.placement.blocker import counted
from resolvers.placement.cluster_state import ClusterState
from resolvers.placement.drain.eviction import Budgets, Eviction, is_exempt
from resolvers.placement.drain.replacements import drained
from resolvers.placement.drain.rescheduling import Rescheduling, tolerates_cordon

UNREAD_BUDGETS = "disruption budgets, which could not be read"


class DrainFate(Enum):
    MOVES = "MOVES"
    NO_ROOM = "NO_ROOM"
    BLOCKED = "BLOCKED"
    NOT_RECREATED = "NOT_RECREATED"
    STAYS = "STAYS"


class DrainedPod(NamedTuple):
    pod: Pod
    fate: DrainFate
    moves_to: Node | None
    message: str | None


class Outcome(NamedTuple):
    safe: bool | None
    pods: list[DrainedPod]
    unchecked_rules: list[str]


def preview(cluster: ClusterState, nodes: Sequence[Node]) -> Generator[None, None, Outcome]:
    """Yields between stretches of work, so that its caller can let others run."""
    pods = sorted((pod for node in nodes for pod in node.pods or ()), key=lambda pod: pod.id)
    leaving = [pod for pod in pods if not (pod.is_daemon or pod.is_static)]
    known = cluster.records(DisruptionBudget)
    budgets, evictions = Budgets((known or {}).values()), {}
    for pod in leaving:
        yield
        evictions[pod.id] = budgets.eviction_of(pod)
    evicted = [pod for pod in leaving if not evictions[pod.id].refusal]
    queues = _queues(evicted, evictions)
    names = {node.name for node in nodes}
    rescheduling = Rescheduling(
        drained(cluster, nodes, evicted),
        [node for node in cluster.nodes.values() if node.name not in names],
        evicted,
        list(filter(_is_replaced, evicted)),
    )
    yield from rescheduling.run({pod.id for queue in queues.values() for pod in queue})

    fates = {pod.id: _fate(pod, evictions.get(pod.id), rescheduling, cluster) for pod in pods}
    for budget, queue in queues.items():
        fates |= {each.pod.id: each for each in _in_turn(budget, [fates[p.id] for p in queue])}
    recovering = {evictions[p.id].budget for p in evicted if p.owner and not _is_healthy(p)}
    doubts = [_passing(each, recovering) for each in evictions.values() if each.refusal]
    if known is None and not all(map(is_exempt, leaving)):
        doubts.append(UNREAD_BUDGETS)
    is_lost = any(pod.owner is None and not pod.terminating for pod in leaving)
    if is_lost or None in doubts or rescheduling.all_fit is False:
        safe: bool | None = False
    else:
        safe = None if doubts else rescheduling.all_fit
    unchecked = dict.fromkeys(filter(None, (*doubts, *rescheduling.unchecked)))
    return Outcome(safe, list(fates.values()), list(unchecked))


def _is_replaced(pod: Pod) -> bool:
    """Other controllers replace a pod as soon as it terminates, so they have done it already."""
    return pod.owner is not None and (not pod.terminating or pod.owner.startswith("StatefulSet/"))


def _is_healthy(pod: Pod) -> bool:
    return pod.ready and not pod.terminating


def _passing(refused: Eviction, recovering: Iterable[DisruptionBudget | None]) -> str | None:
    """Why a refusal may end while the drain waits."""
    if (budget := refused.budget) and (budget.is_stale or budget in recovering):
        return f"whether the disruption budget {budget.namespace}/{budget.name} soon allows more"
    return None


def _queues(
    pods: Iterable[Pod], evictions: Mapping[str, Eviction]
) -> dict[DisruptionBudget, list[Pod]]:
    """The pods of each budget that allows fewer evictions at a time than it has pods here."""
    queues = defaultdict(list)
    for pod in pods:
        if (eviction := evictions[pod.id]).budget and eviction.is_counted:
            queues[eviction.budget].append(pod)
    return {budget: queue for budget, queue in queues.items() if len(queue) > budget.allowed}


def _in_turn(budget: DisruptionBudget, queue: Sequence[DrainedPod]) -> Iterable[DrainedPod]:
    """A pod whose replacement runs gives its eviction back to the budget. Any other keeps it."""
    rule = f"The disruption budget {budget.name} allows {counted(budget.allowed, 'eviction')}"
    moving = [each for each in queue if each.fate is DrainFate.MOVES]
    for each in moving[budget.allowed :]:
        wait = f"{rule} at a time, so it waits until an earlier replacement is ready."
        yield each._replace(message=_joined(wait, each.message))
    for each in [each for each in queue if each.fate is not DrainFate.MOVES][budget.allowed :]:
        refusal = f"{rule}, and then waits for a replacement that does not start."
        yield each._replace(fate=DrainFate.BLOCKED, message=_joined(refusal, each.message))


def _fate(
    pod: Pod, eviction: Eviction | None, rescheduling: Rescheduling, cluster: ClusterState
) -> DrainedPod:
    if eviction is None:
        daemon = "A drain leaves a DaemonSet's pods, and needs --ignore-daemonsets."
        message = daemon if pod.is_daemon else "A drain leaves static pods."
        return DrainedPod(pod, DrainFate.STAYS, None, message)
    fate, cause = DrainFate.MOVES, None
    if eviction.refusal:
        fate, cause = DrainFate.BLOCKED, eviction.refusal
    elif pod.owner is None:
        fate, cause = DrainFate.NOT_RECREATED, "It has no controller, so the drain needs --force."
    elif pod.id in rescheduling.obstacles:
        fate, cause = DrainFate.NO_ROOM, rescheduling.obstacles[pod.id]
    destination = cluster.nodes.get(rescheduling.destinations.get(pod.id, ""))
    return DrainedPod(pod, fate, destination, _joined(cause, *_warnings(pod)))


def _warnings(pod: Pod) -> Iterable[str]:
    if pod.terminating:
        yield "It is already terminating."
    elif pod.owner and pod.owner.startswith("Job/"):
        yield "Its work starts again, and the eviction may count against its Job's backoffLimit."
    if pod.has_empty_dir:
        yield "Its emptyDir data is lost, so the drain needs --delete-emptydir-data."
    if _is_replaced(pod) and tolerates_cordon(pod):
        yield "It tolerates the cordon, so its replacement may return to a drained node."


def _joined(*sentences: str | None) -> str | None:
    return " ".join(filter(None, sentences)) or None
