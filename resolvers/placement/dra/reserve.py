"""Allocates devices to replicas that are taken to be bound."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from resolvers.capacity.accounting import compute_capacity
from resolvers.capacity.devices import with_allocations
from resolvers.model.devices import AllocatedDevice, PodClaim, ResourceClaim
from resolvers.model.node import Node
from resolvers.model.pod import Pod
from resolvers.placement.dra.inventory import Inventory
from resolvers.placement.dra.node_room import AssumedClaim, Rooms
from resolvers.placement.dra.plan import Plan
from resolvers.placement.dra.search import Allocator, OutOfSteps


def allocate(
    rooms: Rooms, node: Node, pods: Sequence[Pod]
) -> tuple[Node, Mapping[str, ResourceClaim]]:
    """The node with these of its pods holding devices, and their claims by key."""
    plan, held = rooms.plan, node.devices.claims if node.devices else ()
    found = rooms.inventory(node, held)
    allocations = list(_first_fit(plan, found, len(pods)))
    taken = {each.id for by_claim in allocations for devices in by_claim for each in devices}
    suiting = [
        frozenset(
            d for offer, ids in found.devices.items() if offer.draws[n] is not None for d in ids
        )
        for n in range(len(plan.alternatives))
    ]
    is_open = len(allocations) < len(pods) or len(plan.alternatives) > len(plan.requests)
    is_tolerant = any(each.request.tolerations for each in plan.alternatives)
    varies = is_open or is_tolerant or bool(found.supply.left)
    # A request has no choice where one device suits it, or where all that do are taken whole.
    whole = set() if any(offer.shareable for offer in found.devices) else taken
    candidates = tuple(each for each in suiting if is_open or (len(each) > 1 and each - whole))
    allocations += [[[] for _ in plan.claims]] * (len(pods) - len(allocations))
    claims: dict[str, ResourceClaim] = {}
    changed = {}
    for pod, by_claim in zip(pods, allocations, strict=True):
        entries = []
        for index, (wanted, devices) in enumerate(zip(plan.claims, by_claim, strict=True)):
            name = wanted.name if wanted.is_shared else f"{pod.name} {index}"
            claim = AssumedClaim(pod.namespace, name, {}, wanted.spec, tuple(devices), node.name)
            claims.setdefault(claim.key, replace(claim, candidates=candidates, varies=varies))
            entries.append(PodClaim(name, resources=(wanted.name,) * wanted.is_extended))
        changed[pod.id] = replace(pod, claims=tuple(entries))
    node = with_allocations(node, (*held, *claims.values()))
    bound = tuple(changed.get(pod.id, pod) for pod in node.pods or ())
    return compute_capacity(node, bound, node.reservations), claims


def _first_fit(plan: Plan, found: Inventory, count: int) -> Iterator[list[list[AllocatedDevice]]]:
    """For each replica that fits, its devices by claim."""
    allocator = Allocator(found.supply)
    state, free = allocator.start, [list(ids) for ids in found.devices.values()]
    for replica in range(count):
        try:
            outcome = next(
                allocator.allocate(plan.own_requests if replica else plan.requests, state)
            )
        except (StopIteration, OutOfSteps):
            return
        state, picks = outcome
        by_claim: list[list[AllocatedDevice]] = [[] for _ in plan.claims]
        for wanted, index in picks:
            if found.supply.offers[index][0].shareable:
                consumed = found.descriptions[free[index][0]].matches[wanted.number].consumed
                device = AllocatedDevice(free[index][0], dict(consumed or ()))
            else:
                device = AllocatedDevice(free[index].pop(0))
            by_claim[wanted.claim].append(device)
        yield by_claim
