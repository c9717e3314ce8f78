"""`capacityReserve`: places replicas, and pins one reservation for each."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from resolvers.context import Context
from resolvers.errors import BadUserInput
from resolvers.fleet.demand import Invalid
from resolvers.fleet.node import Node
from resolvers.fleet.node_filter import NodeTest
from resolvers.fleet.placement import Job, Placement
from resolvers.fleet.reservation import Reservation
from resolvers.fleet.source import SourceKind, SourceState
from resolvers.reads.placement import Option, Question, job_of
from resolvers.reads.selection import NodeSelection, passing
from resolvers.sources.kubernetes.table import Listing
from resolvers.writes.all_or_none import create_all
from resolvers.writes.capacity_room import has_policy_conflict, with_reservations
from resolvers.writes.capacity_summary import Recalled, summarise
from resolvers.writes.kubernetes import reservations_of
from resolvers.writes.outcome import Code, NothingWritten, Outcome, Refusal, within
from resolvers.writes.reservation_template import check_reservable, template_of, tolerations_of
from resolvers.writes.reservation_terms import Terms, labels_of, spec_of
from resolvers.writes.reservations import check_name, name_taken
from resolvers.writes.write import Write

# Each is a call to the API server, made while other writers wait for the lock.
MOST_REPLICAS = 1000


@dataclass(kw_only=True)
class Order:
    cluster: str
    name_prefix: str
    placement: Question
    terms: Terms


async def reserve(write: Write, order: Order) -> Outcome:
    objects, koordinator = reservations_of(write), write.cluster.settings.koordinator
    with within("input", "terms"):
        spec, labels = spec_of(order.terms), labels_of(order.terms, koordinator.class_label)
    with within("input", "placement"):
        job = _job(write.context, order.placement)
        tests = await _node_tests(write, order.placement)
    names = _names(order.name_prefix, job.replicas)
    async with write.lock("reservations"):
        existing = await objects.listing()
        _check_names_are_free(write, names, existing)
        placement, details = _place(write, job, _nodes(write, existing, tests))
        if not placement.fits:
            return replace(_no_room(placement).outcome, details=details)
        nodes = [node for node, replicas in placement.assignments for _ in range(replicas)]
        templates = [template_of(job.demand, node, koordinator.scheduler_name) for node in nodes]
        specs = {name: spec | {"template": t} for name, t in zip(names, templates, strict=True)}
        return replace(await create_all(write, objects, labels, specs), details=details)


def decided_placement(context: Context, outcome: Outcome) -> Option | None:
    order: Order = outcome.arguments["input"]
    if outcome.details is None:
        return None
    try:
        job = _job(context, order.placement)
    except (Invalid, Refusal):  # Its likePod has gone since.
        return None
    cluster, selection = (
        context.clusters[order.cluster],
        NodeSelection(context, order.placement.nodes),
    )
    return Recalled(outcome.details, cluster, job, context.nodes(cluster) or {}, selection)


def _job(context: Context, question: Question) -> Job:
    if not 1 <= question.replicas <= MOST_REPLICAS:
        raise Invalid(f"give a number from 1 to {MOST_REPLICAS}, such as 4", "replicas")
    tolerations_of(question.tolerations)
    job = job_of(context, question)
    check_reservable(job.demand, "requests" if question.like_pod is None else "likePod")
    # What a reservation holds is room for its pods, but never for another reservation.
    return replace(job, demand=replace(job.demand, labels=None))


async def _node_tests(write: Write, question: Question) -> list[NodeTest]:
    """Before the lock is taken, since pools and node groups may have to be fetched."""
    try:
        selection = NodeSelection(write.context, question.nodes, "nodes")
    except BadUserInput as error:
        raise Invalid(str(error), "nodes") from None
    if write.cluster not in selection.clusters:
        raise Invalid(f"it rules out every node of cluster {write.scope!r}", "nodes")
    return await selection.tests_in(write.cluster)


def _names(prefix: str, count: int) -> list[str]:
    names = [f"{prefix.removesuffix('-')}-{index}" for index in range(count)]
    with within("input"):
        check_name(names[-1], "namePrefix")
    return names


def _check_names_are_free(write: Write, names: list[str], existing: Listing[Reservation]) -> None:
    for name in names:
        if name in existing.records or name in existing.malformed:
            raise name_taken(write, name, "namePrefix")


def _nodes(write: Write, existing: Listing[Reservation], tests: list[NodeTest]) -> Sequence[Node]:
    snapshot = write.context.with_nodes(write.cluster)
    assert snapshot is not None
    source = snapshot.sources[SourceKind.KUBERNETES]
    if source.state is not SourceState.FRESH:
        why = f"is stale, and reserving needs current pods; {source.message}"
        raise NothingWritten(source.id, why)
    mirrored = write.context.reservations(write.cluster) or {}
    return passing(with_reservations(snapshot.node_list, existing.records, mirrored), tests)


def _place(write: Write, job: Job, nodes: Sequence[Node]) -> tuple[Placement, object]:
    placement = Placement(write.scope, job, [n for n in nodes if not has_policy_conflict(n)])
    selected = job.demand.node_selector.matches
    conflicting = [node for node in nodes if has_policy_conflict(node) and selected(node.labels)]
    return placement, summarise(placement, conflicting)


def _no_room(placement: Placement) -> Refusal:
    message = (
        f"{placement.max_replicas} of {placement.job.replicas} replicas fit, so nothing was"
        " reserved; `placement` has the reasons"
    )
    return Refusal(Code.INSUFFICIENT_CAPACITY, message, "input", "placement")
