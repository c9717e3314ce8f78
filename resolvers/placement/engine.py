"""Where identical replicas fit in one cluster, and why not elsewhere."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from resolvers.model.gpu import LARGEST_INT
from resolvers.model.node import Node
from resolvers.placement.request import PodSet
from resolvers.placement.rules import RULES
from resolvers.placement.rules.rule import (
    UNLIMITED,
    Check,
    ClusterObjects,
    DomainCheck,
    Obstacle,
    RejectionReason,
    Rule,
)

_NEAREST = 5
_REASONS = list(RejectionReason)
_NO_OBSTACLES: Sequence[Obstacle] = ()

_Accepted = list[tuple[Node, int]]
_Rejected = list[tuple[Node, Sequence[Obstacle]]]
# By how much is missing, the places of those nodes among the rejected.
_Misses = dict[float | None, list[int]]


class Assignment(NamedTuple):
    node: Node
    replicas: int


class NearMiss(NamedTuple):
    node: Node
    missing: float | None


class Rejection(NamedTuple):
    reason: RejectionReason
    subject: str | None
    node_count: int
    nearest: list[NearMiss]


class Placement:
    """`nodes` are one cluster's, with their pods known. It knows no rule by name."""

    def __init__(
        self, cluster_id: str, pods: PodSet, nodes: Sequence[Node], objects: ClusterObjects
    ) -> None:
        self.cluster_id, self.pods = cluster_id, pods
        self._checks = prepare(RULES, pods, objects)
        self._domain_checks = [each for each in self._checks if isinstance(each, DomainCheck)]
        self._accepted, self._rejected = try_nodes(self._checks, nodes)
        # By label, the room in each of its domains before any limit.
        self.rooms = {check.key: self._room_by_domain(check.key) for check in self._domain_checks}
        for check in self._domain_checks:
            self._limit(check)
        self.max_replicas = min(sum(count for _, count in self._accepted), LARGEST_INT)
        self.fits = self.max_replicas >= pods.replicas
        key, accepted = pods.topology_key, self._accepted
        self.topology_value = accepted[0][0].labels[key] if key and accepted else None

    def _room_by_domain(self, key: str) -> Mapping[str, int]:
        rooms: Counter[str] = Counter()
        for node, count in self._accepted:
            if key in node.labels:
                rooms[node.labels[key]] += count
        return rooms

    def _limit(self, check: DomainCheck) -> None:
        left = Counter(check.limit(self._room_by_domain(check.key)))
        before, self._accepted, obstacles = self._accepted, [], [check.obstacle]
        for node, count in before:
            if (domain := node.labels.get(check.key)) is not None:
                count = min(count, left[domain])
                left[domain] -= count
            if count:
                self._accepted.append((node, count))
            else:
                self._rejected.append((node, obstacles))

    def nodes_needed(self, node: Node) -> int | None:
        """How many new such nodes make room for the rest. None if no number of them would."""
        accepted, _ = try_nodes(self._checks, [node])
        if not accepted:
            return None
        [(_, each)] = accepted
        counts = [c.nodes_needed(self.rooms[c.key], node, each) for c in self._domain_checks]
        counts.append(-(-(self.pods.replicas - self.max_replicas) // each))
        return None if None in counts else max(count or 0 for count in counts)

    @property
    def assignments(self) -> list[Assignment]:
        """Nodes with the fewest whole cards free come first, so that large blocks stay whole."""
        left, assigned = self.pods.replicas, []
        for node, count in heapq.nsmallest(left, self._accepted, key=_tightness):
            assigned.append(Assignment(node, min(count, left)))
            if (left := left - count) <= 0:
                break
        return assigned

    @property
    def rejections(self) -> list[Rejection]:
        """The reasons that hold for the most nodes come first."""
        # By what is missing, so that only the closest need to be ranked.
        alike = defaultdict(list)
        for index, (_, obstacles) in enumerate(self._rejected):
            for obstacle in obstacles:
                alike[obstacle].append(index)
        misses: dict[tuple[RejectionReason, str | None], _Misses] = defaultdict(dict)
        for (reason, subject, missing), indexes in alike.items():
            misses[reason, subject][missing] = indexes
        rejections = [
            Rejection(reason, subject, sum(map(len, found.values())), self._nearest(found))
            for (reason, subject), found in misses.items()
        ]
        rejections.sort(key=lambda r: (-r.node_count, _REASONS.index(r.reason), r.subject or ""))
        return rejections

    def _nearest(self, misses: _Misses) -> list[NearMiss]:
        """By how little they lack, and then by how little else is in the way."""
        nearest: list[NearMiss] = []
        for missing in heapq.nsmallest(_NEAREST, misses, key=lambda amount: amount or 0):
            rejected = map(self._rejected.__getitem__, misses[missing])
            best = heapq.nsmallest(_NEAREST - len(nearest), rejected, key=lambda each: len(each[1]))
            nearest += [NearMiss(node, missing) for node, _ in best]
        return nearest


def prepare(rules: Iterable[Rule], pods: PodSet, objects: ClusterObjects) -> list[Check]:
    return [check for rule in rules if (check := rule.prepare(pods, objects))]


def try_nodes(checks: Sequence[Check], nodes: Sequence[Node]) -> tuple[_Accepted, _Rejected]:
    for check in checks:
        nodes = check.candidates(nodes)
    rooms = [check.room for check in checks]
    accepted: _Accepted = []
    rejected: _Rejected = []
    for node in nodes:
        count, obstacles = UNLIMITED, _NO_OBSTACLES
        for room_on in rooms:
            if (room := room_on(node)) is UNLIMITED:
                continue
            if not isinstance(room, int):
                count, obstacles = 0, [*obstacles, *room] if obstacles else room
            elif room < count:
                count = room
        if count:
            accepted.append((node, count))
        else:
            rejected.append((node, obstacles))
    return accepted, rejected


def _tightness(accepted: tuple[Node, int]) -> tuple[int, int, int, str]:
    node, count = accepted
    return node.idle_cards, count, (node.headroom or {}).get("cpu", 0), node.name
