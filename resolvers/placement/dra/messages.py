"""Why devices are short, with the figures."""

from collections import Counter
from collections.abc import Sequence

from resolvers.placement.blocker import counted, listed
from resolvers.placement.dra.node_room import NodeRoom
from resolvers.placement.dra.plan import Alternative, Plan

_MOST_TOLD = 3


def shortage(plan: Plan, rooms: Sequence[NodeRoom]) -> str:
    """Of the requests that no node can serve even alone, or else of all."""

    alike = Counter(map(id, rooms))
    distinct = {id(room): room for room in rooms}.values()
    weighted = [(room, alike[id(room)]) for room in distinct]

    def is_short(wanted: Alternative) -> bool:
        need = wanted.request.count or 1
        return all(room.tally[wanted.number, "free"] < need for room in distinct)

    requests = [each for each in plan.requests if all(map(is_short, each))] or plan.requests
    told = [each for request in requests for each in request][:_MOST_TOLD]
    sentences = [_figures(plan, each, weighted) for each in told]
    if matched := [plan.matched[index] for each in told for index in each.constraints]:
        sentences.append(f"The devices must have the same {listed(matched)}.")
    if any(room.tally[each.number, "matching"] for each in told for room in distinct):
        return " ".join([*sentences, "Free some devices, add nodes or ask for fewer."])
    return " ".join([*sentences, "Change the request, or add nodes with such devices."])


def failure(plan: Plan, wanted: Alternative, cause: str) -> str:
    return (
        f"{_subject(plan, wanted)} is an error on some nodes: {cause}. The scheduler then refuses"
        " the pod on every node. Correct the request, and guard optional attributes with has()."
    )


def _subject(plan: Plan, wanted: Alternative) -> str:
    claim = plan.claims[wanted.claim]
    if claim.is_extended:
        return f"The request for {claim.name}"
    return f"Request {wanted.name} of claim {claim.name}"


def _figures(plan: Plan, wanted: Alternative, rooms: Sequence[tuple[NodeRoom, int]]) -> str:
    """Each room comes with its number of nodes."""

    def total(step: int | str) -> int:
        return sum(room.tally[wanted.number, step] * n for room, n in rooms)

    request, nodes = wanted.request, counted(sum(n for _, n in rooms), "node")
    size = counted(request.count, "device") if request.count else "all matching devices"
    needs = f"{_subject(plan, wanted)} needs {size} of class {request.device_class} on one node."
    if matching := total("matching"):
        most = max(room.tally[wanted.number, "free"] for room, _ in rooms)
        tainted = f", {total('tainted'):,} tainted" if total("tainted") else ""
        return (
            f"{needs} On {nodes}: {matching:,} matching{tainted}, {total('free'):,} free,"
            f" at most {most:,} free on one node."
        )
    own = len(wanted.selectors) - len(request.selectors)
    if not total(own):
        return f"{needs} There is no device of that class on {nodes}."
    for index, text in enumerate(request.selectors, own):
        if not total(index + 1):
            devices = counted(total(index), "device")
            return f"{needs} The selector `{text[:200]}` matches none of {devices} on {nodes}."
    suiting, names = total(len(wanted.selectors)), listed(name for name, _ in request.capacity)
    return f"{needs} None of {counted(suiting, 'device')} hands out so much {names}."
