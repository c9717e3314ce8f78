"""Each node's room for a plan's claims. It is worked out once for nodes that look alike."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from resolvers.model.devices import DeviceId, NodeDevices, ResourceClaim
from resolvers.model.node import Node
from resolvers.placement.dra.inventory import Inventory
from resolvers.placement.dra.matching import Matcher
from resolvers.placement.dra.plan import Alternative, Plan
from resolvers.placement.dra.search import Bounds, Search
from resolvers.placement.dra.selectors import Selectors

_NO_DEVICES = NodeDevices((), ())


class AssumedClaim(ResourceClaim, frozen=True, gc=False):
    """One that we allocated. The scheduler might choose other devices."""

    # For each request that had a choice, the devices that suited it.
    candidates: tuple[frozenset[DeviceId], ...] = ()
    # Another choice could also take more or less of them.
    varies: bool = False


class NodeRoom(NamedTuple):
    least: int
    most: int
    tally: dict[tuple[int, int | str], int]
    failure: tuple[Alternative, str] | None
    lack: tuple[str, int | None]


class Rooms:
    """Raises Unchecked."""

    def __init__(self, plan: Plan, selectors: Selectors) -> None:
        self.plan, self.matcher, self._search = plan, Matcher(plan, selectors), Search(plan)
        self._known: dict[int, NodeRoom] = {}
        self._seen_alike: dict[int | None, NodeRoom] = {}
        # Fingerprints rest on identities, which must not be used again.
        self._kept: list[NodeDevices] = []

    def on(self, node: Node) -> NodeRoom:
        devices = node.devices or _NO_DEVICES
        if self.matcher.selects_uuids or (key := devices.fingerprint) is None:
            return self._room(node, devices.claims)
        if (room := self._known.get(key)) is None or self.matcher.sees_uuids:
            self._kept.append(devices)
            # Nodes may differ only in attributes that these requests do not look at.
            seen = devices.fingerprint_by(self.matcher.look_within_node())
            room = self._seen_alike.get(seen) or self._room(node, devices.claims)
            self._known[key] = self._seen_alike[seen] = room
        return room

    def inventory(
        self, node: Node, claims: Sequence[ResourceClaim], without: Collection[DeviceId] = ()
    ) -> Inventory:
        slices = (node.devices or _NO_DEVICES).slices
        return Inventory(self.plan, self.matcher, node.name, slices, claims, without)

    def _room(self, node: Node, claims: Sequence[ResourceClaim]) -> NodeRoom:
        found = self.inventory(node, claims)
        bounds = [self._search.bounds(found.supply)]
        if found.incomplete:
            # Kubernetes 1.34 allocates from such a pool, and later versions wait.
            bounds.append(
                self._search.bounds(self.inventory(node, claims, found.incomplete).supply)
            )
        assumed = (each for each in claims if isinstance(each, AssumedClaim))
        if doubtful := [each for each in assumed if _is_doubtful(each, found)]:
            bounds.append(self._whichever_are_taken(node, claims, doubtful))
        failure = found.failure
        if self._search.fails and not failure:
            wanted = next(each for each in self.plan.alternatives if not each.request.count)
            failure = wanted, "it asks for all devices, and they differ in a matchAttribute"
        least, most = min(b[0] for b in bounds), max(b[1] for b in bounds)
        return NodeRoom(least, most, found.tally, failure, _lack(self.plan, found))

    def _whichever_are_taken(
        self, node: Node, claims: Sequence[ResourceClaim], doubtful: Sequence[AssumedClaim]
    ) -> Bounds:
        keys = {each.key for each in doubtful}
        gone = {device for each in doubtful for group in each.candidates for device in group}
        worst = self.inventory(node, claims, gone).supply
        best = self.inventory(node, [each for each in claims if each.key not in keys]).supply
        least, most = self._search.bounds(worst)[0], self._search.bounds(best)[1]
        if self.plan.asks_for_all or (best.left and any(each.varies for each in doubtful)):
            return 0, most
        # Where order matters, more devices can serve fewer replicas.
        return least if len(self.plan.alternatives) == 1 and not best.left else min(least, 1), most


def _is_doubtful(claim: AssumedClaim, found: Inventory) -> bool:
    """Whether it matters to these requests which devices the scheduler gives that claim."""
    for group in claim.candidates:
        kinds = {found.descriptions[each] for each in group}
        matters = any(match.consumed is not None for each in kinds for match in each.matches)
        if (claim.varies and found.supply.left) or (matters and (claim.varies or len(kinds) > 1)):
            return True
    return False


def _lack(plan: Plan, found: Inventory) -> tuple[str, int | None]:
    """The claim that is short, and by how many devices if a request is so even alone."""
    for request in plan.requests:
        tally = found.tally
        missing = min(
            (each.request.count or tally[each.number, "matching"] or 1) - tally[each.number, "free"]
            for each in request
        )
        if missing > 0:
            return plan.claims[request[0].claim].name, missing
    return plan.claims[0].name, None
