"""Each node's room for a plan's claims. It is worked out once for nodes that look alike."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from resolvers.model.devices import DeviceId, NodeDevices, ResourceClaim
from resolvers.model.node import Node
from resolvers.placement.dra.inventory import Inventory
from resolvers.placement.dra.matching import Matcher
from resolvers.placement.dra.plan import Alternative, Plan
from resolvers.placement.dra.search import Search
from resolvers.placement.dra.selectors import Selectors

_NO_DEVICES = NodeDevices((), ())


class AssumedClaim(ResourceClaim, frozen=True, gc=False):
    """One that we allocated. The scheduler might choose other devices."""

    candidates: frozenset[DeviceId] = frozenset()
    # Another choice could also take more or less of them.
    varies: bool = False


class NodeRoom(NamedTuple):
    least: int
    most: int
    tally: Counter[tuple[int, int | str]]
    failure: tuple[Alternative, str] | None


class Rooms:
    """Raises Unchecked."""

    def __init__(self, plan: Plan, selectors: Selectors) -> None:
        self.plan, self.matcher, self._search = plan, Matcher(plan, selectors), Search(plan)
        self._known: dict[Hashable, NodeRoom] = {}
        # Keys hold identities, which must not be used again.
        self._kept: list[NodeDevices] = []

    def on(self, node: Node) -> NodeRoom:
        devices = node.devices or _NO_DEVICES
        claims = devices.claims
        if (key := self._key(devices, claims)) is None:
            return self._room(node, claims)
        if (room := self._known.get(key)) is None:
            room = self._known[key] = self._room(node, claims)
            self._kept.append(devices)
        return room

    def inventory(
        self, node: Node, claims: Sequence[ResourceClaim], without: Collection[DeviceId] = ()
    ) -> Inventory:
        slices = (node.devices or _NO_DEVICES).slices
        return Inventory(self.plan, self.matcher, node.name, slices, claims, without)

    def _key(self, devices: NodeDevices, claims: Sequence[ResourceClaim]) -> Hashable:
        """None for a node that is like no other. This runs for every device of a fleet."""
        if self.matcher.sees_uuids:
            return None
        taken: dict[DeviceId, Hashable] = {}
        for claim in claims:
            if claim.problem or type(claim) is AssumedClaim:
                return None
            for held in claim.devices or ():
                part = held.consumed and tuple(held.consumed.items())
                taken[held.id] = (taken.get(held.id), part) if part else True
        looks, look = self.matcher.looks.get, self.matcher.look
        key: list[Hashable] = []
        pools: dict[str, int] = {}
        for each in devices.slices:
            if each.problem or not each.node_name:
                return None
            driver, pool = each.driver, each.pool
            key += driver, pools.setdefault(pool, len(pools)), each.slice_count
            if each.counter_sets:
                key += *each.counter_sets, *map(id, each.counter_sets.values())
            for device in each.devices:
                key += (
                    device.name,
                    looks(id(device.attributes)) or look(device),
                    id(device.capacity),
                    taken.get((driver, pool, device.name)) if taken else None,
                )
                if device.taints or device.counters or device.shareable:
                    key += device.taints, id(device.counters), device.shareable, device.policies
        return tuple(key)

    def _room(self, node: Node, claims: Sequence[ResourceClaim]) -> NodeRoom:
        found = self.inventory(node, claims)
        bounds = [self._search.bounds(found.supply)]
        if found.incomplete:
            # Kubernetes 1.34 allocates from such a pool, and later versions wait.
            bounds.append(
                self._search.bounds(self.inventory(node, claims, found.incomplete).supply)
            )
        if doubtful := [each for each in claims if _is_doubtful(each, found)]:
            rest = [each for each in claims if each not in doubtful]
            gone = {
                d for each in doubtful if isinstance(each, AssumedClaim) for d in each.candidates
            }
            fewest, _ = self._search.bounds(self.inventory(node, claims, gone).supply)
            _, most = self._search.bounds(self.inventory(node, rest).supply)
            bounds.append((0 if self.plan.asks_for_all else fewest, most))
        failure = found.failure
        if self._search.fails and not failure:
            wanted = next(each for each in self.plan.alternatives if not each.request.count)
            failure = wanted, "it asks for all devices, and they differ in a matchAttribute"
        return NodeRoom(min(b[0] for b in bounds), max(b[1] for b in bounds), found.tally, failure)


def _is_doubtful(claim: ResourceClaim, found: Inventory) -> bool:
    """Whether it matters to these requests which devices the scheduler gives that claim."""
    if not isinstance(claim, AssumedClaim):
        return False
    kinds = {found.descriptions[each] for each in claim.candidates}
    matters = any(match.consumed is not None for each in kinds for match in each.matches)
    return (claim.varies and (matters or bool(found.supply.left))) or (matters and len(kinds) > 1)
