"""Limits on replicas across domains: the groups of nodes that share a label's value."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

# By domain.
Counts = Mapping[str, int]


@dataclass(frozen=True, eq=False)
class OnePerDomain:
    """Nodes without the label are not limited."""

    key: str

    def allowed(self, placed: Counts, rooms: Counts) -> Counts:
        return {domain: 1 - placed.get(domain, 0) for domain in rooms}


@dataclass(frozen=True, eq=False)
class MaxSkew:
    """No domain gets further ahead of the emptiest than `skew`."""

    key: str
    skew: int
    min_domains: int
    # The matching pods in every domain that counts, including those with no room.
    existing: Counts

    def allowed(self, placed: Counts, rooms: Counts) -> Counts:
        """How many more each domain of `rooms` takes, once `placed` are there."""
        placed = {domain: placed.get(domain, 0) for domain in rooms}
        level, existing = self.level(placed), self.existing
        return {d: max(0, level - existing.get(d, 0) - count) for d, count in placed.items()}

    def level(self, placed: Counts) -> int:
        """The most pods that a domain may hold. A domain that only `placed` has is a new one."""
        existing = self.existing
        if len(existing) + sum(domain not in existing for domain in placed) < self.min_domains:
            return self.skew
        counts = [existing.get(domain, 0) + count for domain, count in placed.items()]
        counts += next(([existing[d]] for d in self._emptiest_first if d not in placed), [])
        return min(counts, default=0) + self.skew

    @cached_property
    def _emptiest_first(self) -> list[str]:
        return sorted(self.existing, key=self.existing.__getitem__)


@dataclass(frozen=True, eq=False)
class SameDomain:
    """All replicas go to one domain."""

    key: str
    # Otherwise it is wherever the scheduler puts the first replica.
    is_our_choice: bool


Cap = OnePerDomain | MaxSkew
Limit = Cap | SameDomain


def in_the_end(cap: Cap, rooms: Counts) -> Counts:
    """What each domain holds once no more replicas go in, in whatever order they came."""
    if isinstance(cap, OnePerDomain):
        return {domain: min(room, 1) for domain, room in rooms.items()}
    # The emptiest domain always takes another while it has room, so it ends up full.
    level = cap.level(rooms)
    return {d: max(0, min(room, level - cap.existing.get(d, 0))) for d, room in rooms.items()}
